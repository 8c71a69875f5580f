"""Replays a recording through the real drivers and core, and judges the result.

The loop is open: the devices say what they said then, whatever the core now tells them.
"""

import math
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import Struct

from placecell.daemon.events import Fault
from placecell.daemon.protocol import Job, JobMessage, JobState, PoseMessage
from placecell.daemon.shell.playback import Playback
from placecell.daemon.shell.transcript import Output, Step, crash_fault
from placecell.drivers.logs.recording import Opening, Recording
from placecell.drivers.ports import Grant
from placecell.drivers.types import STILL

Kind = TypeVar("Kind")

PORTABLE_TOLERANCE = 0.15
"""Metres between a recorded pose and one replayed from a fresh start, which tracked a different way there."""


class Divergence(NamedTuple):
    seconds: float
    recorded: Output | None
    replayed: Output | None

    def __str__(self) -> str:
        then, now = self.recorded, self.replayed
        if not (isinstance(then, Struct) and type(then) is type(now)):
            return f"At {self.seconds:.2f} s the recording has {_brief(then)}, and the replay {_brief(now)}."
        pairs = ((name, getattr(then, name), getattr(now, name)) for name in then.__struct_fields__)
        changes = "; ".join(f"{name} was {old!r} and is {new!r}" for name, old, new in pairs if old != new)
        return f"At {self.seconds:.2f} s a {type(then).__name__} differs: {changes}."


def _brief(output: Output | None) -> str:
    return "nothing more" if output is None else textwrap.shorten(repr(output), 160)


@dataclass
class Replay:
    """Times are seconds after the recording's start."""

    opening: Opening
    exact: bool
    """It began from the very state that was recorded, not from a fresh core given the map, jobs and pose."""
    steps: list[Step] = field(default_factory=list)
    seconds: float = 0.0
    divergence: Divergence | None = None
    crash: Exception | None = None

    def outputs(self, kind: type[Kind]) -> list[tuple[float, Kind]]:
        timed = (
            (step.event.time - self.opening.time, output) for step in self.steps for output in step.outputs
        )
        return [(seconds, output) for seconds, output in timed if isinstance(output, kind)]

    @property
    def poses(self) -> list[PoseMessage]:
        return [pose for _, pose in self.outputs(PoseMessage)]

    @property
    def grants(self) -> list[Grant]:
        return [grant for _, grant in self.outputs(Grant)]

    @property
    def faults(self) -> list[str]:
        return [fault.reason for _, fault in self.outputs(Fault)]

    @property
    def job(self) -> Job | None:
        """The last state of the job that the recording was made for, or else of any job."""
        jobs = [message.job for _, message in self.outputs(JobMessage)]
        return next((job for job in reversed(jobs) if self.opening.job in (None, job.id)), None)

    @property
    def tracking(self) -> float:
        """The share of sweeps at which it knew where it was."""
        poses = self.poses
        return sum(pose.state == "tracking" for pose in poses) / max(1, len(poses))

    def expect(self, expectations: "Expectations") -> None:
        """For a test: raises `AssertionError` with whatever did not hold."""
        if unmet := expectations.unmet(self):
            raise AssertionError(" ".join(unmet)) from self.crash


@dataclass(frozen=True, kw_only=True)
class Expectations:
    job: JobState | None = None
    """The state in which the job ends up."""
    fault: str | None = None
    """Words that some fault's reason contains."""
    no_fault: bool = False
    """No fault is raised."""
    still_after: float | None = None
    """From this many seconds on, the wheels are told to stand still."""
    moving_after: float | None = None
    """At some time after this many seconds, the wheels are told to turn."""
    max_speed: float | None = None
    """The highest speed that may be commanded, in m/s."""
    tracking: float | None = None
    """The least share of sweeps, from 0 to 1, at which it knows where it is."""
    ends_near: tuple[float, float, float] | None = None
    """X, Y and a radius: where in the map it is tracking at the end."""

    def unmet(self, replay: Replay) -> list[str]:
        unmet = [crash_fault(replay.crash).reason] if replay.crash else []
        if self.job and (found := replay.job and replay.job.state) != self.job:
            unmet.append(
                f"The job should end up {self.job}, but {f'it is {found}' if found else 'none changed'}."
            )
        if self.fault and not any(self.fault.casefold() in reason.casefold() for reason in replay.faults):
            unmet.append(f"No fault mentions “{self.fault}”.")
        if self.no_fault and replay.faults:
            unmet.append(f"There should be no fault, but: {replay.faults[0]}")
        if self.tracking is not None and replay.tracking < self.tracking:
            unmet.append(
                f"It should track {self.tracking:.0%} of the time, but it tracked {replay.tracking:.0%}."
            )
        return unmet + self._unmet_by_wheels(replay) + self._unmet_at_end(replay)

    def _unmet_by_wheels(self, replay: Replay) -> list[str]:
        unmet = []
        moves = [(seconds, grant) for seconds, grant in replay.outputs(Grant) if grant.twist != STILL]
        last_move = moves[-1][0] if moves else -math.inf
        if self.still_after is not None and last_move >= self.still_after:
            unmet.append(
                f"It should stand from {self.still_after:g} s, but was told to move at {last_move:.2f} s."
            )
        if self.moving_after is not None and last_move < self.moving_after:
            unmet.append(f"It should move after {self.moving_after:g} s, but it was never told to.")
        fastest = max((abs(grant.twist.speed) for _, grant in moves), default=0.0)
        if self.max_speed is not None and fastest > self.max_speed:
            unmet.append(f"It should keep to {self.max_speed:g} m/s, but was told to go at {fastest:.2f}.")
        return unmet

    def _unmet_at_end(self, replay: Replay) -> list[str]:
        if self.ends_near is None:
            return []
        (x, y, radius), last = self.ends_near, replay.poses[-1:]
        if not last or last[0].state != "tracking":
            return ["It should end up tracking, but it does not know where it is."]
        miss = math.hypot(last[0].x - x, last[0].y - y)
        return [f"It should end within {radius:g} m of ({x:g}, {y:g}), but is {miss:.2f} m away."] * (
            miss > radius
        )


def replay(path: Path | str, portable: bool = False) -> Replay:
    """With `portable`, start as a later release would: from the map, jobs and pose alone."""
    recording = Recording(path)
    result = _play(recording, Playback(recording, portable))
    if result.exact and result.divergence and isinstance(result.crash, AttributeError):
        return replay(path, portable=True)  # The code now keeps state that the frozen core lacks.
    return result


def _play(recording: Recording, playback: Playback) -> Replay:
    result = Replay(recording.opening, playback.exact)
    for recorded in playback.recorded_steps():
        try:
            replayed = playback.step(recorded.event)
        except Exception as error:
            result.crash, replayed = error, Step(recorded.event, [crash_fault(error)])
        result.seconds = max(result.seconds, recorded.event.time - result.opening.time)
        if replayed.outputs:
            result.steps.append(replayed)
        if not result.divergence:
            difference = (
                recorded.difference(replayed) if result.exact else _pose_difference(recorded, replayed)
            )
            if difference:
                result.divergence, playback.in_step = Divergence(result.seconds, *difference), False
        if result.crash:
            break
    return result


def _pose_difference(recorded: Step, replayed: Step) -> tuple[Output, Output] | None:
    def tracked(step: Step) -> list[PoseMessage]:
        return [pose for pose in step.outputs if isinstance(pose, PoseMessage) and pose.state == "tracking"]

    for then, now in zip(tracked(recorded), tracked(replayed), strict=False):
        if math.hypot(then.x - now.x, then.y - now.y) > PORTABLE_TOLERANCE:
            return then, now
    return None
