"""Who may connect from beyond loopback.

`keys/robot.json` in the data folder holds the robot's own CURVE pair, which the local command line also
uses. Each issued key is one more file there, with nothing secret in it: revoking is deleting that file.
"""

import hashlib
import ipaddress
import os
import secrets
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
import zmq
from msgspec import Meta, Struct

from placecell.daemon.protocol import Right
from placecell.daemon.settings import NetworkSettings
from placecell.drivers.errors import PlacecellError
from placecell.drivers.files import sync

FORMAT = 1
RightName = Literal["watch", "send", "operate"]
CurveKey = Annotated[str, Meta(pattern=r"^[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}$")]


class KeyFile(Struct, frozen=True, kw_only=True):
    format: int = FORMAT


class Pair(KeyFile, frozen=True):
    public: CurveKey
    secret: CurveKey


class Credentials(Pair, frozen=True):
    """What a key's holder keeps: all that it takes to connect."""

    server: CurveKey
    token: str = ""
    host: str = "127.0.0.1"
    telemetry_port: int = NetworkSettings().telemetry_port
    command_port: int = NetworkSettings().command_port


class Key(KeyFile, frozen=True):
    """What the robot keeps of an issued key."""

    name: str
    right: RightName
    created: float = 0.0
    public: str = ""
    token_digest: str = ""

    def allows(self, right: Right) -> bool:
        return Right[self.right.upper()] >= right


OWNER = Key("owner", "operate")
"""Whoever is on loopback while no keys are asked for, or can read the robot's own pair."""

Stored = TypeVar("Stored", bound=KeyFile)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def needs_keys(network: NetworkSettings) -> bool:
    return network.require_keys or not is_loopback(network.address)


def authority(host: str, port: int) -> str:
    """A host and a port, as an address spells them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_key_file(path: Path, kind: type[Stored]) -> Stored:
    try:
        text = path.read_text("utf-8-sig")
        if msgspec.json.decode(text, type=KeyFile).format > FORMAT:
            raise PlacecellError(f"The key {path} was made by a newer placecell. Upgrade this one.")
        return msgspec.json.decode(text, type=kind)
    except OSError as error:
        raise PlacecellError(f"Cannot read the key {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise PlacecellError(f"{path} is not a key file of this kind: {error}.") from error


def _new_pair() -> Pair:
    public, secret = zmq.curve_keypair()
    return Pair(public.decode(), secret.decode())


class KeyFolder:
    def __init__(self, data: str | Path) -> None:
        self.path = Path(data) / "keys"
        self._robot = self.path / "robot.json"

    def robot_pair(self) -> Pair:
        """It is made on first use."""
        if not self._robot.exists():
            with suppress(FileExistsError):
                self._create(self._robot, _new_pair())
        return read_key_file(self._robot, Pair)

    def owner_credentials(self) -> Credentials:
        pair = read_key_file(self._robot, Pair)
        return Credentials(pair.public, pair.secret, server=pair.public)

    def files(self) -> set[Path]:
        return set(self.path.glob("*.key"))

    def issued(self) -> dict[Path, Key]:
        keys = {path: read_key_file(path, Key) for path in self.files()}
        return dict(sorted(keys.items(), key=lambda entry: entry[1].created))

    def issue(self, name: str, right: RightName, host: str, network: NetworkSettings) -> Credentials:
        name = name.strip()
        if not 0 < len(name) <= 80:
            raise PlacecellError("A key's name needs 1 to 80 characters.")
        if self.named(name):
            raise PlacecellError(f"There is already a key named {name}. Revoke it, or pick another name.")
        server, pair, token = self.robot_pair().public, _new_pair(), secrets.token_urlsafe(24)
        key = Key(name, right, time.time(), pair.public, token_digest(token))
        self._create(self.path / f"{secrets.token_hex(8)}.key", key)
        return Credentials(
            pair.public, pair.secret, server, token, host, network.telemetry_port, network.command_port
        )

    def revoke(self, name: str) -> None:
        paths = self.named(name.strip())
        if not paths:
            raise PlacecellError(f"There is no key named {name}. See `placecell keys list`.")
        for path in paths:
            path.unlink()
        sync(self.path)

    def named(self, name: str) -> list[Path]:
        return [path for path, key in self.issued().items() if key.name.casefold() == name.casefold()]

    def _create(self, path: Path, content: KeyFile) -> None:
        """Whole or not at all. It is for those who may write the data folder, even when root makes it."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        data = self.path.parent.stat()
        shared = bool(data.st_mode & stat.S_IWGRP)

        def hand_over(target: Path, mode: int) -> None:
            target.chmod(mode if shared else mode & 0o700)
            with suppress(PermissionError):
                os.chown(target, data.st_uid if os.geteuid() == 0 else -1, data.st_gid)

        with suppress(FileExistsError):
            self.path.mkdir(mode=0o700)
            hand_over(self.path, 0o770)
        with tempfile.NamedTemporaryFile(dir=self.path, buffering=0) as draft:
            draft.write(msgspec.json.encode(content))
            os.fsync(draft.fileno())
            hand_over(Path(draft.name), 0o640)
            path.hardlink_to(draft.name)
        sync(self.path)
