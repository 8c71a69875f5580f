"""`placecell bench footprint`: what the real daemon costs the machine that it runs on."""

import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

from placecell.daemon.cli.output import Json, report
from placecell.daemon.client import Client
from placecell.daemon.settings_file import write_settings
from placecell.hil import stand
from placecell.hil.commands.options import FloorName, Seed
from placecell.hil.trial import Trial
from placecell.hil.world.plans import load_floor

SETTLING = 8.0


def footprint(
    *,
    floor: FloorName = "office",
    seed: Seed = 0,
    seconds: float = 60.0,
    cold: bool = False,
    json: Json = False,
) -> None:
    """Run the daemon on ptys with two lasers, recording on and one subscriber: parked, then delivering.

    Parameters
    ----------
    seconds
        How long to measure each of the two for.
    cold
        Start with no compiled kernels.
    """
    trial = Trial(load_floor(floor), seed).teach()
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        stand.leave_at_home(folder / "data", trial.lesson.building)
        settings = replace(trial.rig.settings, data=str(folder / "data"), network=stand.free_ports())
        write_settings(
            config := folder / "robot.toml",
            held.enter_context(stand.Stand(trial.rig.hardware)).wired(settings),
        )
        if cold:
            held.enter_context(patch.dict(os.environ, CACHE_DIRECTORY=str(folder / "cache")))
        daemon, ready = _start(held, config)
        processes = [Path(f"/proc/{daemon.pid}")]
        time.sleep(SETTLING)
        processes += [
            Path("/proc", child)
            for child in (processes[0] / f"task/{daemon.pid}/children").read_text().split()
        ]
        client = held.enter_context(Client(config, timeout=30))
        _subscribe(held, client)
        parked = _share_of_core(processes, seconds, lambda: None)
        driving = _share_of_core(processes, seconds, lambda: _keep_busy(client, trial))
        # The child's libraries are pages that the daemon has too.
        memory = sum(map(_kilobytes, processes, ("VmHWM", "RssAnon")))
    figures = {
        "samples": len(trial.lesson.building.track),
        "seconds_to_ready": round(ready, 2),
        "parked_percent": round(100 * parked, 2),
        "driving_percent": round(100 * driving, 2),
        "peak_megabytes": round(memory * 1024 / 1e6),
    }
    report(figures, json)


def _start(held: ExitStack, config: Path) -> tuple[subprocess.Popen[bytes], float]:
    """The daemon, and the seconds after which it told systemd that it was ready."""
    systemd = held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(address := str(config.with_name("notify")))
    systemd.settimeout(stand.START_UP)
    log = held.enter_context(config.with_name("log").open("wb"))
    with ThreadPoolExecutor(1) as listener, patch.dict(os.environ, NOTIFY_SOCKET=address):
        ready, started = listener.submit(lambda: (systemd.recv(64), time.monotonic())), time.monotonic()
        return held.enter_context(stand.running_daemon(config, log)), ready.result()[1] - started


def _subscribe(held: ExitStack, client: Client) -> None:
    enough = threading.Event()
    held.enter_context(ThreadPoolExecutor(1)).submit(lambda: any(enough.is_set() for _ in client.watch()))
    held.callback(enough.set)


def _keep_busy(client: Client, trial: Trial) -> None:
    if not client.status().health.armed:
        client.resume()
    jobs = client.jobs()
    if sum(not job.state.ended for job in jobs) < 2:
        client.send(trial.next_station(jobs[0].station if jobs else None))


def _share_of_core(processes: list[Path], seconds: float, each_second: Callable[[], None]) -> float:
    def used() -> float:
        threads = (thread for process in processes for thread in process.glob("task/*/schedstat"))
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    before, start = used(), time.monotonic()
    while time.monotonic() - start < seconds:
        each_second()
        time.sleep(1)
    return (used() - before) / (time.monotonic() - start)


def _kilobytes(process: Path, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", (process / "status").read_text())[0])
