"""`placecell run`."""

import gc
import importlib
import os
import sys

from placecell.daemon.cli.output import Config
from placecell.daemon.settings_file import load_settings


def run(*, config: Config = None) -> None:
    """Run the daemon. This is what systemd starts.

    The robot starts stopped: `placecell resume` arms it. SIGTERM or Ctrl-C stops the wheels and ends it.

    For example:

        placecell run --config robot.toml
    """
    settings = load_settings(config)
    # Our matrices are tiny, and OpenBLAS's idle threads spin. This must be said before numpy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    usual = gc.get_threshold()
    gc.set_threshold(100_000)  # The imports make much that lives for ever, and little garbage.
    _import_structlog_alone()
    from placecell.daemon.shell.daemon import serve
    from placecell.daemon.shell.journal import logging_to_stderr

    gc.collect(1)
    gc.freeze()  # A full collection would otherwise walk all of numba, in the middle of some tick.
    gc.set_threshold(*usual)
    with logging_to_stderr():
        serve(settings)


def _import_structlog_alone() -> None:
    """It would load `rich`, if it could find it, for tracebacks that we do not use: 5 MB and 50 ms."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]
