"""The control loop: it brings events to the core, one at a time, and carries out what the core asks."""

import asyncio
import secrets
import signal
import sys
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import structlog

from placecell.daemon import events
from placecell.daemon.events import Asked, CoreEvent, Effect, StorageChanged, Tick
from placecell.daemon.protocol import Command, Error, ErrorCode, HistoryQuery, JobMessage, Refusal, Reply
from placecell.daemon.robot import Robot
from placecell.daemon.settings import Settings
from placecell.daemon.shell.hardware import Hardware
from placecell.daemon.shell.history import History
from placecell.daemon.shell.hook import Hook
from placecell.daemon.shell.narrator import Narrator
from placecell.daemon.shell.network.gateway import Gateway
from placecell.daemon.shell.notify import Notifier
from placecell.daemon.shell.recorder import Recorder
from placecell.daemon.shell.storage import Storage
from placecell.daemon.shell.switchboard import Switchboard
from placecell.daemon.shell.threads import Worker
from placecell.daemon.shell.writer import Writer
from placecell.drivers.errors import PlacecellError
from placecell.drivers.ports import Grant, SetBaud, Write

GIL_SLICE = 0.0005
"""How long another thread may keep the control loop waiting, each time the loop wants the interpreter."""

log = structlog.get_logger()


def serve(settings: Settings) -> None:
    """Run the daemon until SIGTERM or SIGINT."""

    async def main() -> None:
        await Daemon(settings, storage).run()

    sys.setswitchinterval(GIL_SLICE)
    with closing(Storage(settings.data)) as storage:
        asyncio.run(main())


class Daemon:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        stored = storage.load()
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self._robot = Robot(settings, stored, secrets.token_hex(8), time.monotonic(), time.time())
        self._notifier = Notifier()
        self._narrator = Narrator(self._notifier)
        self._writer = Writer(storage, lambda trouble: self.step(StorageChanged(time.monotonic(), trouble)))
        self._switchboard = Switchboard(storage.receipts(), self._writer, self._ask)
        self._history, self._reading = History(Path(settings.data)), ThreadPoolExecutor(1, "history")
        self._recording = ThreadPoolExecutor(1, "recorder")
        self._recorder = (
            Recorder(self._robot, stored, self._recording) if settings.recording.enabled else None
        )
        self._worker = Worker(self.step, self._crash)
        self._hook = Hook(settings.hook)
        self._gateway = Gateway(settings, self.execute, lambda: self._robot.building)
        self._hardware = Hardware(settings, self.step, self._tick)

    async def run(self) -> None:
        for request in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(request, self._end)
        # Undone in reverse: the wheels first, then the last saves, then the clients that wait for them.
        async with AsyncExitStack() as running:
            running.callback(self._close_threads)
            await self._gateway.start()
            running.push_async_callback(self._gateway.close)
            running.push_async_callback(self._finish_saving, self._watched(self._writer.run()))
            for service in (self._hook.run(), self._hardware.run()):
                running.push_async_callback(_cancel, self._watched(service))
            self._notifier.send("READY=1")
            log.info("ready", data=self._settings.data, places=len(self._robot.building.places))
            try:
                await self._ended
            finally:
                self._notifier.send("STOPPING=1")
        log.info("stopped")

    def step(self, event: CoreEvent) -> None:
        if self._ended.done():
            return
        try:
            effects = self._robot.step(event)
            for effect in effects:
                if isinstance(effect, Grant):
                    self._hardware.grant(effect)
            for effect in effects:
                self._carry_out(effect)
            self._narrator.tell(event, effects)
            if self._recorder:
                self._recorder.record(event, effects)
        except Exception as error:
            self._crash(event, error)

    async def execute(self, command: Command) -> Reply:
        out = self._robot.parts.out
        try:
            if self._ended.done():
                raise Refusal(ErrorCode.BUSY, "The daemon is shutting down.")
            if not isinstance(command, HistoryQuery):
                return await self._switchboard.execute(command)
            reply = await self._loop.run_in_executor(self._reading, self._history.answer, command)
        except Refusal as refusal:
            reply = Reply(id=command.id, ok=False, error=refusal.error)
        except (OSError, PlacecellError) as error:
            reply = Reply(id=command.id, ok=False, error=Error(ErrorCode.STORAGE, str(error)))
        reply.boot, reply.uptime = out.boot, out.uptime
        return reply

    def _carry_out(self, effect: Effect) -> None:
        match effect:
            case events.Publish(message) if isinstance(message, JobMessage):
                self._writer.then(partial(self._gateway.publish, message))
            case events.Publish(message):
                self._gateway.publish(message)
            case Write() | SetBaud():
                self._hardware.act(effect)
            case events.Answer(reply):
                self._switchboard.answer(reply)
            case events.SaveJob() | events.SaveValue() | events.SaveMap():
                self._writer.save(effect)
            case events.StartWork():
                self._worker.start(effect)
            case events.Alert():
                self._writer.then(partial(self._hook.tell, effect))

    def _ask(self, command: Command) -> None:
        self.step(Asked(time.monotonic(), command))

    def _tick(self) -> None:
        self.step(Tick(now := time.monotonic(), time.time()))
        if not self._ended.done():
            self._notifier.feed_watchdog(now)
            self._hardware.rest(self._robot.resting)

    def _watched(self, service: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """If a part dies, the daemon ends and systemd starts a whole one."""
        task = asyncio.create_task(service)
        task.add_done_callback(lambda _: None if task.cancelled() else self._end(task.exception()))
        return task

    def _crash(self, event: CoreEvent, error: Exception) -> None:
        if self._recorder and not self._ended.done():
            self._recorder.crashed(event, error)
        self._end(error)

    def _end(self, error: BaseException | None = None) -> None:
        if not self._ended.done():
            if error:
                self._ended.set_exception(error)
            else:
                self._ended.set_result(None)

    async def _finish_saving(self, writing: asyncio.Task[None]) -> None:
        self._writer.finish()
        await writing

    def _close_threads(self) -> None:
        self._worker.close()
        if self._recorder:
            self._recorder.close()
        self._recording.shutdown()
        self._reading.shutdown()
        self._history.close()


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
