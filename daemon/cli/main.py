"""The `placecell` command: its exit status, and a sentence in place of a traceback."""

import os
import sys
from collections.abc import Sequence

from placecell.drivers.errors import PlacecellError

STOPPED = "Stopped. `placecell resume` lets it go on."
KEY_VARIABLE = "PLACECELL_KEY"


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 on success, 1 when the job fails, 2 for wrong usage."""
    try:
        status = _run(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # As in `placecell watch | head`. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except (PlacecellError, UnicodeEncodeError, OSError) as error:
        return _complain(error)
    return status


def _run(words: Sequence[str]) -> int:
    match words:
        case ["stop"]:
            return _stop(None)
        case ["stop", "--config", config]:
            return _stop(config)
    from placecell.daemon.cli.menu import dispatch

    return dispatch(words)


def _stop(config: str | None) -> int:
    """Loading the argument parser would take as long again, while the robot drives on."""
    from placecell.daemon.client import Client

    with Client(config, key=os.environ.get(KEY_VARIABLE)) as client:
        client.stop()
    print(STOPPED)
    return 0


def _complain(error: Exception) -> int:
    from placecell.daemon.cli.output import UsageError, printable

    text = str(error)
    if isinstance(error, UnicodeEncodeError):
        text = f"{error.object!a:.100} is not valid text in {error.encoding}. Check the terminal's locale."
    elif isinstance(error, OSError):
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    print("placecell:", "\n".join(map(printable, text.split("\n"))), file=sys.stderr)
    return 2 if isinstance(error, UsageError) else 1
