"""A copy of the daemon's state that mends itself after a late join, a lost message or a restart."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import msgspec

from placecell.daemon import protocol as p
from placecell.daemon.connection import Connection, NoAnswer, Refused

SILENCE = 3.0
"""Three missed heartbeats."""


class Mirror:
    """Iterate over it for the messages; `state` is then always what `snapshot` would have said.

    It starts with the latest message of each topic, and does so again after a restart. Job events come
    once each and in order, those that it had to fetch with `seq` 0.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._pending: deque[p.Message] = deque()
        self._past_boot = ""
        self._behind = False
        self._heard_at = time.monotonic()
        self._socket = connection.subscribe()
        try:
            self.state = self._snapshot()
        except BaseException:
            self.close()
            raise
        self._told = self.state.cursor
        self._pending += _latest(self.state)

    @property
    def connected(self) -> bool:
        return time.monotonic() - self._heard_at < SILENCE

    def job(self, job_id: int) -> p.Job:
        """A job as it stands, however old."""
        known = next((job for job in self.state.jobs if job.id == job_id), None)
        return known or self._connection.ask(p.Explain(job_id), p.StoryReply).job

    def receive(self, timeout: float) -> p.Message | None:
        """The next message, or None if none comes in time."""
        deadline = time.monotonic() + timeout
        while not self._pending:
            if not self._socket.poll(max(0, round(1000 * (deadline - time.monotonic())))):
                return None
            topic, body = self._socket.recv_multipart()
            self._heard_at = time.monotonic()
            if kind := p.TOPICS.get(topic.decode()):
                self._take(msgspec.json.decode(body, type=kind))
        return self._pending.popleft()

    def __iter__(self) -> Iterator[p.Message]:
        while True:
            if message := self.receive(1.0):
                yield message

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(self, message: p.Message) -> None:
        if message.boot == self._past_boot:
            return
        if self._behind or self._missed_something(message):
            self._behind = True
            with suppress(NoAnswer, Refused):  # The next message tries again.
                self._catch_up()
        if self._behind or message.boot != self.state.boot:
            return
        is_new = message.seq > self.state.seq[message.topic]
        if is_new:
            self._apply(message)
        if isinstance(message, p.JobMessage):
            self._tell(message)
        elif is_new:
            self._pending.append(message)

    def _tell(self, event: p.JobMessage) -> None:
        """A job event comes only once it is saved, so the state may be ahead of what has been told."""
        if event.cursor > self._told:
            self._told = event.cursor
            self._pending.append(event)

    def _missed_something(self, message: p.Message) -> bool:
        state = self.state
        if message.boot != state.boot:
            return True
        if isinstance(message, p.JobMessage):
            return message.cursor > self._told + 1
        if isinstance(message, p.HealthMessage):
            # Judged by the heartbeat before, since a job event may be just behind this one.
            due = state.health.latest
            lasting = ("map", "route", "learning", "job")
            return self._told < state.cursor or any(due[topic] > state.seq[topic] for topic in lasting)
        return False

    def _catch_up(self) -> None:
        old, new = self.state, self._snapshot()
        self._told = min(self._told, new.cursor)  # A restored backup counts from further back.
        while self._told < new.cursor and (events := self._events_after(self._told)):
            for event in events:
                self._tell(p.JobMessage(event.cursor, event.text, event.job, boot=new.boot, time=event.time))
        if new.boot != old.boot:
            self._past_boot = old.boot
        self._pending += [it for it in _latest(new) if new.boot != old.boot or it.seq > old.seq[it.topic]]
        self.state, self._behind = new, False

    def _events_after(self, cursor: int) -> list[p.JobEvent]:
        return self._connection.ask(p.JobEvents(after=cursor), p.EventsReply).events

    def _apply(self, message: p.Message) -> None:
        state = self.state
        state.seq[message.topic], state.uptime = message.seq, message.uptime
        if isinstance(message, p.JobMessage):
            jobs = {job.id: job for job in state.jobs}
            was = jobs.get(message.job.id, message.job)
            jobs[message.job.id] = message.job
            state.jobs, state.cursor = [jobs[job_id] for job_id in sorted(jobs)], message.cursor
            # Only the daemon knows which ended jobs its snapshot still holds.
            self._behind = was.state.ended or message.job.state.ended
        elif not isinstance(message, p.ScanMessage):
            setattr(state, message.topic, message)
            state.stations, state.zones = state.map.stations, state.map.zones

    def _snapshot(self) -> p.SnapshotReply:
        return self._connection.ask(p.Snapshot(), p.SnapshotReply)


def _latest(state: p.SnapshotReply) -> list[p.Message]:
    return [
        message for message in (state.map, state.route, state.learning, state.health, state.pose) if message
    ]
