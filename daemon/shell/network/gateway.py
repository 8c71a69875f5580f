"""Everything that the daemon offers to the network, behind three calls."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack

import msgspec

from placecell.daemon.keys import KeyFolder, needs_keys
from placecell.daemon.protocol import Command, Message, Reply, Walls
from placecell.daemon.settings import Settings
from placecell.daemon.shell.network.admission import Admission, Execute
from placecell.daemon.shell.network.keyring import KeyRing
from placecell.daemon.shell.network.walls import WallPictures
from placecell.daemon.shell.network.web import WebServer
from placecell.daemon.shell.network.zeromq import ZeroMQSockets
from placecell.maps.building import Building

KEY_CHECK_PERIOD = 0.5


class Gateway:
    """Call it only from the event loop's thread."""

    def __init__(self, settings: Settings, execute: Execute, building: Callable[[], Building]) -> None:
        self._settings, self._execute = settings, execute
        self._walls = WallPictures(building)
        self._admission = Admission(self._answer)
        self._doors: tuple[ZeroMQSockets | WebServer, ...] = ()
        self._opened = AsyncExitStack()

    async def start(self) -> None:
        network = self._settings.network
        keys = KeyRing(KeyFolder(self._settings.data)) if needs_keys(network) else None
        async with AsyncExitStack() as opened:
            server = WebServer(network, self._admission, keys)
            sockets = ZeroMQSockets(network, self._admission, keys)
            opened.callback(sockets.close)
            opened.push_async_callback(self._admission.close)
            opened.push_async_callback(server.close)
            sockets.start()
            await server.start()
            if keys:
                opened.callback(asyncio.create_task(_enforce_revocations(keys, sockets, server)).cancel)
            self._doors = (sockets, server)
            self._opened = opened.pop_all()

    def publish(self, message: Message) -> None:
        self._admission.heard(message)
        body = msgspec.json.encode(message)
        for door in self._doors:
            door.publish(message.topic, body)

    async def close(self) -> None:
        self._doors = ()
        await self._opened.aclose()

    async def _answer(self, command: Command) -> Reply:
        if isinstance(command, Walls):
            return await self._walls.answer(command)
        return await self._execute(command)


async def _enforce_revocations(keys: KeyRing, sockets: ZeroMQSockets, server: WebServer) -> None:
    enforced = 0
    while True:
        await asyncio.sleep(KEY_CHECK_PERIOD)
        keys.refresh()
        if keys.revocations > enforced:
            enforced = keys.revocations
            server.drop_revoked(keys)
            await sockets.drop_subscribers()
