"""The commands `demo` and `rig`. Each loads its own work, so that `--help` stays quick."""

from cyclopts import App

rig = App(name="rig", help="Emulated hardware: trials, scenarios, replay and decoding.")
rig.command("placecell.hil.commands.trial:trial")
rig.command("placecell.hil.replay_command:replay")
