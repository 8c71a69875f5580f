"""The speed allowed into directions that the lasers say nothing about."""

import math

import numpy as np

from placecell.drivers.types import Bools, Chassis, Ints, Twist
from placecell.maps.track import SECTORS

CREEP = 0.15
_SONAR_COVER = math.radians(21)
_SWINGS = 0.35
"""A part of the outline enters new ground when this share of its motion is outward. In a gentle curve
the tail stays on ground that the front has just seen."""


class Sectors:
    def __init__(self, chassis: Chassis) -> None:
        outline = chassis.outline
        bearings = (np.arange(SECTORS) + 0.5) * math.tau / SECTORS
        cos, sin = np.cos(bearings), np.sin(bearings)
        to_end = np.where(cos > 0, outline.front, outline.rear) / np.abs(cos)
        to_side = outline.half_width / np.abs(sin)
        self._edges = np.minimum(to_end, to_side) * (cos + 1j * sin)
        self._outward = np.where(to_end < to_side, np.sign(cos), 1j * np.sign(sin))
        discs = np.array([mount.theta for mount in chassis.sonar])
        self._heard_by = np.cos(bearings[:, None] - discs) > math.cos(_SONAR_COVER)
        self._heard_all_round, self._all = self._heard_by.any(axis=1).all(), SECTORS + len(discs)

    def share(self, wish: Twist, tally: Ints, discs_working: Bools, taught_silent: int) -> float:
        """How much of `wish` is allowed. Bit k of `taught_silent` is the robot's own sector k."""
        if (
            self._heard_all_round
            and np.count_nonzero(tally[:, 0]) + np.count_nonzero(discs_working) == self._all
        ):
            return 1.0
        heard = self._heard_by @ discs_working
        unseen = tally[:, 0] == 0
        silent = (4 * tally[:, 1] < tally[:, 0]) & ~heard & (taught_silent >> np.arange(SECTORS) & 1 == 0)
        if not (doubtful := unseen | silent).any():
            return 1.0
        velocities = wish.speed + 1j * wish.turn_rate * self._edges
        outward = (velocities * self._outward.conj()).real
        entered = doubtful & (outward > _SWINGS * np.abs(velocities))
        if (entered & unseen & ~heard).any():
            return 0.0
        return CREEP / float(outward[entered].max(initial=CREEP))


def turned(silent: int, angle: float) -> int:
    """A taught pose's silent sectors, for a robot turned by `angle` from it, with a sector's slack."""
    full = (1 << SECTORS) - 1
    shift = round(angle / math.tau * SECTORS)
    twice = silent | silent << SECTORS
    before, at, after = (twice >> (shift + slack) % SECTORS & full for slack in (-1, 0, 1))
    return before | at | after
