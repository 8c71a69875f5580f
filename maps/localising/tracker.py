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
MATCHED_VEER, BLIND_VEER = 0.003, 0.015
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
        self.share = 1.0
        """How much of the latest view the map explains."""
        self.spreads = [spread] * DIRECTIONS
        self._turn_spread = 0.0
        self._since_look = LOOK_EVERY
        self.use(track, places)

    def use(self, track: Track, places: Places) -> None:
        self._track, self._places = track, places
        self.surroundings = Surroundings(track, places, self.pose)

    @property
    def hopeless(self) -> bool:
        return max(self.spreads) > HOPELESS or self.doubt == SLIPPED

    def fix(self) -> Fix:
        track_id, _ = self.surroundings.nearest(self.pose)
        confidence = max(0.0, 1 - max(self.spreads) / HOPELESS) * (
            0.25 if self.doubt else 0.5 + self.share / 2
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
        pose, slipped = restrained(match, self.pose, _gain(spread, min(_firmness(verdict)))), False
        self._since_look += 1
        if self._since_look >= LOOK_EVERY and _leaves_room(verdict):
            self._since_look = 0
            pose, verdict, slipped = self._look_round(view, pose, verdict)
        if step.link == "broken":
            slipped |= bool(self.doubt) or verdict.share < max(self.share - 0.1, 0.6)
        self.share = verdict.share
        if verdict.explained >= FEW_POINTS / 2 and verdict.share > 0.3:
            self.pose, self._turn_spread = pose, 0.0
            self.spreads = list(map(_narrowed, self.spreads, _firmness(verdict)))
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

    def _look_round(self, view: Floats, pose: Pose, verdict: Verdict) -> tuple[Pose, Verdict, bool]:
        """Move to a better fit that drift can account for. A much better one beyond that means a slip."""
        target = self.surroundings.target
        for match in target.search(view, pose, LOOK_ROUND, 0.1 + 2 * self._turn_spread, 1):
            other = judge(target, view, match.pose)
            gain = other.explained - verdict.explained
            firmer = min(_firmness(other)) > min(_firmness(verdict)) + 2
            if gain < 4 or not firmer or other.share < 0.6:
                break
            eased = conflict(view, target.surface, pose) - conflict(view, target.surface, match.pose)
            much_better = gain >= max(12, 0.1 * len(view)) and other.share > 0.8 and eased > 0.02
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
        max(0.0, support - noise - 0.15 * (offered - support))
        for support, offered in zip(verdict.support, verdict.offered, strict=True)
    ]


def _gain(spread: float, firmness: float) -> float:
    return firmness / (firmness + (POINT_ERROR / spread) ** 2)


def _narrowed(spread: float, firmness: float) -> float:
    """Seeing the same few points again and again cannot make the pose surer than they are."""
    least = max(SHARP, 2 * POINT_ERROR / math.sqrt(firmness)) if firmness else spread
    return min(spread, max(least, spread * math.sqrt(1 - _gain(spread, firmness))))


def _leaves_room(verdict: Verdict) -> bool:
    """Whether another pose nearby could explain much more, at least in one direction."""
    return any(
        offered > 4 and support < 0.4 * offered
        for support, offered in zip(verdict.support, verdict.offered, strict=True)
    )
