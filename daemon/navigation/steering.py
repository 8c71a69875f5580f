"""Steering laws: from the way ahead to a velocity."""

import math
from typing import NamedTuple, Protocol

from placecell.daemon.navigation.motion import CYCLE
from placecell.daemon.navigation.motion_kernels import Ramps
from placecell.drivers.types import Pose, Twist


class Course(NamedTuple):
    """The way ahead, from where the robot will be when the command takes effect."""

    aim: Pose
    """About a metre on, in the robot's frame."""
    best: Twist
    """The velocity along the planned curve, as fast as room, attention and braking allow."""
    twist: Twist
    """The robot's own velocity."""


class Steering(Protocol):
    def steer(self, course: Course) -> Twist: ...


class Follower:
    """Runs the planned curve, and changes speed and turn rate in step so as to stay on it."""

    def __init__(self, ramps: Ramps) -> None:
        self._ramps = ramps

    def steer(self, course: Course) -> Twist:
        (speed, turn_rate), present = course.best, course.twist
        share = min(
            _reachable(speed, present.speed, 1.5 * self._ramps[0]),
            _reachable(turn_rate, present.turn_rate, 3 * self._ramps[2]),
        )
        soonest = abs(present.speed) - self._ramps[1] * CYCLE
        if speed * present.speed > 0 and abs(speed) * share < soonest:
            return Twist(speed * share, turn_rate * min(soonest / abs(speed), 1.5))
        return Twist(speed * share, turn_rate * share)


def _reachable(wanted: float, present: float, acceleration: float) -> float:
    """The share of `wanted` that one cycle's acceleration reaches."""
    along = max(0.0, present * math.copysign(1, wanted))
    return min(1.0, (along + acceleration * CYCLE) / max(abs(wanted), 1e-9))
