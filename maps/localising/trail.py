"""The last few metres of views, joined by scan matching. It needs no map, so it checks the wheels."""

import math
from typing import NamedTuple

import numpy as np

from placecell.drivers.types import Floats, Pose
from placecell.maps.localising.judging import SPACING, within
from placecell.maps.matching.matcher import Match, Target, conflict
from placecell.maps.matching.sight import horizon_of, witness
from placecell.maps.matching.surfaces import merged, moved

KEY_DISTANCE, KEY_TURN = 0.4, 0.4
MOST_KEYS = 16
FEW_POINTS = 25
"""A person or two can make up a view as small as this, so it proves nothing."""


class Step(NamedTuple):
    motion: Pose
    matched: bool
    """Scans gave the turn, so the heading has hardly drifted."""
    broken: bool = False
    """The view does not follow from the ones before it."""


class Key(NamedTuple):
    pose: Pose
    view: Floats


class Trail:
    def __init__(self) -> None:
        self.pose = Pose()
        """In a frame of the trail's own, which drifts slowly."""
        self.view: Floats = np.empty((0, 4))
        self.keys: list[Key] = []
        self._target = Target(self.view)
        self._overlap = 0.0

    def add(self, view: Floats, wheels: Pose) -> Step:
        """Take the next view, and the motion since the last one as the wheels have it."""
        step, match = self._step(view, wheels)
        self.pose, self.view = self.pose.compose(step.motion), view
        self._overlap = match.overlap
        if step.broken:
            self.keys = []
        if not self.keys or _is_far(self.pose.relative_to(self.keys[-1].pose)):
            self.keys = [*self.keys[1 - MOST_KEYS :], Key(self.pose, view)]
        elif match.overlap < 0.7 and len(view) > FEW_POINTS:
            self.keys[-1] = Key(self.pose, view)
        else:
            return step
        self._target = Target(np.concatenate([moved(key.view, *key.pose) for key in self.keys[-2:]]))
        self._overlap = 1.0
        return step

    def panorama(self, reach: float) -> Floats:
        """All the views as one, in the robot's frame, less what some of them saw through."""
        keys = self.recent()
        surface = np.concatenate([moved(key.view, *key.pose) for key in keys])
        surface = within(merged(surface, SPACING)[0], reach)
        seen, through = sightings(keys, surface, Pose()).T
        kept: Floats = surface[through <= seen]
        return kept

    def recent(self) -> list[Key]:
        """The keys and the latest view, with poses in the robot's frame."""
        keys = [
            Key(key.pose.relative_to(self.pose), key.view) for key in self.keys if key.view is not self.view
        ]
        return [*keys, Key(Pose(), self.view)]

    def _step(self, view: Floats, wheels: Pose) -> tuple[Step, Match]:
        distance, turn = math.hypot(wheels.x, wheels.y), abs(wheels.theta)
        slack, turn_slack = 0.02 + 0.2 * distance, 0.02 + 0.2 * (turn + distance)
        match = self._target.align(view, self.pose.compose(wheels), slack, turn_slack)
        if min(len(view), len(self._target.surface)) < FEW_POINTS:
            return Step(wheels, matched=False), match
        if distance > 0.02 and match.overlap < self._overlap - 0.03:
            # Some bases report reversing as driving forward.
            backwards = self.pose.compose(Pose(-wheels.x, -wheels.y, wheels.theta))
            other = self._target.align(view, backwards, slack, turn_slack)
            if (other.overlap - match.overlap) * len(view) >= 4 and other.grip > max(3.0, match.grip):
                match = other
        if match.overlap < min(self._overlap - 0.25, 0.6):
            for other in self._target.search(view, self.pose.compose(wheels), 0.4 + distance, 0.5 + turn, 1):
                if other.overlap > match.overlap + 0.15:
                    match = other
        if match.overlap < self._overlap - 0.15 and self._contradicts(view, match):
            return Step(wheels, matched=False, broken=True), match
        if match.overlap * len(view) < FEW_POINTS / 2:
            return Step(wheels, matched=False), match
        return Step(match.pose.relative_to(self.pose), matched=True), match

    def _contradicts(self, view: Floats, match: Match) -> bool:
        """Hiding part of a scene, or revealing more, is not enough: each view must see through the other."""
        moved_by = match.pose.relative_to(self.pose)
        both = conflict(view, self.view, moved_by) + conflict(self.view, view, moved_by.inverse())
        return both > 0.25 or match.overlap < 0.25


def sightings(keys: list[Key], surface: Floats, robot: Pose) -> Floats:
    """For each point of a surface in which the robot stands at `robot`: views that saw it, and through it."""
    tally = np.zeros((len(surface), 2), np.int64)
    for key in keys:
        witness(horizon_of(key.view), surface, *robot.compose(key.pose).inverse(), tally)
    return tally


def _is_far(motion: Pose) -> bool:
    return math.hypot(motion.x, motion.y) > KEY_DISTANCE or abs(motion.theta) > KEY_TURN
