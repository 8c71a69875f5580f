"""Runs a `placecell` command that ends when its parent's pipe closes, so that none is ever left behind."""

import os
import signal
import sys
import threading

from placecell.daemon.cli.main import main


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.exit(main())
