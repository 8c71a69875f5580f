"""Follows the robot by matching its scans against the last few metres, and picks the samples."""

import math
from dataclasses import dataclass

import numpy as np

from placecell.drivers.types import Beam, Floats, Pose, Sweep, wrap
from placecell.maps.archive import Sample
from placecell.maps.mapping.fixtures import fixtures
from placecell.maps.mapping.local_map import LocalMap
from placecell.maps.mapping.mounts import Mounts
from placecell.maps.mapping.wheels import Wheels
from placecell.maps.matching.matcher import Match, Target, conflict
from placecell.maps.matching.sight import clearance_at
from placecell.maps.matching.signatures import signature
from placecell.maps.matching.surfaces import moved
from placecell.maps.track import SECTORS

SAMPLE_STEP = (0.3, 0.6)
MATCH_STEP = (0.04, 0.03)
"""Both are metres and radians."""
MOST_UNMATCHED = 4
"""Sweeps. Wheels that say nothing may be wrong too."""
MOST_PASSED_OVER = 2
MOST_CONFLICT = 0.2
BAFFLED_DOUBT = 0.3
FIRM_GRIP = 4.0
FEWEST_POINTS = 8
SILENCE_REACH = 0.6
"""Within this share of a laser's reach, and 4 m, a beam without an echo probably met nothing."""
_GRAIN = 2.0**-10
"""Samples are rounded to this, so that they take little room on disk."""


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
        self._wheels, self._mounts, self._local = Wheels(), Mounts(), LocalMap()
        self._sampled = self._matched = start
        self._unmatched = self._passed_over = 0
        self._fit: Match | None = None
        self._usual_overlap = self._doubt = 0.0
        self._suspicious = False
        """The wheels were wrong at the last match."""
        self._shaky = False
        """The last match was too odd to make a sample of."""

    def follow(self, sweep: Sweep) -> View | None:
        """Bring `pose` up to this sweep. Returns a view when one is due."""
        if self._local.target is None:
            return self.sample(sweep)
        step = self._wheels.step_to(sweep.odometry)
        self.pose = self._matched.compose(step)
        self._unmatched += 1
        if not (_exceeds(step, MATCH_STEP) or self._suspicious or self._unmatched >= MOST_UNMATCHED):
            return None
        scan = self._mounts.surface(sweep)
        located = self._locate(scan, step, patient=True)
        due = _exceeds(self.pose.relative_to(self._sampled), SAMPLE_STEP)
        return self._view(sweep, scan) if located and due and not self._shaky else None

    def sample(self, sweep: Sweep) -> View:
        """A view from here, due or not."""
        scan = self._mounts.surface(sweep)
        self._locate(scan, self._wheels.step_to(sweep.odometry), patient=False)
        return self._view(sweep, scan)

    def _locate(self, scan: Floats, step: Pose, patient: bool) -> bool:
        """False for a scan that is passed over, in the hope that the next will make sense."""
        if target := self._local.target:
            scan, distance = fixtures(scan), math.hypot(step.x, step.y)
            slack, turn_slack = 0.02 + 0.2 * distance, 0.02 + 0.1 * distance + 0.2 * abs(step.theta)
            guess, fit, reversing = self._fit_step(target, scan, step, slack, turn_slack)
            if fit.overlap < (0.85 if turn_slack > 0.1 else 0.65) * self._usual_overlap:
                fit = self._search(target, scan, guess, step, fit) or fit
            baffled = self._is_baffled(target, scan, fit)
            if (
                baffled
                and patient
                and self._passed_over < MOST_PASSED_OVER
                and not _exceeds(step, SAMPLE_STEP)
            ):
                self._passed_over, self._suspicious = self._passed_over + 1, True
                return False
            shift = fit.pose.distance_to(guess)
            surprised = shift > 2 * slack or abs(wrap(fit.pose.theta - guess.theta)) > 3 * turn_slack
            believable = fit.overlap * len(scan) >= FEWEST_POINTS and not (baffled and surprised)
            had_grip = self._has_grip()
            self._fit, self.pose = (fit, fit.pose) if believable else (None, guess)
            self._usual_overlap += 0.3 * (fit.overlap - self._usual_overlap)
            self._suspicious = baffled or surprised or reversing
            self._shaky = surprised and fit.overlap < 0.8 * self._usual_overlap and not self._shaky
            self._doubt += surprised * shift + baffled * BAFFLED_DOUBT
            if had_grip and self._has_grip():
                self._wheels.learn(self.pose.relative_to(self._matched))
        self._matched = self.pose
        self._wheels.restart()
        self._unmatched = self._passed_over = 0
        return True

    def _fit_step(
        self, target: Target, scan: Floats, step: Pose, slack: float, turn_slack: float
    ) -> tuple[Pose, Match, bool]:
        """The guess, its fit, and whether it has the wheels counting reversing as driving forward."""
        guess = self._matched.compose(step)
        fit = target.align(scan, guess, slack, turn_slack)
        if self._suspicious or fit.overlap < 0.92 * self._usual_overlap:
            backwards = self._matched.compose(Pose(-step.x, -step.y, step.theta))
            rival = target.align(scan, backwards, slack, turn_slack)
            if rival.pose.distance_to(fit.pose) < 0.05:
                better = rival.pose.distance_to(backwards) < fit.pose.distance_to(guess)
            else:  # Sliding back over known ground always overlaps more, so it has to win clearly.
                lead = rival.overlap - fit.overlap
                if lead > 0 and rival.grip > FIRM_GRIP / 2:
                    lead += conflict(scan, target.surface, fit.pose) - conflict(
                        scan, target.surface, rival.pose
                    )
                better = rival.grip > FIRM_GRIP / 2 and lead > 0.05
            if better:
                return backwards, rival, True
        return guess, fit, False

    def _search(self, target: Target, scan: Floats, guess: Pose, step: Pose, poor: Match) -> Match | None:
        """A fit well away from where the wheels say, if it is beyond doubt."""
        radius, turn = min(0.6 + math.hypot(step.x, step.y), 3.0), 0.8 + abs(step.theta)
        for fit in target.search(scan, guess, radius, turn, 2)[:1]:
            clear = fit.overlap > max(0.85 * self._usual_overlap, poor.overlap + 0.1) and fit.grip > FIRM_GRIP
            if clear and conflict(scan, target.surface, fit.pose) < MOST_CONFLICT / 2:
                return fit
        return None

    def _has_grip(self) -> bool:
        return self._fit is not None and self._fit.grip > FIRM_GRIP and not self._suspicious

    def _is_baffled(self, target: Target, scan: Floats, fit: Match) -> bool:
        """A new view overlaps little too, but only a wrong pose sees through walls."""
        return (
            fit.overlap < 0.7 * self._usual_overlap
            and conflict(scan, target.surface, fit.pose) > MOST_CONFLICT
        )

    def _view(self, sweep: Sweep, scan: Floats) -> View:
        self._mounts.learn(sweep)
        nearby = self._local.add(moved(scan, *self.pose))
        around = signature(moved(nearby, *self.pose.inverse()))
        sample = Sample(np.rint(scan / _GRAIN) * _GRAIN, np.rint(around / _GRAIN) * _GRAIN, sweep.heading)
        evidence = self._fit.information if self._fit else np.zeros((3, 3))
        doubt, self._doubt, self._sampled = self._doubt, 0.0, self.pose
        return View(sample, self.pose, evidence, doubt, *_silence(sweep), clearance_at(nearby, *self.pose))


def _exceeds(step: Pose, limits: tuple[float, float]) -> bool:
    return math.hypot(step.x, step.y) >= limits[0] or abs(step.theta) >= limits[1]


def _silence(sweep: Sweep) -> tuple[Floats, int]:
    quiet = sweep.kinds == Beam.NO_ECHO.value
    if not quiet.any():
        return np.empty((0, 2)), 0
    sectors = np.floor(sweep.bearings * (SECTORS / math.tau)).astype(np.int64) % SECTORS
    mostly = np.bincount(sectors, quiet - 0.5, SECTORS) > 0
    bearings, reach = sweep.bearings[quiet][::2], min(SILENCE_REACH * sweep.reach, 4.0)
    ends = sweep.origins[quiet][::2] + reach * np.column_stack([np.cos(bearings), np.sin(bearings)])
    return ends, int(mostly @ (1 << np.arange(SECTORS)))
