"""`placecell recording`: the flight recorder's files."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from placecell.daemon.cli.output import Config, Json, print_json, print_table
from placecell.daemon.settings_file import load_settings
from placecell.daemon.shell.shelf import Shelf, Shelved
from placecell.drivers.errors import PlacecellError
from placecell.drivers.logs.recording import Recording, duration, read_opening

KEPT_SHARE = 0.8

app = App(name="recording", help="List, keep and clip flight recordings.")


@app.command(name="list")
def list_recordings(*, job: int | None = None, config: Config = None, json: Json = False) -> None:
    """List the recordings, oldest first.

    Parameters
    ----------
    job
        Only this job's.
    """
    rows = []
    for recording in _shelf(config).recordings():
        with suppress(FileNotFoundError):  # The daemon has just made room.
            if job in (None, recording.job):
                rows.append(_described(recording))
    if json:
        print_json(rows)
    elif rows:
        columns = ("number", "started", "kind", "job", "seconds", "megabytes", "kept", "fault")
        print_table(columns, ([row[column] for column in columns] for row in rows))
        print(f"They are in {_shelf(config).folder}.")
    else:
        print("There are no recordings.")


@app.command
def keep(recording: str, *, undo: bool = False, config: Config = None) -> None:
    """Never delete a recording to make room.

    Parameters
    ----------
    recording
        Its number in the list, or its file.
    undo
        Let it be deleted again.
    """
    settings = load_settings(config)
    shelf = Shelf(Path(settings.data))
    chosen = shelf.find(recording)
    kept = sum(other.path.stat().st_size for other in shelf.recordings() if other.kept or other == chosen)
    if not undo and kept > KEPT_SHARE * settings.recording.max_megabytes * 1e6:
        raise PlacecellError(
            "Kept recordings would leave no room for new ones. Copy this one elsewhere, release others with "
            "--undo, or raise `recording.max_megabytes`."
        )
    shelf.keep(chosen.path, not undo)
    print(f"{chosen.path} {'may be deleted to make room' if undo else 'is kept'}.")


@app.command
def clip(
    recording: str,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    start: Annotated[float, Parameter(name="--from")] = 0.0,
    until: Annotated[float, Parameter(show_default=False)] = math.inf,
    config: Config = None,
) -> None:
    """Cut a stretch out of a recording. The clip replays alone.

    For example:

        placecell recording clip 12 --from 40 --until 55 -o door.mcap

    Parameters
    ----------
    recording
        Its number in the list, or its file.
    output
        The file to write.
    start
        Seconds after the recording's start.
    until
        Seconds after the recording's start. Default: its end.
    """
    if not 0 <= start < until:
        raise PlacecellError("--from must be 0 or more, and before --until.")
    source = Path(recording) if Path(recording).is_file() else _shelf(config).find(recording).path
    if output.exists() and output.samefile(source):
        raise PlacecellError(f"{output} is the recording itself. Give the clip another name.")
    from placecell.daemon.shell import playback

    seconds = playback.clip(Recording(source), output, start, until)
    print(f"Wrote {seconds:.1f} s to {output}.")


def _shelf(config: Path | None) -> Shelf:
    return Shelf(Path(load_settings(config, only=["data"]).data))


def _described(recording: Shelved) -> dict[str, object]:
    opening = read_opening(recording.path)
    return {
        "number": recording.number,
        "file": recording.path,
        "started": opening and time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(opening.wall_time)),
        "kind": opening and opening.kind,
        "job": recording.job,
        "seconds": duration(recording.path),
        "megabytes": round(recording.path.stat().st_size / 1e6, 1),
        "kept": recording.kept,
        "fault": recording.fault,
    }
