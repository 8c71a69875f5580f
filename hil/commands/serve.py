"""`placecell rig serve`."""

import zlib
from collections import deque
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from placecell.daemon.cli.output import warn
from placecell.daemon.settings import NetworkSettings
from placecell.daemon.settings_file import load_settings, write_settings
from placecell.daemon.shell.layout import MAP_FILE
from placecell.drivers.errors import PlacecellError
from placecell.hil import stand
from placecell.hil.commands.options import FloorName, People, Seed, until_interrupted
from placecell.hil.hardware import RIG_SETTINGS
from placecell.hil.incidents import Incident
from placecell.hil.scenarios import read_incident
from placecell.hil.trial import Conditions, Trial
from placecell.hil.world.plans import load_floor

DATA = "rig-data-"


def serve(
    *,
    write_config: Path,
    floor: FloorName = "office",
    seed: Seed = 0,
    people: People = None,
    untaught: bool = False,
    free_ports: bool = False,
    event: list[str] | None = None,
) -> None:
    """Emulate the robot's devices on ptys, in real time, until Ctrl-C. Start `placecell run` beside it.

    For example:

        placecell rig serve --write-config rig.toml
        placecell rig serve --write-config rig.toml --event 'at=60, do="unplug", seconds=5'

    Parameters
    ----------
    write_config
        Where to write the daemon's settings, once the devices are up. Its data is kept beside this file.
    untaught
        Leave the teaching to you.
    free_ports
        Keep the daemon off ports 9872 to 9874.
    event
        A scenario's event, timed from when the devices are up. It may be repeated.
    """
    incidents = deque(map(read_incident, event or ()))
    config, plan = write_config.absolute(), load_floor(floor)
    _retire(config)
    name = f"{DATA}{zlib.crc32(plan.solid.tobytes()):08x}-{seed}{'-untaught' * untaught}"
    data = config.parent / name
    with until_interrupted():
        trial = Trial(plan, seed, Conditions(people=people, mishaps=False))
        building = None
        if not untaught and (data / MAP_FILE).exists():
            trial.world.move_furniture(trial.conditions.moved_furniture)
        elif not untaught:
            warn(f"Teaching {plan.name} on a virtual clock...")
            building = trial.teach().lesson.building
        stand.leave_at_home(data, building)
        network = stand.free_ports() if free_ports else NetworkSettings()
        with stand.Stand(trial.rig.hardware) as serving:
            serving.watchers.append(_Schedule(serving, incidents))
            write_settings(config, serving.wired(replace(RIG_SETTINGS, data=name, network=network)))
            print(f"The devices are up. Now: placecell run --config {write_config}", flush=True)
            print(f"The page will be at http://127.0.0.1:{network.page_port}/", flush=True)
            serving.wait()


def _retire(config: Path) -> None:
    """Remove the last run's settings, whose ports are gone, but never a real robot's."""
    if config.exists() and config.stat().st_size:
        with suppress(PlacecellError):
            if Path(load_settings(config, only=["data"]).data).name.startswith(DATA):
                config.unlink()
                return
        raise PlacecellError(f"{config} was not written by the rig, so it is left alone. Name another file.")


class _Schedule:
    def __init__(self, serving: stand.Stand, incidents: deque[Incident]) -> None:
        self._hardware, self._incidents = serving.hardware, incidents
        self._start, self._previous = serving.clock(), 0.0

    def __call__(self) -> None:
        seconds, speed = self._hardware.now - self._start, self._hardware.world.body.twist.speed
        while self._incidents and self._incidents[0].due(seconds, self._previous, speed):
            self._incidents.popleft().strike(self._hardware)
            self._previous = seconds
