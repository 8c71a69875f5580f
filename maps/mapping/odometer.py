"""Follows the robot by matching its scans against the last few metres, and picks the samples."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from placecell.drivers.types import Beam, Floats, Pose, Sweep, wrap
from placecell.maps.archive import Sample
from placecell.maps.matching.matcher import Match, Target, conflict
from placecell.maps.matching.sight import clearance_at
from placecell.maps.matching.signatures import signature
from placecell.maps.matching.surfaces import merged, moved, surface_of
from placecell.maps.track import SECTORS

SAMPLE_DISTANCE = 0.3
SAMPLE_TURN = 0.6
MATCH_DISTANCE = 0.1
MATCH_TURN = 0.1
MOST_UNMATCHED = 10
"""Sweeps. Wheels that say nothing may be wrong too."""
RECENT_SAMPLES = 16
CELL = 0.1
FEWEST_POINTS = 8
SILENCE_REACH = 0.6
"""Within this share of a laser's reach, and 4 m, a beam without an echo probably met nothing."""


@dataclass(frozen=True, eq=False)
class View:
    """A sample, with what else is known of it while it is being taught."""

    sample: Sample
    pose: Pose
    """In the odometer's frame, which is smooth but drifts."""
    evidence: Floats
    """(3, 3): the scans' information on the step from the view before, in the odometer's axes."""
    doubt: float
    """How far the wheels were caught out during that step, in metres."""
    silence: Floats
    """(n, 2): how far the beams without an echo probably got."""
    silent: int
    clearance: tuple[float, float]
    """These two are as in `Track`."""


class Odometer:
    def __init__(self, start: Pose) -> None:
        self.pose = start
        self._matched, self._matched_odometry = start, Pose()
        self._unmatched = 0
        self._fit: Match | None = None
        self._usual_overlap = 0.0
        self._doubt = 0.0
        self._suspicious = False
        self._sampled = start
        self._recent: deque[Floats] = deque(maxlen=RECENT_SAMPLES)
        self._target: Target | None = None

    def follow(self, sweep: Sweep) -> View | None:
        """Bring `pose` up to this sweep. Returns a view when one is due."""
        if self._target is None:
            return self.sample(sweep)
        step = sweep.odometry.relative_to(self._matched_odometry)
        self._unmatched += 1
        moved_enough = math.hypot(step.x, step.y) >= MATCH_DISTANCE or abs(step.theta) >= MATCH_TURN
        if not (moved_enough or self._suspicious or self._unmatched >= MOST_UNMATCHED):
            self.pose = self._matched.compose(step)
            return None
        scan = self._locate(sweep)
        since = self.pose.relative_to(self._sampled)
        due = math.hypot(since.x, since.y) >= SAMPLE_DISTANCE or abs(since.theta) >= SAMPLE_TURN
        return self._view(sweep, scan) if due else None

    def sample(self, sweep: Sweep) -> View:
        """A view from here, due or not."""
        return self._view(sweep, self._locate(sweep))

    def _locate(self, sweep: Sweep) -> Floats:
        scan = surface_of(sweep.points)
        if self._target:
            step = sweep.odometry.relative_to(self._matched_odometry)
            self.pose = self._matched.compose(step)
            self._fit = self._match(self._target, scan, step)
            self.pose = self._fit.pose if self._fit else self.pose
        self._matched, self._matched_odometry, self._unmatched = self.pose, sweep.odometry, 0
        return scan

    def _match(self, target: Target, scan: Floats, step: Pose) -> Match | None:
        guess, distance = self.pose, math.hypot(step.x, step.y)
        slack, turn_slack = 0.02 + 0.2 * distance, 0.02 + 0.1 * distance + 0.2 * abs(step.theta)
        fit = target.align(scan, guess, slack, turn_slack)
        if self._suspicious or fit.overlap < 0.92 * self._usual_overlap:
            backwards = self._matched.compose(Pose(-step.x, -step.y, step.theta))
            rivals = [target.align(scan, backwards, slack, turn_slack)]
            if max(fit.overlap, rivals[0].overlap) < 0.65 * self._usual_overlap and len(scan) >= 30:
                rivals += target.search(scan, guess, 0.4 + distance, 0.5 + abs(step.theta), 2)
            fit = _most_credible(target, scan, fit, rivals)
        self._usual_overlap += 0.3 * (fit.overlap - self._usual_overlap)
        surprise = fit.pose.distance_to(guess)
        self._suspicious = surprise > 2 * slack or abs(wrap(fit.pose.theta - guess.theta)) > 2 * turn_slack
        if self._suspicious:
            self._doubt += surprise
        return fit if fit.overlap * len(scan) >= FEWEST_POINTS else None

    def _view(self, sweep: Sweep, scan: Floats) -> View:
        self._recent.append(moved(scan, *self.pose))
        nearby = merged(np.concatenate(self._recent), CELL)[0]
        self._target, self._sampled = Target(nearby), self.pose
        sample = Sample(scan, signature(moved(nearby, *self.pose.inverse())), sweep.heading)
        evidence = self._fit.information if self._fit else np.zeros((3, 3))
        doubt, self._doubt = self._doubt, 0.0
        return View(sample, self.pose, evidence, doubt, *_silence(sweep), clearance_at(nearby, *self.pose))


def _most_credible(target: Target, scan: Floats, expected: Match, rivals: list[Match]) -> Match:
    """Sliding back over known ground always overlaps more, so a rival has to win clearly."""
    rivals = [rival for rival in rivals if rival.overlap > expected.overlap + 0.03]
    if not rivals:
        return expected

    def credit(fit: Match) -> float:
        penalty = 0.0 if fit is expected else 0.04 + 0.1 * fit.pose.distance_to(expected.pose)
        return fit.overlap - conflict(scan, target.surface, fit.pose) - penalty

    return max([expected, *rivals], key=credit)


def _silence(sweep: Sweep) -> tuple[Floats, int]:
    quiet = sweep.kinds == Beam.NO_ECHO.value
    if not quiet.any():
        return np.empty((0, 2)), 0
    sectors = np.floor(sweep.bearings * (SECTORS / math.tau)).astype(np.int64) % SECTORS
    mostly = np.bincount(sectors, quiet - 0.5, SECTORS) > 0
    bearings, reach = sweep.bearings[quiet][::2], min(SILENCE_REACH * sweep.reach, 4.0)
    ends = sweep.origins[quiet][::2] + reach * np.column_stack([np.cos(bearings), np.sin(bearings)])
    return ends, int(mostly @ (1 << np.arange(SECTORS)))
