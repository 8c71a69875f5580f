"""One cycle's knowledge, as the drive and the guard read it."""

from dataclasses import dataclass

from placecell.daemon.navigation.motion_kernels import State
from placecell.drivers.types import BaseReading, Floats, Pose, Sweep, Twist
from placecell.maps.fix import Fix


@dataclass(frozen=True, slots=True)
class Scene:
    """Positions are in the odometry frame, which never jumps."""

    now: float
    sweep: Sweep
    base: BaseReading
    fix: Fix
    map_origin: Pose
    """The map's frame, by the latest fix."""
    state: State
    """The robot's, once a command given now takes effect."""
    obstacles: Floats
    """Those that stand still, and the fences."""
    fences: Floats

    @property
    def pose(self) -> Pose:
        return Pose(*self.state[:3])

    @property
    def twist(self) -> Twist:
        return Twist(*self.state[3:])
