"""`placecell rig decode`."""

from pathlib import Path
from typing import Literal

from placecell.daemon.cli.output import Json, print_json


def decode(protocol: Literal["scip", "arcos"], file: Path, /, *, json: Json = True) -> None:
    """Print a capture of a device's bytes as one JSON line for each reply or packet.

    For example:

        placecell rig decode scip laser.bin

    Parameters
    ----------
    protocol
        SCIP for a laser, ARCOS for the base.
    file
        The raw bytes.
    """
    from placecell.drivers.decode import decode_file

    for record in decode_file(protocol, file):
        print_json(record)
