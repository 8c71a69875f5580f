"""What the data folder holds, and the lock that gives it to one process at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from placecell.drivers.errors import PlacecellError

MAP_FILE = "map.placecell"
STATE_FILE = "state.db"
RECORDINGS = "recordings"
KEYS = "keys"
SET_ASIDE = "before-restore-"
OWN_NAMES = (MAP_FILE, STATE_FILE, RECORDINGS, KEYS, SET_ASIDE)
"""Everything of ours begins with one of these."""


class InUse(PlacecellError):
    pass


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the data folder. The kernel lets go of it when the process ends, however that happens."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise PlacecellError(
            f"Cannot use the data folder {folder}: {error.strerror}. "
            "Set `data` to a folder that you can write to."
        ) from error
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(f"Another placecell daemon is using {folder}. Stop it first.") from None
        yield
    finally:
        os.close(handle)
