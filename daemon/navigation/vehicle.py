"""The parts of navigation that depend on which base is connected."""

from placecell.daemon.navigation.guard import Guard
from placecell.daemon.navigation.motion import Motion
from placecell.daemon.navigation.outline import body_of
from placecell.daemon.navigation.steering import Follower
from placecell.daemon.navigation.surroundings import Surroundings
from placecell.daemon.navigation.trail import Trail
from placecell.drivers.types import Chassis


class Vehicle:
    def __init__(self, chassis: Chassis, max_speed: float) -> None:
        self.chassis = chassis
        self.body = body_of(chassis.outline)
        self.top_speed = min(max_speed, chassis.max_speed)
        self.motion = Motion(chassis)
        self.trail = Trail()
        self.surroundings = Surroundings(chassis)
        self.guard = Guard(chassis, self.surroundings, self.motion)
        self.follower = Follower(self.motion.ramps)
