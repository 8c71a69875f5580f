"""Learns how the wheels overcount and veer while the scans can tell, for use where they cannot."""

import math

from placecell.drivers.types import Pose, wrap

_PRIOR = 3.0
"""Metres for which the wheels are taken to have been right."""
_LONGEST_STEP = 5.0
"""Between two scans. More than this is a counter that was reset."""


class Wheels:
    def __init__(self) -> None:
        self._counted = self._driven = _PRIOR
        self._veered = 0.0

    def corrected(self, step: Pose) -> Pose:
        if math.hypot(step.x, step.y) > _LONGEST_STEP:
            return Pose()
        scale = self._driven / self._counted
        return Pose(scale * step.x, scale * step.y, step.theta + step.x * self._veered / self._counted)

    def learn(self, step: Pose, matched: Pose) -> None:
        """From the wheels' own `step`, and the same step as the scans have it."""
        if max(0.4 * abs(step.theta), 0.01) < step.x < _LONGEST_STEP:
            self._counted += step.x
            self._driven += matched.x
            self._veered += wrap(matched.theta - step.theta)
