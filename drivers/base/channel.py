"""The child's end of its socket to the daemon. Nothing here ever waits for the daemon."""

import contextlib
import select
import socket
from collections import deque

import msgspec

from placecell.drivers.ports import DeviceEvent, Grant

LONGEST_MESSAGE = 8192


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.is_open = True
        self._socket = connection
        self._socket.setblocking(False)
        self._decoder = msgspec.msgpack.Decoder(Grant)
        self._unsent: deque[DeviceEvent] = deque()

    def emit(self, event: DeviceEvent) -> None:
        """A daemon that hangs for long gets only the latest event of each kind, such as `LeaseExpired`."""
        if len(self._unsent) > 1000:
            latest = {type(each): each for each in self._unsent}
            self._unsent = deque(sorted(latest.values(), key=lambda each: each.time))
        self._unsent.append(event)
        with contextlib.suppress(OSError):
            while self._unsent:
                self._socket.send(msgspec.msgpack.encode(self._unsent[0]))
                self._unsent.popleft()

    def hang_up(self) -> None:
        self.is_open = False

    def wait(self, seconds: float, port: int | None = None) -> list[Grant]:
        """Sleep until a grant comes, `port` has bytes or the time is up."""
        watched = [self._socket.fileno()] if self.is_open else []
        select.select(watched if port is None else [*watched, port], [], [], max(seconds, 0.0))
        grants = []
        try:
            while message := self._socket.recv(LONGEST_MESSAGE):
                grants.append(self._decoder.decode(message))
        except BlockingIOError:
            return grants if self.is_open else []
        except ConnectionError:
            pass
        self.hang_up()
        return []
