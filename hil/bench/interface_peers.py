"""The interface benchmark's clients. Each runs in a process of its own, away from the rig's thread."""

import itertools
import time

import zmq

from placecell.daemon.settings import NetworkSettings

SUBSCRIBERS = 50
BAD_PER_SECOND = 1000
BAD_COMMANDS = (
    b"not json",
    b'{"id": "x", "command": "fly"}',
    b'{"id": "x", "command": "send", "station": 5}',
    b'{"id": "x", "command": "drive", "boot": "old", "expires": 1, "speed": 1}',
    b'{"id": "x", "command": "send", "station": "%b"}' % (b"a" * 20_000),
)


def pose_arrivals(network: NetworkSettings, seconds: float) -> list[float]:
    """When each pose came, by the machine's monotonic clock."""
    arrivals, end = [], time.monotonic() + seconds
    with zmq.Context() as context, _connect(context, zmq.SUB, network.telemetry_port) as poses:
        poses.subscribe(b"pose")
        while time.monotonic() < end:
            if poses.poll(100):
                poses.recv_multipart()
                arrivals.append(time.monotonic())
    return arrivals


def crowd(network: NetworkSettings, seconds: float) -> int:
    """Subscribers, of which one never reads, and a flood of bad commands. Returns how many were refused."""
    context, readers = zmq.Context(), zmq.Poller()
    subscribers = [
        _connect(context, zmq.SUB, network.telemetry_port, stalled=not n) for n in range(SUBSCRIBERS)
    ]
    flooder = _connect(context, zmq.DEALER, network.command_port)
    for subscriber in subscribers:
        subscriber.subscribe(b"")
    for reader in (flooder, *subscribers[1:]):
        readers.register(reader, zmq.POLLIN)
    commands, sent, refused, start = itertools.cycle(BAD_COMMANDS), 0, 0, time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        while sent < elapsed * BAD_PER_SECOND:
            flooder.send(next(commands))
            sent += 1
        for reader, _ in readers.poll(1):
            frames = reader.recv_multipart()
            refused += reader is flooder and b'"ok":false' in frames[0]
    context.destroy()
    return refused


def _connect(
    context: zmq.Context[zmq.Socket[bytes]], kind: int, port: int, stalled: bool = False
) -> zmq.Socket[bytes]:
    socket = context.socket(kind)
    socket.linger = 0
    if stalled:  # With little room on this side, the backlog is the daemon's.
        socket.rcvhwm, socket.rcvbuf = 1, 1024
    socket.connect(f"tcp://127.0.0.1:{port}")
    return socket
