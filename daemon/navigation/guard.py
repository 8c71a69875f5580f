"""The last word on every velocity, whoever asked for it."""

import math

import numpy as np

from placecell.daemon.navigation.motion import CYCLE, DELAY, Motion
from placecell.daemon.navigation.motion_kernels import CLEAR, PERSON, hazard
from placecell.daemon.navigation.outline import body_of, swing_of
from placecell.daemon.navigation.scene import Scene
from placecell.daemon.navigation.sectors import CREEP, Sectors, turned
from placecell.daemon.navigation.surroundings import Surroundings
from placecell.daemon.navigation.zones import Zones
from placecell.drivers.types import STILL, Chassis, Floats, Twist
from placecell.maps.track import Track

_SHARES = (1.0, 0.85, 0.7, 0.5, 0.3, 0.15)
_BY_HAND = 0.03
_BESIDE_PEOPLE, _PER_METRE_FROM_PEOPLE = 0.3, 0.35


class Guard:
    def __init__(self, chassis: Chassis, surroundings: Surroundings, motion: Motion) -> None:
        self.yielded = 0.0
        """The share of the last wish that was given up for people."""
        self._chassis, self._surroundings, self._ramps = chassis, surroundings, motion.ramps
        self._body, self._swing = body_of(chassis.outline), swing_of(chassis.outline)
        self._sectors = Sectors(chassis)

    def check(
        self, scene: Scene, wish: Twist, top_speed: float, track: Track, zones: Zones, by_hand: bool
    ) -> tuple[Twist, str | None]:
        """The wish, slowed along its own arc until the robot could still stop; and why, if it may not move."""
        if not math.isfinite(wish.speed + wish.turn_rate):
            return STILL, None
        obstacles = scene.obstacles
        if scene.fix.state != "lost":
            top_speed = min(
                top_speed, zones.speed_limit(scene.fix.pose, self._swing + 0.2, self._ramps[1] / 2)
            )
            if zone := zones.trespassed(scene.fix.pose):
                if not by_hand:
                    return STILL, f"It is inside the keep-out zone {zone}. Drive it out by hand."
                top_speed, obstacles = min(top_speed, CREEP), self._surroundings.still
        share = self._sector_share(scene, wish, track)
        if share == 0:
            return STILL, "No sensor covers the way that it would move."
        share = min(
            share,
            min(top_speed, self._chassis.max_speed) / max(abs(wish.speed), 1e-9),
            self._chassis.max_turn_rate / max(abs(wish.turn_rate), 1e-9),
        )

        walkers = self._surroundings.walkers.at(scene.now + DELAY)
        polite = min(share, self._near_people(scene, walkers) / max(abs(wish.speed), 1e-9))
        obstacles = np.concatenate([obstacles, self._surroundings.moving])
        front, rear, half_width = body = self._body
        if (
            by_hand and wish.speed
        ):  # A person may hold the control against a wall, with a laser not yet calibrated.
            body = front + _BY_HAND * (wish.speed > 0), rear + _BY_HAND * (wish.speed < 0), half_width
        found = CLEAR
        for part in _SHARES:
            twist = self._slowed(wish, polite * part, scene.twist)
            if found == PERSON or polite < share:
                self.yielded = 1 - polite * part / share
            if (found := hazard(obstacles, walkers, scene.state, *twist, self._ramps, body)) == CLEAR:
                return twist, None
        if found == PERSON:
            self.yielded = 1.0
            return STILL, "It is giving way to someone."
        if hazard(scene.fences, walkers[:0], scene.state, *twist, self._ramps, body) != CLEAR:
            return STILL, "A keep-out zone is in the way."
        return STILL, "Something is in the way."

    def _slowed(self, wish: Twist, share: float, present: Twist) -> Twist:
        """Turning slows sooner than driving, so it is held back to keep the robot on its arc."""
        soonest = abs(present.speed) - self._ramps[1] * CYCLE
        lagging = soonest / abs(wish.speed) if wish.speed * present.speed > 0 else 0.0
        return Twist(wish.speed * share, wish.turn_rate * max(share, min(lagging, 1.0)))

    def _near_people(self, scene: Scene, walkers: Floats) -> float:
        x, y = scene.state[:2]
        nearest = min((math.hypot(wx - x, wy - y) for wx, wy, _, _ in walkers.tolist()), default=math.inf)
        return _BESIDE_PEOPLE + _PER_METRE_FROM_PEOPLE * max(0.0, nearest - self._swing)

    def _sector_share(self, scene: Scene, wish: Twist, track: Track) -> float:
        fix, silent = scene.fix, 0
        if fix.state == "tracking" and fix.track_id is not None and fix.track_id < len(track):
            silent = turned(
                track.silent.item(fix.track_id), fix.pose.theta - track.poses.item(fix.track_id, 2)
            )
        working = self._surroundings.sonar.working(scene.sweep.time)
        return self._sectors.share(wish, self._surroundings.tally, working, silent)
