"""Finding the robot anywhere on the map, a few places each sweep."""

import math
from typing import NamedTuple

import numpy as np

from placecell.drivers.types import Floats, Pose, wrap
from placecell.maps.localising.anchors import REACH
from placecell.maps.localising.judging import Verdict, judge, within
from placecell.maps.localising.surroundings import Surroundings
from placecell.maps.localising.trail import FEW_POINTS, Trail, sightings
from placecell.maps.matching import correlation
from placecell.maps.matching.signatures import look_up, signature
from placecell.maps.matching.surfaces import merged
from placecell.maps.places import SIGNATURE_UNIT, Places
from placecell.maps.track import Track

WINDOW = 3.0
"""Half the side of the square that is searched round a place, at every heading."""
MARGIN = 0.7
"""A taught pose this far inside a square needs no square of its own."""
MOST_WINDOWS = 120
WINDOWS_A_SWEEP = 4
VOTERS = 80
MOST_GUESSES = 8
OFF_TRACK = 2.5


class Guess(NamedTuple):
    frame: Pose
    """Where the trail's frame lies on the map."""
    surroundings: Surroundings
    evidence: float
    verdict: Verdict
    conflict: float = 0.0


class Search:
    """One pass over the map with the panorama of one moment. Signatures say where to look first."""

    def __init__(self, track: Track, places: Places, trail: Trail) -> None:
        self._track, self._places = track, places
        self.origin = trail.pose
        self._keys = trail.recent()
        self.panorama = trail.panorama(REACH)
        voters = merged(within(self.panorama, 7.0), 0.35)[0]
        self._voters = np.ascontiguousarray(voters[:: len(voters) // VOTERS + 1])
        differences, _ = look_up(signature(self.panorama[:, :2]), places.signatures * SIGNATURE_UNIT)
        self._priority = np.where(track.current, differences[places.of_track], np.inf)
        self._windows_left = MOST_WINDOWS if len(self.panorama) >= FEW_POINTS else 0
        self._best_vote = 0.0
        self.guesses: list[Guess] = []

    @property
    def done(self) -> bool:
        return not self._windows_left

    def advance(self) -> None:
        track_id = int(self._priority.argmin())
        if math.isinf(self._priority[track_id]):
            self._windows_left = 0
            return
        self._windows_left -= 1
        centre = self._track.pose(track_id)._replace(theta=0.0)
        offsets = np.abs(self._track.poses[:, :2] - centre[:2])
        self._priority[np.maximum(offsets[:, 0], offsets[:, 1]) < WINDOW - MARGIN] = np.inf
        around = Surroundings(self._track, self._places, centre, most_places=20)
        peaks = correlation.peaks(around.target.surface, self._voters, centre[:], WINDOW, math.pi, 3)
        for x, y, theta, vote in peaks.tolist():
            if vote > max(0.4, 0.75 * self._best_vote) and around.nearest(Pose(x, y))[1] < OFF_TRACK:
                self._best_vote = max(self._best_vote, vote)
                self.consider(Pose(x, y, theta), around)

    def consider(self, pose: Pose, around: Surroundings) -> None:
        pose = around.target.align(self.panorama, pose, 0.2, 0.05).pose
        verdict = judge(around.target, self.panorama, pose)
        if verdict.share < 0.4:
            return
        seen, through = sightings(self._keys[::-2], around.target.surface, pose).T
        conflict = np.count_nonzero(through > seen) / max(np.count_nonzero(through + seen), 1)
        guess = Guess(
            pose.compose(self.origin.inverse()), around, evidence(verdict, conflict), verdict, conflict
        )
        ranked, self.guesses = sorted([*self.guesses, guess], key=lambda it: -it.evidence), []
        for candidate in ranked:
            if not any(
                agree(candidate.frame.compose(self.origin), it.frame.compose(self.origin))
                for it in self.guesses
            ):
                self.guesses.append(candidate)
        del self.guesses[MOST_GUESSES:]


def evidence(verdict: Verdict, conflict: float) -> float:
    worst = min(
        support / (offered + 4) for support, offered in zip(verdict.support, verdict.offered, strict=True)
    )
    return (verdict.explained / (verdict.points + 10) + worst) / 2 - 1.5 * conflict


def agree(first: Pose, second: Pose) -> bool:
    return first.distance_to(second) < 0.5 and abs(wrap(first.theta - second.theta)) < 0.2


class Finder:
    """Searches again whenever the robot has moved on, and keeps rival guesses until one is clearly right."""

    def __init__(self, track: Track, places: Places, hint: Pose | None = None) -> None:
        self._track, self._places, self._hint = track, places, hint
        self._hinted: Pose | None = None
        self._search: Search | None = None
        self._searched_at = -math.inf
        self.guesses: list[Guess] = []

    def advance(self, trail: Trail, now: float) -> Pose | None:
        """Do one sweep's share of the work. Returns the robot's pose once it is sure."""
        if self._hint:
            self._hinted, self._hint = self._hint.compose(trail.pose.inverse()), None
        search = self._search
        if search is None or (search.done and self._is_due(search, trail, now)):
            search = self._search = Search(self._track, self._places, trail)
            self._searched_at = now
            frames = [guess.frame for guess in self.guesses[:3]] + ([self._hinted] if self._hinted else [])
            for frame in frames:
                pose = frame.compose(trail.pose)
                search.consider(pose, Surroundings(self._track, self._places, pose))
            return None
        if search.done:
            return None
        for _ in range(WINDOWS_A_SWEEP):
            if not search.done:
                search.advance()
        if not search.done:
            return None
        self.guesses = search.guesses
        if not self.guesses:
            return None
        best = self.guesses[0]
        rival = self.guesses[1].evidence if len(self.guesses) > 1 else 0.0
        hinted = self._hinted and agree(
            self._hinted.compose(search.origin), best.frame.compose(search.origin)
        )
        if best.evidence > (0.45 if hinted else 0.65) and (hinted or best.evidence - rival > 0.12):
            return best.frame.compose(trail.pose)
        return None

    def _is_due(self, search: Search, trail: Trail, now: float) -> bool:
        motion = trail.pose.relative_to(search.origin)
        return math.hypot(motion.x, motion.y) + abs(motion.theta) > 0.5 or abs(now - self._searched_at) > 10.0
