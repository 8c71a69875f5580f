"""Brings an ARCOS controller from whatever state it is in to an open connection."""

import math
from collections import deque

from placecell.drivers.base import arcos
from placecell.drivers.base.arcos import Command
from placecell.drivers.ports import PortAction, SetBaud, Write

PORT = "base"
COMMAND_GAP = 0.015
"""A command takes 9.4 ms at 9600 baud, and the controller may lose one that follows within 5 ms."""
DRAIN = 0.3
"""Status packets that were on their way pass in the first half of this. The second must be silent."""
REPLY_TIME = 0.5


class Handshake:
    """CLOSE at every rate, then SYNC0, SYNC1, SYNC2, OPEN and CONFIG at one; on silence, try the next."""

    def __init__(self, now: float) -> None:
        self.config: arcos.Config | None = None
        self.next_due = now
        self.baud = arcos.BAUD_RATES[0]
        self._attempts = 0
        self._awaited: int | None = None
        self._status_heard = -math.inf
        self._steps: deque[tuple[PortAction, float]] = deque()

    def hear(self, now: float, payload: bytes) -> None:
        if payload[0] != self._awaited:
            if isinstance(arcos.read(payload), arcos.Status):
                self._status_heard = now
            return
        if payload[0] == arcos.CONFIG_PACKET:
            config = arcos.read(payload)
            self.config = config if isinstance(config, arcos.Config) else None
        elif payload[0] == arcos.SYNC2:
            self._awaited, self.next_due = arcos.CONFIG_PACKET, now
            self._steps = deque([_send(Command.OPEN, 1), *[_send(Command.CONFIG, 1, REPLY_TIME)] * 3])
        else:
            self._awaited, self.next_due = payload[0] + 1, now
            self._steps = deque([_send(payload[0] + 1, None, REPLY_TIME)])

    def tick(self, now: float) -> list[PortAction]:
        if now < self.next_due:
            return []
        # To an open controller SYNC0 is a PULSE, which would bring back the speed that a dead process set.
        about_to_sync = self._awaited == arcos.SYNC0 and len(self._steps) == 1
        if not self._steps or (about_to_sync and now - self._status_heard < DRAIN / 2):
            self._start_attempt()
        action, pause = self._steps.popleft()
        self.next_due = now + pause
        return [action]

    def _start_attempt(self) -> None:
        self.baud = arcos.BAUD_RATES[self._attempts % len(arcos.BAUD_RATES)]
        self._attempts += 1
        self._awaited = arcos.SYNC0
        self._steps.clear()
        for rate in sorted(arcos.BAUD_RATES, key=self.baud.__eq__):
            self._steps += (SetBaud(PORT, rate), 0.0), _send(Command.CLOSE, 1)
        self._steps += _send(Command.CLOSE, 1, DRAIN), _send(arcos.SYNC0, None, REPLY_TIME)


def _send(number: int, argument: int | None, pause: float = COMMAND_GAP) -> tuple[PortAction, float]:
    return Write(PORT, arcos.command(number, argument)), pause
