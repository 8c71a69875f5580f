"""Things that only the sonar finds: glass, and whatever is below the lasers."""

import math

import numpy as np

from placecell.daemon.navigation.sight_kernels import in_cones
from placecell.drivers.types import Bools, Floats, Pose, SonarEcho

HALF_ANGLE = math.radians(15)
RANGE = 2.0
FRESH = 0.8
"""Seconds for which a disc's reading vouches for its cone."""
_TOLERANCE = 0.1
_ARC = np.linspace(-HALF_ANGLE, HALF_ANGLE, 9) * 0.95
_MOST_POINTS = 200


class Sonar:
    """An echo that no laser hit explains may come from anywhere on its arc. The whole arc is an
    obstacle, less the parts that other discs, or later readings, see through."""

    def __init__(self, mounts: tuple[Pose, ...]) -> None:
        self.mounts = mounts
        self.points: Floats = np.empty((0, 3))
        self._clear = np.zeros((len(mounts), 5))
        self._ranges = [math.inf] * len(mounts)
        self._heard_at = np.full(len(mounts), -math.inf)

    def working(self, now: float) -> Bools:
        return self._heard_at > now - FRESH

    def listen(self, now: float, odometry: Pose, echoes: list[SonarEcho], hits: Floats) -> None:
        near = []
        for disc, distance in echoes:
            pose = odometry.compose(self.mounts[disc])
            # Echoes get lost, so one long reading proves nothing.
            self._clear[disc] = (*pose, 0.0, max(0.0, min(distance, self._ranges[disc], RANGE) - 0.04))
            self._heard_at[disc], self._ranges[disc] = now, distance
            if distance < RANGE:
                near.append((*pose, distance - _TOLERANCE, distance + _TOLERANCE))
        points = self.points
        if near:
            cones = np.array(near)
            if len(points):  # The new echo stands in for the older ones at its range.
                points = points[~in_cones(cones, points, HALF_ANGLE).any(axis=0)]
            unexplained = cones[~in_cones(cones, hits, 1.5 * HALF_ANGLE).any(axis=1)]
            if len(unexplained):
                points = np.vstack([points[-_MOST_POINTS:], _arcs(unexplained)])
        if len(points):
            seen_through = in_cones(self._clear[self.working(now)], points, 0.9 * HALF_ANGLE).any(axis=0)
            left_behind = np.hypot(points[:, 0] - odometry.x, points[:, 1] - odometry.y) > RANGE + 0.6
            points = points[~(seen_through | left_behind)]
        self.points = points


def _arcs(cones: Floats) -> Floats:
    bearings, distances = cones[:, 2:3] + _ARC, cones[:, 3:4] + _TOLERANCE
    x, y = cones[:, 0:1] + distances * np.cos(bearings), cones[:, 1:2] + distances * np.sin(bearings)
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, 0.02)])
