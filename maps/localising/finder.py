"""Finding the robot anywhere on the map: rival guesses are kept until one is clearly right."""

import math

from placecell.drivers.types import Pose
from placecell.maps.localising.search import Guess, Search
from placecell.maps.localising.trail import Trail
from placecell.maps.places import Places
from placecell.maps.track import Track

WINDOWS_A_SWEEP = 4
KEPT_GUESSES = 3
AGAIN_AFTER_MOTION = 0.6
"""Metres, with a radian counted as half of one. It is twice this while there is no guess at all."""
AGAIN_AFTER_SECONDS = (1.0, 30.0)
"""While it stands, only passers-by can change the answer, so the wait doubles from the first to the last."""

SURE = 0.66
LIKELY = 0.52
PROOF_METRES = 1.5
"""A guess that is only `LIKELY` has to stay so, and in the lead, for this far."""
HINTED = 0.45
PLAUSIBLE = 0.35
LEAD = 0.12

NO_MATCH = "What it sees matches no place on the map."
SEARCHING = "It is looking for itself on the map."
RIVALS = "Several places look like this one. Drive it a few metres by hand, or say where it is."
WEAK = "What it sees is too little to be sure. Drive it a few metres by hand, or say where it is."


class Finder:
    def __init__(self, track: Track, places: Places, trail: Trail, hint: Pose | None = None) -> None:
        """The `hint` is where the robot is said to be now, at the trail's end."""
        self._track, self._places, self._trail = track, places, trail
        self._hint = hint and hint.compose(trail.pose.inverse())
        self._search: Search | None = None
        self._searched_at, self._wait = 0.0, AGAIN_AFTER_SECONDS[0]
        self._guesses: list[Guess] = []
        self._likely_from: Pose | None = None
        self.reason = SEARCHING

    @property
    def best(self) -> Pose | None:
        """The robot's pose by the leading guess."""
        return self._guesses[0].frame.compose(self._trail.pose) if self._guesses else None

    def advance(self, now: float) -> Pose | None:
        """Do one sweep's share of the work. Returns the robot's pose once it is sure."""
        search = self._search
        if search is None or search.done:
            if search is not None and not self._is_due(search, now):
                return None
            search = self._search = Search(self._track, self._places, self._trail)
            self._searched_at = now
            for frame in filter(None, [self._hint, *(guess.frame for guess in self._guesses)]):
                search.revisit(frame)
        else:
            for _ in range(WINDOWS_A_SWEEP):
                if not search.done:
                    search.advance()
        frame = self._decide(search) if search.done else None
        return frame and frame.compose(self._trail.pose)

    def _is_due(self, search: Search, now: float) -> bool:
        motion = self._trail.pose.relative_to(search.origin)
        if math.hypot(motion.x, motion.y) + abs(motion.theta) / 2 > AGAIN_AFTER_MOTION * (
            1 if self._guesses else 2
        ):
            self._wait = AGAIN_AFTER_SECONDS[0]
            return True
        if due := abs(now - self._searched_at) > self._wait:
            self._wait = min(2 * self._wait, AGAIN_AFTER_SECONDS[1])
        return due

    def _decide(self, search: Search) -> Pose | None:
        before, self._guesses = self._guesses, []
        for guess in search.guesses:
            if guess.evidence > PLAUSIBLE and not any(
                search.agree(guess.frame, it.frame) for it in self._guesses
            ):
                self._guesses.append(guess)
        del self._guesses[KEPT_GUESSES:]
        if not self._guesses:
            self.reason, self._likely_from = NO_MATCH, None
            return None
        best, *rivals = self._guesses
        for guess in self._guesses if self._hint else []:
            if guess.evidence > max(HINTED, best.evidence - LEAD / 3) and search.agree(
                guess.frame, self._hint, 1.0
            ):
                return guess.frame
        leads = not rivals or best.evidence - rivals[0].evidence > LEAD
        self.reason = WEAK if leads else RIVALS
        if not (leads and best.evidence > LIKELY):
            self._likely_from = None
            return None
        if not (self._likely_from and search.agree(best.frame, before[0].frame)):
            self._likely_from = search.origin
        proven = search.origin.distance_to(self._likely_from) > PROOF_METRES
        return best.frame if best.evidence > SURE or proven else None
