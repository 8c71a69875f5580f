"""Following a pose that was once certain, and knowing how far it can still be trusted."""

import math
from typing import Literal

from placecell.drivers.types import Floats, Pose
from placecell.maps.fix import Fix
from placecell.maps.localising.judging import DIRECTIONS, Verdict, judge
from placecell.maps.localising.surroundings import Surroundings
from placecell.maps.localising.trail import FEW_POINTS, Step, restrained
from placecell.maps.matching.matcher import conflict
from placecell.maps.places import Places
from placecell.maps.track import Track

SHARP = 0.03
TOO_WIDE = 0.42
"""Standard deviations, in metres. An error of a metre is then still unlikely."""
HOPELESS = 0.8
DRIFT = 0.01
"""Of the distance driven. Wheels err the same way all along, so this adds up and does not average out."""
MATCHED_VEER, BLIND_VEER = 0.003, 0.008
"""Radians a metre, with scans that match each other but not the map, and with none."""
POINT_ERROR = 0.08
LOOK_ROUND = 3.0
LOOK_EVERY = 5

UNLIKE = "What it sees does not match the map here."
FEATURELESS = "It has driven too far past nothing that tells it how far it has come."
SLIPPED = "What it sees has jumped: it may have been pushed or carried."
BLINDED = "Its lasers suddenly see almost nothing."


class Tracker:
    def __init__(self, track: Track, places: Places, pose: Pose, spread: float = SHARP) -> None:
        self.pose = pose
        self.doubt = ""
        """Why the pose must not be used now, if so."""
        self._verdict = Verdict(0, 0, [], [])
        self.spreads = [spread] * DIRECTIONS
        self._firmness = [0.0] * DIRECTIONS
        """Averaged over a few sweeps: a real doorway lasts, and a chance match does not."""
        self._turn_spread = 0.0
        self._since_look = LOOK_EVERY
        self.use(track, places)

    def use(self, track: Track, places: Places) -> None:
        self._track, self._places = track, places
        self.surroundings = Surroundings(track, places, self.pose)

    @property
    def sharp_pose(self) -> Pose | None:
        """The pose, while the map is fixing it in every direction."""
        return self.pose if min(self._firmness) > 3 and max(self.spreads) < 0.08 and not self.doubt else None

    @property
    def slipped(self) -> bool:
        return self.doubt == SLIPPED

    @property
    def hopeless(self) -> bool:
        return max(self.spreads) > HOPELESS or self.slipped

    def fix(self) -> Fix:
        track_id, _ = self.surroundings.nearest(self.pose)
        confidence = max(0.0, 1 - max(self.spreads) / HOPELESS) * (
            0.25 if self.doubt else 0.5 + self._verdict.share / 2
        )
        state: Literal["unsure", "tracking"] = "unsure" if self.doubt else "tracking"
        return Fix(state, self.pose, confidence, int(self._places.of_track[track_id]), track_id, self.doubt)

    def follow(self, view: Floats, step: Step) -> None:
        self._predict(step)
        if step.link == "blinded":
            self.doubt = BLINDED
            return
        target, spread = self.surroundings.target, max(self.spreads)
        match = target.align(view, self.pose, SHARP + min(spread, 0.2) / 4, 0.01 + self._turn_spread)
        verdict = judge(target, view, match.pose)
        latest = _firmness(verdict)
        self._firmness = [mean + (now - mean) / 4 for mean, now in zip(self._firmness, latest, strict=True)]
        firmness = list(map(min, self._firmness, latest))
        pose, slipped = restrained(match, self.pose, _gain(spread, min(firmness))), False
        before, self._since_look = self._verdict, self._since_look + 1
        sudden = (before.share - verdict.share) * verdict.points > max(5, 0.04 * verdict.points)
        if sudden or (self._since_look >= LOOK_EVERY and _leaves_room(verdict)):
            self._since_look = 0
            pose, verdict, slipped = self._look_round(view, pose, verdict, sudden)
        if step.link == "broken":
            slipped |= (
                bool(self.doubt)
                or verdict.share < max(before.share - 0.1, 0.7)
                or min(_firmness(verdict)) < 2
            )
        elif sudden:
            slipped |= _is_swapped(before, verdict, step.wheels)
        self._verdict = verdict
        if verdict.explained >= FEW_POINTS / 2 and verdict.share > 0.3:
            self.pose, self._turn_spread = pose, 0.0
            self.spreads = list(map(_narrowed, self.spreads, firmness))
        if slipped:
            self.doubt = SLIPPED
        elif verdict.explained < (0.5 if self.doubt else 0.35) * (verdict.points - FEW_POINTS):
            self.doubt = UNLIKE
        else:
            self.doubt = FEATURELESS if max(self.spreads) > TOO_WIDE else ""

    def _predict(self, step: Step) -> None:
        distance = math.hypot(step.motion.x, step.motion.y)
        self.pose = self.pose.compose(step.motion)
        veer = MATCHED_VEER if step.link == "scans" else BLIND_VEER
        self._turn_spread += veer * (distance + abs(step.motion.theta))
        self.spreads = [spread + distance * (DRIFT + self._turn_spread) for spread in self.spreads]
        if not self.surroundings.serves(self.pose):
            self.surroundings = Surroundings(self._track, self._places, self.pose)

    def _look_round(
        self, view: Floats, pose: Pose, verdict: Verdict, sudden: bool
    ) -> tuple[Pose, Verdict, bool]:
        """Move to a better fit that drift can account for. A much better one beyond that means a slip."""
        target = self.surroundings.target
        for match in target.search(view, pose, LOOK_ROUND, 0.1 + 2 * self._turn_spread, 1):
            other = judge(target, view, match.pose)
            gain = other.explained - verdict.explained
            firmer = min(_firmness(other)) > max(min(_firmness(verdict)), 0) + 2
            if gain < 4 or not firmer or other.share < 0.6:
                break
            eased = conflict(view, target.surface, pose) - conflict(view, target.surface, match.pose)
            much_better = gain >= max(12, 0.1 * len(view)) and other.share > 0.8 and eased > 0.02
            much_better |= sudden and gain >= 6 and other.share > self._verdict.share - 0.05
            if (
                match.pose.distance_to(pose) < (0.5 if much_better else 0.25) + 2 * max(self.spreads)
                and eased >= 0
            ):
                return match.pose, other, False
            return pose, verdict, much_better
        return pose, verdict, False


