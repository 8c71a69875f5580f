"""The native back end: `ArcosLink` on a real port."""

import contextlib
import time
from collections.abc import Iterable

from placecell.drivers.base import arcos
from placecell.drivers.base.cable import Cable
from placecell.drivers.base.channel import Channel
from placecell.drivers.base.handshake import COMMAND_GAP, PORT
from placecell.drivers.base.lease import Lease
from placecell.drivers.base.link import ArcosLink
from placecell.drivers.ports import LeaseExpired, Opened, PortAction, Received, Sent, Write
from placecell.drivers.settings import BaseSettings


def drive(settings: BaseSettings, lease: Lease, daemon: Channel) -> None:
    """Returns when the daemon has gone and the robot stands. Raises OSError when the port has gone."""
    link = ArcosLink(settings, lease)

    def perform(actions: Iterable[PortAction | LeaseExpired]) -> None:
        for action in actions:
            if isinstance(action, LeaseExpired):
                daemon.emit(action)
                continue
            cable.perform(action)
            if isinstance(action, Write):
                daemon.emit(Sent(time.monotonic(), PORT, action.data), urgent=False)

    def serve() -> None:
        grants = daemon.wait(link.next_due - time.monotonic(), cable.handle)
        for grant in grants:
            perform(link.grant(time.monotonic(), grant))
        if data := cable.read():
            actions = link.received(now := time.monotonic(), data)
            daemon.emit(Received(now, PORT, data), urgent=not link.in_mid_packet)
            perform(actions)
        elif not grants:
            perform(link.tick(time.monotonic()))

    with contextlib.closing(Cable(settings.port)) as cable:
        daemon.emit(Opened(time.monotonic(), PORT))
        perform(link.opened(time.monotonic()))
        while daemon.is_open:
            serve()
        lease.brake(serve, lambda: link.moving)
        time.sleep(COMMAND_GAP)
        cable.perform(Write(PORT, arcos.command(arcos.Command.CLOSE, 1)))
