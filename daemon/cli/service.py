"""`placecell service`, `doctor`, `backup`, `restore` and `report`. Each loads only what it needs."""

import sys
import time
import zipfile
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from placecell.daemon.cli.output import Config, Json, print_json, printable, warn
from placecell.daemon.commissioning import service
from placecell.daemon.settings_file import SYSTEM_FILE, find_settings, load_settings
from placecell.daemon.shell.shelf import Shelf
from placecell.drivers.errors import PlacecellError
from placecell.drivers.files import replacing

DryRun = Annotated[bool, Parameter(help="Print the steps and the files, and change nothing.")]

app = App(name="service", help="Install or remove the systemd service.")


@app.command
def install(*, config: Config = None, dry_run: DryRun = False) -> None:
    """Install the unit, its user and the udev rules, and start the daemon now and at every boot.

    For example:

        sudo /opt/placecell/bin/placecell service install --config /etc/placecell/placecell.toml
    """
    _take(service.installation(config), dry_run)
    if not dry_run:
        print("placecell is running. Log in again to join its group, then try `placecell status`.")


@app.command
def uninstall(*, dry_run: DryRun = False) -> None:
    """Stop and remove the service. The settings, the map and the jobs stay."""
    _take(service.removal(), dry_run)


def _take(steps: list[service.WriteFile | service.Run], dry_run: bool) -> None:
    if not dry_run:
        service.check_can_manage_services()
    for step in steps:
        print(step, flush=True)
        if not dry_run:
            step.take()
        elif isinstance(step, service.WriteFile):
            print("".join(f"    {line}".rstrip() + "\n" for line in step.text.splitlines()))


def doctor(*, wheels_up: bool = False, config: Config = None, json: Json = False) -> int:
    """Check the machine and the devices, and name each fix. It ends with status 1 if anything fails.

    Parameters
    ----------
    wheels_up
        Also turn the wheels, to prove that they stop when the daemon hangs or is killed. First stop the
        service and put the robot on blocks.
    """
    from placecell.daemon.commissioning.doctor import examine

    if wheels_up:
        warn("The wheels will turn with no guard. Are they off the ground? Type yes.")
        if sys.stdin.readline().strip().lower() != "yes":
            raise PlacecellError("Nothing was done. Put the robot on blocks, then run this again.")
    findings = examine(config, wheels_up)
    if json:
        print_json(findings)
    for finding in [] if json else findings:
        print(f"{finding.verdict:<4}  {finding.subject}: {printable(finding.text)}")
        if finding.fix:
            print(f"      Fix: {printable(finding.fix)}")
    return int(any(finding.verdict == "FAIL" for finding in findings))


def backup(file: Path | None = None, *, config: Config = None) -> None:
    """Save the map, jobs, learning, keys and settings in one file. The daemon may keep running.

    Parameters
    ----------
    file
        The zip file to write. Default: placecell-backup-DATE-TIME.zip.
    """
    from placecell.daemon.commissioning.backup import back_up

    file = _zip_file(file, "backup")
    back_up(Path(load_settings(config, only=["data"]).data), find_settings(config), file)
    print(f"Wrote {file}. It holds the robot's keys, so keep it private.")


def restore(file: Path, *, config: Config = None) -> None:
    """Bring a backup back. Stop the daemon first. What it replaces is moved aside, not deleted.

    The settings are restored only where there are none, as on a new card.

    Parameters
    ----------
    file
        What `placecell backup` wrote.
    """
    from placecell.daemon.commissioning import backup as backups

    settings_file, saved = find_settings(config) or SYSTEM_FILE, backups.saved_settings(file)
    if saved and not settings_file.exists():
        settings_file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(settings_file) as draft:
            draft.write_bytes(saved)
        print(f"Wrote the settings to {settings_file}.")
    elif saved and saved != settings_file.read_bytes():
        print(f"Kept {settings_file}. The backup's settings differ: they are {backups.SETTINGS} in the zip.")
    data = Path(load_settings(config, only=["data"]).data)
    stored, aside = backups.restore(file, data)
    open_jobs = sum(not job.state.ended for job in stored.jobs)
    print(f"Restored {len(stored.building.stations)} stations and {open_jobs} open jobs to {data}.")
    if aside:
        print(f"What was there before is in {aside}.")


def report(file: Path | None = None, *, job: int | None = None, config: Config = None) -> None:
    """Make one file for a bug report: a recording, the map, the settings and the log, without keys.

    Parameters
    ----------
    file
        The zip file to write. Default: placecell-report-DATE-TIME.zip.
    job
        Include this job's recordings. Default: the latest recording of a failure.
    """
    from placecell.daemon.commissioning.bug_report import telling_recordings, write_report

    settings, file = load_settings(config), _zip_file(file, "report")
    names = write_report(settings, telling_recordings(Shelf(Path(settings.data)), job), file)
    print(f"Wrote {file}: {', '.join(names)}.")
    print("It shows your building's plan and the jobs' labels, so think before you post it in public.")


def _zip_file(given: Path | None, kind: str) -> Path:
    if given is None or given.is_dir():
        return (given or Path()) / time.strftime(f"placecell-{kind}-%Y%m%d-%H%M%S.zip")
    if given.exists() and given.stat().st_size and not zipfile.is_zipfile(given):
        raise PlacecellError(f"{given} exists and is not a zip file. Give the {kind} another name.")
    return given
