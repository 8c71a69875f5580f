"""Puts a rig on the daemon's own sockets and page, with its virtual clock paced against the wall's."""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AsyncExitStack, ExitStack, closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from placecell.daemon import events
from placecell.daemon.events import TICK, Asked, CoreEvent, Effect
from placecell.daemon.protocol import Command, ErrorCode, HistoryQuery, JobMessage, Query, Refusal, Reply
from placecell.daemon.shell.history import History
from placecell.daemon.shell.network.gateway import Gateway
from placecell.daemon.shell.storage import Storage
from placecell.daemon.shell.switchboard import Switchboard
from placecell.daemon.shell.writer import Writer
from placecell.hil.runner import OWN_ID, Rig


class Broadcast:
    """While entered, whoever runs the rig is held to `speed` times real time. The sockets have a thread."""

    def __init__(self, rig: Rig, speed: float, busy: str | None = None) -> None:
        self.speed = speed
        self.busy = busy
        """Why only queries are answered, if so."""
        self._rig = rig
        self._commands: SimpleQueue[Command] = SimpleQueue()
        self._due = time.monotonic()
        self._ending = threading.Event()

    def __enter__(self) -> Self:
        rig, started = self._rig, Future[None]()
        with ExitStack() as held:
            storage = held.enter_context(closing(Storage(rig.settings.data)))
            thread = held.enter_context(ThreadPoolExecutor(1, "sockets"))
            held.callback(self._ending.set)
            serving = thread.submit(asyncio.run, self._serve(storage, started))
            for ended in wait([started, serving], return_when=FIRST_COMPLETED).done:
                ended.result()
            rig.listeners.append(self._hear)
            held.callback(rig.listeners.remove, self._hear)
            rig.watchers.append(self._keep_pace)
            held.callback(rig.watchers.remove, self._keep_pace)
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _keep_pace(self) -> None:
        while not self._commands.empty():
            self._rig.step(Asked(self._rig.now, self._commands.get()))
        now = time.monotonic()
        self._due = max(self._due + TICK / self.speed, now)
        time.sleep(self._due - now)

    def _hear(self, event: CoreEvent, effects: Sequence[Effect]) -> None:
        if effects:
            self._loop.call_soon_threadsafe(self._carry_out, effects)

    async def _serve(self, storage: Storage, started: Future[None]) -> None:
        rig, self._loop = self._rig, asyncio.get_running_loop()
        self._writer = Writer(storage, lambda trouble: None)
        self._switchboard = Switchboard([], self._writer, self._commands.put)
        self._gateway = Gateway(rig.settings, self._execute, lambda: rig.robot.building)
        async with AsyncExitStack() as running:
            self._history = running.enter_context(closing(History(Path(rig.settings.data))))
            await self._gateway.start()
            running.push_async_callback(self._gateway.close)
            writing = asyncio.create_task(self._writer.run())
            started.set_result(None)
            await asyncio.to_thread(self._ending.wait)
            self._writer.finish()
            await writing

    async def _execute(self, command: Command) -> Reply:
        out = self._rig.robot.parts.out
        try:
            if self.busy and not isinstance(command, Query):
                raise Refusal(ErrorCode.BUSY, self.busy)
            if not isinstance(command, HistoryQuery):
                return await self._switchboard.execute(command)
            reply = self._history.answer(command)
        except Refusal as refusal:
            reply = Reply(id=command.id, ok=False, error=refusal.error)
        reply.boot, reply.uptime = out.boot, out.uptime
        return reply

    def _carry_out(self, effects: Sequence[Effect]) -> None:
        for effect in effects:
            match effect:
                case events.Publish(message) if isinstance(message, JobMessage):
                    self._writer.then(partial(self._gateway.publish, message))
                case events.Publish(message):
                    self._gateway.publish(message)
                case events.Answer(reply) if not reply.id.startswith(OWN_ID):
                    self._switchboard.answer(reply)
                case events.SaveJob() | events.SaveValue() | events.SaveMap():
                    self._writer.save(effect)
