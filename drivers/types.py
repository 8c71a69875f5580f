"""Poses, velocities and readings, in metres, radians and seconds.

The robot's frame has its origin at the axle's centre, x ahead and y to the left. Angles grow
anticlockwise. Times are the host's monotonic clock. The base's process and the command line load
this file, so it does not import numpy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float64]"
Ints: TypeAlias = "NDArray[np.int64]"
Bools: TypeAlias = "NDArray[np.bool_]"
Octets: TypeAlias = "NDArray[np.uint8]"
Angle = TypeVar("Angle", float, "NDArray[np.float64]")

_new = tuple.__new__
"""Twice as quick as a named tuple's own constructor, and a cycle makes dozens of poses."""


def wrap(angle: Angle) -> Angle:
    """The same direction, in [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


class Pose(NamedTuple):
    x: float = 0.0
    y: float = 0.0
    theta: float = 0.0

    def compose(self, local: Pose) -> Pose:
        """Where `local`, given in this pose's frame, lies in the frame that this pose is given in."""
        (x, y, theta), (ahead, left, turn) = self, local
        cos, sin = math.cos(theta), math.sin(theta)
        return _new(Pose, (x + cos * ahead - sin * left, y + sin * ahead + cos * left, wrap(theta + turn)))

    def relative_to(self, origin: Pose) -> Pose:
        """This pose as seen from `origin`."""
        x, y, theta = origin
        dx, dy, cos, sin = self.x - x, self.y - y, math.cos(theta), math.sin(theta)
        return _new(Pose, (cos * dx + sin * dy, cos * dy - sin * dx, wrap(self.theta - theta)))

    def inverse(self) -> Pose:
        return Pose().relative_to(self)

    def towards(self, other: Pose, share: float) -> Pose:
        """The pose that lies this share of the way to `other`."""
        (x, y, theta), (to_x, to_y, to_theta) = self, other
        turn = share * wrap(to_theta - theta)
        return _new(Pose, (x + share * (to_x - x), y + share * (to_y - y), wrap(theta + turn)))

    def rolled(self, ahead: float, turn: float) -> Pose:
        """After a short arc of this length and this turn."""
        x, y, theta = self
        heading = theta + turn / 2
        return _new(Pose, (x + ahead * math.cos(heading), y + ahead * math.sin(heading), wrap(theta + turn)))

    def distance_to(self, other: Pose) -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def transform(self, points: Floats) -> Floats:
        """`compose` for an (n, 2) array of points."""
        cos, sin = math.cos(self.theta), math.sin(self.theta)
        moved: Floats = points @ ((cos, sin), (-sin, cos))
        moved += (self.x, self.y)
        return moved


class Twist(NamedTuple):
    speed: float = 0.0
    turn_rate: float = 0.0

    def within(self, caps: Twist) -> Twist:
        (speed, turn_rate), (fastest, sharpest) = self, caps
        if abs(speed) <= fastest and abs(turn_rate) <= sharpest:
            return self
        return Twist(max(-fastest, min(speed, fastest)), max(-sharpest, min(turn_rate, sharpest)))


STILL = Twist()


class Outline(Struct, frozen=True):
    """The body's bounding rectangle about the axle's centre."""

    front: float
    rear: float
    half_width: float


class Chassis(Struct, frozen=True):
    """What the connected base is and what it can do."""

    name: str
    outline: Outline
    sonar: tuple[Pose, ...]
    """Each disc's mount. A `SonarEcho` indexes this."""
    max_speed: float
    """Already lowered, if need be, so that the firmware's watchdog allows under 1 m of blind travel."""
    max_turn_rate: float
    acceleration: float
    deceleration: float
    turn_acceleration: float
    turn_deceleration: float
    watchdog: float
    """Seconds after which the firmware stops a base that hears nothing."""


class SonarEcho(NamedTuple):
    disc: int
    range: float
    """Infinite when there was no echo."""


class BaseReading(Struct, frozen=True):
    time: float
    odometry: Pose
    """Unwrapped. It never jumps, even when the base is reset."""
    twist: Twist
    battery_volts: float = 0.0
    charging: bool = False
    motors_on: bool = False
    stop_button: bool = False
    stalled: bool = False
    front_bumper: bool = False
    rear_bumper: bool = False
    sonar: tuple[SonarEcho, ...] = ()
    """Only the discs that fired since the last reading."""


class Stick(Struct, frozen=True):
    """The gamepad while its hold-to-drive button is down. Both axes are in [-1, 1]."""

    forward: float
    left: float


class Beam(IntEnum):
    HIT = 0
    NO_ECHO = 1
    """Open space, or a black, glossy or glancing surface: never proof of room."""
    UNKNOWN = 2
    """The laser reported trouble: something may be there."""


@dataclass(frozen=True, slots=True)
class Sweep:
    """The lasers' latest scans, de-skewed into the robot's frame at `time`.

    Beams are in scan order, laser after laser, without the masked ones. Arrays are C-contiguous.
    """

    time: float
    odometry: Pose
    origins: Floats
    """(n, 2): where each beam left its laser."""
    bearings: Floats
    kinds: Octets
    """A `Beam` for each beam."""
    points: Floats
    """(hits, 2): where the `HIT` beams ended, in the same order."""
    reach: float
    """The lasers' longest range."""
    heading: float | None = None
    """The compass's hint: the robot's yaw from magnetic north."""
