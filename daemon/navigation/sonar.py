"""Things that only the sonar finds: glass, and whatever is below the lasers."""

import math

import numpy as np

from placecell.daemon.navigation.sonar_kernels import FRESH, RANGE, TIME, hear
from placecell.drivers.types import Bools, Floats, Pose, SonarEcho


class Sonar:
    """An echo that no laser hit explains may come from anywhere on its arc. The whole arc is an
    obstacle, less the parts that other discs, or later readings, see through."""

    def __init__(self, mounts: tuple[Pose, ...]) -> None:
        self.points: Floats = np.empty((0, 4))
        self._mounts = mounts
        self._readings = np.tile((0.0, 0.0, 1.0, 0.0, math.inf, math.inf, -math.inf), (len(mounts), 1))

    def working(self, now: float) -> Bools:
        return self._readings[:, TIME] > now - FRESH

    def listen(self, now: float, odometry: Pose, echoes: list[SonarEcho], hits: Floats) -> None:
        readings, (x, y, theta) = self._readings, odometry
        cos, sin = math.cos(theta), math.sin(theta)
        for disc, distance in echoes:
            ahead, left, turn = self._mounts[disc]
            position = x + cos * ahead - sin * left, y + sin * ahead + cos * left
            facing = math.cos(theta + turn), math.sin(theta + turn)
            readings[disc] = (*position, *facing, distance, readings.item(disc, RANGE), now)
        self.points = hear(self.points, readings, hits, now, x, y)
