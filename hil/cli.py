"""The commands `demo` and `rig`. Each loads its own work, so that `--help` stays quick."""

import sys

from cyclopts import App

from placecell.hil.commands.demo import demo

__all__ = ["demo", "rig"]

rig = App(name="rig", help="Emulated devices, trials, replays and scenarios.")
for path, summary in {
    "commands.trial:trial": "Teach a floor, then deliver, on a virtual clock.",
    "commands.serve:serve": "Emulate the robot's devices on ptys, for `placecell run`.",
    "replay_command:replay": "Put a recording through the drivers and the daemon again.",
    "commands.scenario:scenario": "Make a closed-loop test from a recording.",
    "commands.scenario:run": "Run a scenario, and check its expectations.",
    "commands.decode:decode": "Print a capture of a device's bytes as JSON lines.",
}.items():
    name = path.partition(":")[2]
    # The list's one line would replace the command's own help, examples and all.
    rig.command(f"placecell.hil.{path}", name=name, help=None if name in sys.argv else summary)