def _firmness(verdict: Verdict) -> list[float]:
    """Each direction's support, less what noise on bare walls and chance among clutter would give."""
    noise = 1.0 + 0.008 * verdict.explained
    return [
        support - noise - 0.15 * (offered - support)
        for support, offered in zip(verdict.support, verdict.offered, strict=True)
    ]


def _gain(spread: float, firmness: float) -> float:
    return firmness / (firmness + (POINT_ERROR / spread) ** 2) if firmness > 0 else 0.0


def _narrowed(spread: float, firmness: float) -> float:
    """Seeing the same few points again and again cannot make the pose surer than they are."""
    least = max(SHARP, 2 * POINT_ERROR / math.sqrt(firmness)) if firmness > 0 else spread
    return min(spread, max(least, spread * math.sqrt(1 - _gain(spread, firmness))))


def _is_swapped(before: Verdict, now: Verdict, wheels: Pose) -> bool:
    """Whether known walls gave way to unknown ones faster than driving can do that.

    A passer-by hides much but adds little, and a door that opens adds much but hides little.
    """
    vanished = before.explained - now.explained
    appeared = vanished + now.points - before.points
    by_driving = abs(wheels.theta) + 0.5 * math.hypot(wheels.x, wheels.y)
    return min(vanished, appeared) > 6 + (0.06 + by_driving) * now.points


def _leaves_room(verdict: Verdict) -> bool:
    """Whether another pose nearby could explain much more, at least in one direction."""
    return any(
        offered > 4 and support < 0.4 * offered
        for support, offered in zip(verdict.support, verdict.offered, strict=True)
    )
