"""Which devices the robot has, and how they are mounted."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Offset = Annotated[float, Meta(ge=-2, le=2)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class LaserSettings(Section, frozen=True):
    port: str
    serial_number: str | None = None
    """When given, this mount follows that unit to whichever listed port it turns up on."""
    x: Offset = 0.0
    y: Offset = 0.0
    yaw_degrees: Degrees = 0.0
    upside_down: bool = False
    masked_degrees: tuple[tuple[Degrees, Degrees], ...] = ()
    """Sectors, from the laser's own front, in which it sees the robot."""


class BaseSettings(Section, frozen=True):
    port: str = "/dev/ttyUSB0"
    backend: Literal["arcos", "aria"] = "arcos"
    profile: str | None = None
    """A profile file, for a robot whose subclass has none built in."""
    wheel_scale: Annotated[float, Meta(ge=0.8, le=1.25)] = 1.0
    turn_scale: Annotated[float, Meta(ge=0.8, le=1.25)] = 1.0


class CompassSettings(Section, frozen=True):
    chip: Literal["cmps12", "cmps14", "bno055", "qmc5883l"]
    bus: str = "/dev/i2c-1"
    address: int | None = None


class GamepadSettings(Section, frozen=True):
    port: str


class DeviceSettings(Section, frozen=True):
    lasers: Annotated[tuple[LaserSettings, ...], Meta(max_length=2)] = ()
    """The first one sets the pace of the sweeps: list the front laser first."""
    base: BaseSettings = BaseSettings()
    compass: CompassSettings | None = None
    gamepad: GamepadSettings | None = None
