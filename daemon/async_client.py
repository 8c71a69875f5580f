"""`Client` and `Mirror` for asyncio. They run the plain ones on threads."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from placecell.daemon import protocol as p
from placecell.daemon.client import TIMEOUT, Client, File

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _awaited(
    method: Callable[Concatenate[Client, Arguments], Result],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    async def call(self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        # A thread for each call: in a shared pool, a stop could wait behind slow commands.
        thread = ThreadPoolExecutor(1)
        result = thread.submit(method, self._client, *args, **kwargs)
        thread.shutdown(wait=False)
        return await asyncio.wrap_future(result)

    call.__doc__ = method.__doc__
    return call


class AsyncMirror:
    """`async with client.watch() as mirror`, then `async for message in mirror`. See `Mirror`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._thread = ThreadPoolExecutor(1)  # A ZeroMQ socket bears one thread at a time.
        self._next: asyncio.Future[p.Message | None] | None = None

    @property
    def state(self) -> p.SnapshotReply:
        return self._mirror.state

    async def job(self, job_id: int) -> p.Job:
        return await asyncio.wrap_future(self._thread.submit(self._mirror.job, job_id))

    async def __aenter__(self) -> Self:
        self._mirror = await asyncio.wrap_future(self._thread.submit(self._client.watch))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._thread.submit(self._mirror.close)
        self._thread.shutdown(wait=False)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> p.Message:
        while True:
            # Kept and shielded, so that a caller's timeout loses no message.
            self._next = self._next or asyncio.wrap_future(self._thread.submit(self._mirror.receive, 0.2))
            message, self._next = await asyncio.shield(self._next), None
            if message:
                return message


class AsyncClient:
    """`Client`, with each method to be awaited."""

    def __init__(
        self, config: File = None, *, key: File = None, host: str | None = None, timeout: float = TIMEOUT
    ) -> None:
        self._client = Client(config, key=key, host=host, timeout=timeout)

    def close(self) -> None:
        self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def watch(self) -> AsyncMirror:
        return AsyncMirror(self._client)

    async def wait(self, job: int, timeout: float | None = None) -> p.Job:
        """As `Client.wait`, but it can be cancelled."""
        async with asyncio.timeout(timeout), self.watch() as mirror:
            while not (latest := await mirror.job(job)).state.ended:
                await anext(mirror)
        return latest

    ask = _awaited(Client.ask)
    status = _awaited(Client.status)
    snapshot = _awaited(Client.snapshot)
    walls = _awaited(Client.walls)
    stop = _awaited(Client.stop)
    resume = _awaited(Client.resume)
    drive = _awaited(Client.drive)
    teach_start = _awaited(Client.teach_start)
    teach_finish = _awaited(Client.teach_finish)
    stations = _awaited(Client.stations)
    station_add = _awaited(Client.station_add)
    station_rename = _awaited(Client.station_rename)
    station_remove = _awaited(Client.station_remove)
    zones = _awaited(Client.zones)
    zone_add = _awaited(Client.zone_add)
    zone_remove = _awaited(Client.zone_remove)
    here = _awaited(Client.here)
    send = _awaited(Client.send)
    loaded = _awaited(Client.loaded)
    received = _awaited(Client.received)
    pause = _awaited(Client.pause)
    retry = _awaited(Client.retry)
    cancel = _awaited(Client.cancel)
    feedback = _awaited(Client.feedback)
    jobs = _awaited(Client.jobs)
    job_events = _awaited(Client.job_events)
    explain = _awaited(Client.explain)
    learning = _awaited(Client.learning)
    learning_freeze = _awaited(Client.learning_freeze)
    learning_resume = _awaited(Client.learning_resume)
    learning_steering = _awaited(Client.learning_steering)
    map_history = _awaited(Client.map_history)
    map_rollback = _awaited(Client.map_rollback)
    record = _awaited(Client.record)
