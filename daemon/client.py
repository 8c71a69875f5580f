"""Every command of the daemon, from Python. `async_client` offers the same to asyncio."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from placecell.daemon import protocol as p
from placecell.daemon.connection import Connection, NoAnswer, Refused
from placecell.daemon.mirror import Mirror

__all__ = ["Client", "Mirror", "NoAnswer", "Refused"]

File = str | Path | None

TIMEOUT = 5.0
SLOW_TIMEOUT = 300.0
"""For commands that wait for work on the map."""
RESUME_LIFE = 2.0
DRIVE_LIFE = 0.3


class Client:
    """Finds the daemon through the settings file, or through a `key` file from `placecell keys add`.

    A refusal raises `Refused`, and silence `NoAnswer`. It may be shared between threads.
    """

    def __init__(
        self, config: File = None, *, key: File = None, host: str | None = None, timeout: float = TIMEOUT
    ) -> None:
        config, key = (Path(file) if file else None for file in (config, key))
        self._connection = Connection.find(config, key, host, timeout)
        self._last_drive: tuple[float, p.Reply] | None = None

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, command: p.Command, timeout: float | None = None) -> Any:
        """Any command of `protocol`, for its whole reply. Give it an `id` to make your own retries safe."""
        return self._connection.ask(command, command.reply, timeout)

    def status(self) -> p.StatusReply:
        return self._connection.ask(p.Status(), p.StatusReply)

    def snapshot(self) -> p.SnapshotReply:
        return self._connection.ask(p.Snapshot(), p.SnapshotReply)

    def walls(self) -> p.WallsReply:
        return self._connection.ask(p.Walls(), p.WallsReply, SLOW_TIMEOUT)

    def watch(self) -> Mirror:
        """Follow the robot: `for message in client.watch()`."""
        return Mirror(self._connection)

    def stop(self) -> None:
        self.ask(p.Stop())

    def resume(self) -> None:
        now = self.status()
        self.ask(p.Resume(boot=now.boot, expires=now.uptime + RESUME_LIFE))

    def drive(self, speed: float, turn_rate: float = 0.0) -> None:
        """Hold the control for 0.2 s. Call it ten times a second."""
        asked_at, last = self._last_drive or (0.0, None)
        if last is None or time.monotonic() - asked_at > DRIVE_LIFE:
            last = self.status()
            asked_at = time.monotonic()
        self._last_drive = None
        expires = last.uptime + (time.monotonic() - asked_at) + DRIVE_LIFE
        reply = self.ask(p.Drive(float(speed), float(turn_rate), boot=last.boot, expires=expires), 1.0)
        self._last_drive = time.monotonic(), reply

    def teach_start(self, replace: bool = False) -> None:
        self.ask(p.TeachStart(replace))

    def teach_finish(self) -> p.TaughtReply:
        return self._connection.ask(p.TeachFinish(), p.TaughtReply, SLOW_TIMEOUT)

    def stations(self) -> list[p.StationInfo]:
        return self.snapshot().stations

    def station_add(self, name: str, home: bool = False) -> None:
        self.ask(p.StationAdd(name, home), SLOW_TIMEOUT)

    def station_rename(self, name: str, new_name: str) -> None:
        self.ask(p.StationRename(name, new_name))

    def station_remove(self, name: str) -> None:
        self.ask(p.StationRemove(name))

    def zones(self) -> list[p.ZoneInfo]:
        return self.snapshot().zones

    def zone_add(
        self, name: str, corners: Sequence[p.Point], kind: p.ZoneKind = "keep_out", speed: float = 0.25
    ) -> None:
        self.ask(p.ZoneAdd(name, [(float(x), float(y)) for x, y in corners], kind, speed))

    def zone_remove(self, name: str) -> None:
        self.ask(p.ZoneRemove(name))

    def here(self, station: str) -> None:
        self.ask(p.Here(station))

    def send(
        self, station: str, source: str | None = None, *, label: str = "", sender: str = "", id: str = "-"
    ) -> p.Job:
        """Queue a delivery from `source`, or a plain drive. The same `id` never makes a second job."""
        return self._job(p.Send(station, source, label, sender, id=id))

    def loaded(self, job: int | None = None) -> p.Job:
        return self._job(p.Loaded(job))

    def received(self, job: int | None = None) -> p.Job:
        return self._job(p.Received(job))

    def pause(self, job: int | None = None) -> p.Job:
        return self._job(p.Pause(job))

    def retry(self, job: int | None = None) -> p.Job:
        return self._job(p.Retry(job))

    def cancel(self, job: int | None = None) -> p.Job:
        return self._job(p.Cancel(job))

    def feedback(self, job: int, rating: p.Rating) -> p.Job:
        return self._job(p.Feedback(job, rating))

    def jobs(self, limit: int = 20, before: int | None = None) -> list[p.Job]:
        return self._connection.ask(p.Jobs(limit, before), p.JobsReply).jobs

    def job_events(self, after: int = 0, limit: int = 200) -> list[p.JobEvent]:
        return self._connection.ask(p.JobEvents(after, limit), p.EventsReply).events

    def explain(self, job: int) -> p.StoryReply:
        return self._connection.ask(p.Explain(job), p.StoryReply)

    def wait(self, job: int, timeout: float | None = None) -> p.Job:
        """The job once it has ended, however often the daemon restarts. Raises `TimeoutError`."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self.watch() as mirror:
            while not (latest := mirror.job(job)).state.ended:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"Job {job} is still {latest.state} after {timeout} s.")
                mirror.receive(0.1)
        return latest

    def learning(self) -> p.LearningMessage:
        return self.snapshot().learning

    def learning_freeze(self) -> None:
        self.ask(p.LearningFreeze())

    def learning_resume(self) -> None:
        self.ask(p.LearningResume())

    def learning_steering(self, seconds: float = 600.0) -> None:
        self.ask(p.LearningSteering(seconds))

    def map_history(self) -> list[p.MapVersion]:
        return self.learning().versions

    def map_rollback(self, version: int | None = None) -> None:
        self.ask(p.MapRollback(version), SLOW_TIMEOUT)

    def record(self, seconds: float) -> None:
        """Have the flight recorder keep everything for so long. 0 ends that."""
        self.ask(p.Record(seconds))

    def _job(self, command: p.JobCommand) -> p.Job:
        return self._connection.ask(command, p.JobReply).job
