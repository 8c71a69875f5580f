"""The core's parts, put together from the settings and from what was stored."""

from placecell.daemon.atlas import Atlas
from placecell.daemon.chauffeur import POSE_KEY, Chauffeur
from placecell.daemon.events import Stored
from placecell.daemon.interlock import Interlock
from placecell.daemon.jobs.battery import Battery
from placecell.daemon.jobs.dispatcher import Dispatcher
from placecell.daemon.jobs.ledger import Ledger
from placecell.daemon.learning.learner import Learner
from placecell.daemon.mount_watch import MountWatch
from placecell.daemon.outbox import Outbox
from placecell.daemon.rules.school import STEERING_KEY, School
from placecell.daemon.settings import Settings
from placecell.daemon.teaching import Teaching
from placecell.daemon.tuning import LEARNER_KEY, Tuning
from placecell.drivers.devices import Devices
from placecell.drivers.types import Sweep


class Parts:
    def __init__(self, settings: Settings, stored: Stored, out: Outbox) -> None:
        self.settings, self.out = settings, out
        self.devices = Devices(settings)
        self.mount_watch = MountWatch()
        self.interlock = Interlock(out, settings.driving.hand_speed)
        self.atlas = Atlas(out, stored.building)
        self.chauffeur = Chauffeur(out, self.atlas, settings.driving, stored.values.get(POSE_KEY))
        self.battery = Battery(out, settings.battery)
        self.ledger = Ledger(out, stored.jobs, stored.cursor)
        self.dispatcher = Dispatcher(out, settings.jobs, self.ledger, self.battery, self.chauffeur)
        driving = settings.driving
        learner = Learner(
            settings.learning,
            driving.max_speed,
            stored.values.get(LEARNER_KEY),
            driving.method,
            driving.thesis_tolerance,
        )
        self.tuning = Tuning(out, self.atlas, learner)
        self.school = School(out, stored.values.get(STEERING_KEY))
        self.choose_steering()
        self.teaching: Teaching | None = None
        self.recording_until = out.now
        self.sweep: Sweep | None = None
        self.guard_reason: str | None = None
        self.storage_trouble: str | None = None
        self.teaching_warnings: list[str] = []

    def choose_steering(self) -> None:
        driving = self.settings.driving
        if driving.steering == "rules" or driving.method == "thesis":
            self.chauffeur.pilot.on_open_ground = self.school.steering

    def watch_devices(self) -> None:
        self.interlock.watch_devices(self.devices.fault(self.out.now) or self.mount_watch.fault)

    @property
    def parked(self) -> bool:
        """It knows where it is, and nobody wants it to move."""
        wanted = (
            self.dispatcher.goal or self.chauffeur.goal or self.supervised or self.devices.stick(self.out.now)
        )
        return not wanted and self.chauffeur.fix.state == "tracking"

    @property
    def supervised(self) -> bool:
        """A person is in charge, so no job may move the robot."""
        return bool(self.teaching or self.school.practice or self.interlock.hand)

    @property
    def free(self) -> bool:
        """It may drive by itself."""
        interlock = self.interlock
        return interlock.armed and not (interlock.halt or self.supervised or self.chauffeur.doubt)
