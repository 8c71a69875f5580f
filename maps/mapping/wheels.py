"""The wheels' count since the last match, less the overcounting and veering that the scans have shown."""

import math

from placecell.drivers.types import Pose, wrap

_PRIOR = 3.0
"""Metres for which the wheels are taken to have been right."""
_LONGEST_STEP = 5.0
"""Between two scans. More than this is a counter that was reset."""


class Wheels:
    def __init__(self) -> None:
        self._odometry: Pose | None = None
        self._count = Pose()
        self._counted = self._driven = _PRIOR
        self._veered = 0.0

    def step_to(self, odometry: Pose) -> Pose:
        """The whole step since `restart`."""
        latest, self._odometry = odometry.relative_to(self._odometry or odometry), odometry
        if math.hypot(latest.x, latest.y) < _LONGEST_STEP:
            self._count = self._count.compose(latest)
        x, y, theta = self._count
        scale = self._driven / self._counted
        return Pose(scale * x, scale * y, theta + x * self._veered / self._counted)

    def learn(self, matched: Pose) -> None:
        """From the step since `restart`, as the scans have it. Turning on the spot teaches nothing."""
        if self._count.x > max(0.4 * abs(self._count.theta), 0.01):
            self._counted += self._count.x
            self._driven += matched.x
            self._veered += wrap(matched.theta - self._count.theta)

    def restart(self) -> None:
        self._count = Pose()
