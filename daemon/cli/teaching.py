"""`teach`, `station`, `zone` and `here`."""

import math
import re
import time
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from placecell.daemon import names
from placecell.daemon.cli.output import Json, UsageError, print_json, print_table, warn
from placecell.daemon.cli.remote import LOCAL, Remote
from placecell.daemon.cli.wording import confirm, words
from placecell.daemon.protocol import Point, ZoneKind
from placecell.drivers.errors import PlacecellError

CONFIRMATION_SECONDS = 8.0
NEARBY = 1.5
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
ZONE_KINDS: dict[str, ZoneKind] = {"keep-out": "keep_out", "slow": "slow", "open": "open"}

teach = App(
    name="teach",
    help="""Teach the robot a building by driving it round.

For example:

    placecell teach start
    placecell drive
    placecell station add kitchen
    placecell teach finish
""",
)
station = App(
    name="station",
    help="""Name, list, rename and remove the stops. Names match whatever their letter case.

For example:

    placecell station add dock --home
    placecell station list
""",
)
zone = App(
    name="zone",
    help="""Mark polygons on the map. The page lets you draw them.

For example:

    placecell zone add stairs 4,1 6,2.5
    placecell zone list
""",
)


@teach.command
def start(*, replace: bool = False, json: Json = False, remote: Remote = LOCAL) -> None:
    """Start a map, or extend it from where the robot is.

    For example:

        placecell teach start
        placecell teach start --replace

    Parameters
    ----------
    replace
        Forget the old map of the ground that you now drive over, as after building work.
    """
    with remote.client() as client:
        client.teach_start(replace)
    confirm("Teaching. Drive it round, name each stop with `station add`, then `teach finish`.", json)


@teach.command
def finish(*, json: Json = False, remote: Remote = LOCAL) -> None:
    """Close the loops, save the map, and report its weak stretches.

    For example:

        placecell teach finish
    """
    with remote.client() as client:
        taught = client.teach_finish()
    summary = {"samples": taught.samples, "places": taught.places, "warnings": taught.warnings}
    confirm(f"The map is saved: {taught.places} places from {taught.samples} scans.", json, summary)
    for warning in () if json else taught.warnings:
        warn(f"Warning: {warning}")


@station.command(name="add")
def add_station(name: str, /, *, home: bool = False, json: Json = False, remote: Remote = LOCAL) -> None:
    """Name the spot at which the robot stands, facing the way that it faces.

    For example:

        placecell station add "Room 12"
        placecell station add dock --home

    Parameters
    ----------
    name
        Any text of up to 80 characters.
    home
        This is where it waits between jobs, and is charged.
    """
    with remote.client() as client:
        client.station_add(name, home)
    confirm(f"Added the station {name}.", json)


@station.command(name="list")
def list_stations(*, json: Json = False, remote: Remote = LOCAL) -> None:
    """List the stations.

    For example:

        placecell station list --json
    """
    with remote.client() as client:
        stations = client.stations()
    if json:
        print_json(stations)
    elif not stations:
        print("There are no stations yet. Drive to a stop and say `placecell station add NAME`.")
    else:
        print_table(
            ["name", "x", "y", "heading", ""],
            (
                [it.name, f"{it.x:z.2f}", f"{it.y:z.2f}", f"{math.degrees(it.theta):z.0f}°", "home" * it.home]
                for it in stations
            ),
        )


@station.command
def rename(name: str, new_name: str, /, *, json: Json = False, remote: Remote = LOCAL) -> None:
    """Give a station another name.

    For example:

        placecell station rename kitchen "Tea room"
    """
    with remote.client() as client:
        client.station_rename(name, new_name)
    confirm(f"{name} is now {new_name}.", json)


@station.command(name="remove")
def remove_station(name: str, /, *, json: Json = False, remote: Remote = LOCAL) -> None:
    """Forget a station that no open job uses.

    For example:

        placecell station remove kitchen
    """
    with remote.client() as client:
        client.station_remove(name)
    confirm(f"Removed the station {name}.", json)


def _polygon(typed: tuple[str, ...]) -> list[Point]:
    corners = []
    for corner in typed:
        if not (found := re.fullmatch(rf"\s*({NUMBER})\s*,\s*({NUMBER})\s*", corner)):
            raise UsageError(f"`{corner}` is no corner. Write each as x,y, such as 4,-1.5.")
        corners.append((float(found[1]), float(found[2])))
    if len(corners) < 2:
        raise UsageError("Give two opposite corners of a rectangle, or all of a polygon's.")
    if len(corners) == 2:
        (left, bottom), (right, top) = corners
        return [(left, bottom), (right, bottom), (right, top), (left, top)]
    return corners


@zone.command(name="add")
def add_zone(
    name: str,
    /,
    *corners: Annotated[str, Parameter(allow_leading_hyphen=True)],
    kind: Literal["keep-out", "slow", "open"] = "keep-out",
    speed: Annotated[float | None, Parameter(validator=validators.Number(gte=0.05, lte=1.2))] = None,
    json: Json = False,
    remote: Remote = LOCAL,
) -> None:
    """Mark a zone.

    For example:

        placecell zone add stairs 4,1 6,2.5
        placecell zone add lobby 0,0 5,0 5,4 2,6 --kind slow --speed 0.3

    Parameters
    ----------
    name
        Any text of up to 80 characters.
    corners
        Each as x,y in the map's metres: two opposite corners of a rectangle, or all of a polygon's.
    kind
        The robot never enters a keep-out zone, slows in a slow one, and may pass obstacles on open ground.
    speed
        A slow zone's limit, in metres a second. Default: 0.25.
    """
    if speed is not None and kind != "slow":
        raise UsageError("--speed goes with --kind slow.")
    with remote.client() as client:
        client.zone_add(name, _polygon(corners), ZONE_KINDS[kind], speed or 0.25)
    confirm(f"Added the {kind} zone {name}.", json)


@zone.command(name="list")
def list_zones(*, json: Json = False, remote: Remote = LOCAL) -> None:
    """List the zones.

    For example:

        placecell zone list --json
    """
    with remote.client() as client:
        zones = client.zones()
    if json:
        print_json(zones)
    elif not zones:
        print("There are no zones.")
    else:
        print_table(
            ["name", "kind", "corners"],
            (
                [
                    it.name,
                    f"slow, {it.speed:g} m/s" if it.kind == "slow" else words(it.kind),
                    " ".join(f"{x:.2f},{y:.2f}" for x, y in it.corners),
                ]
                for it in zones
            ),
        )


@zone.command(name="remove")
def remove_zone(name: str, /, *, json: Json = False, remote: Remote = LOCAL) -> None:
    """Forget a zone.

    For example:

        placecell zone remove stairs
    """
    with remote.client() as client:
        client.zone_remove(name)
    confirm(f"Removed the zone {name}.", json)


def here(station: str, /, *, json: Json = False, remote: Remote = LOCAL) -> None:
    """Tell a lost robot which station it stands at. It believes you only if its scans agree.

    For example:

        placecell here dock

    Parameters
    ----------
    station
        The robot must stand on it, facing as it did when the station was named.
    """
    with remote.client() as client:
        client.here(station)
        claimed = names.find(client.stations(), station, "station")
        deadline = time.monotonic() + CONFIRMATION_SECONDS
        while time.monotonic() < deadline:
            time.sleep(0.5)
            pose = client.status().pose
            if (
                pose
                and pose.state == "tracking"
                and math.dist((pose.x, pose.y), (claimed.x, claimed.y)) < NEARBY
            ):
                return confirm(f"Its scans agree that it is at {claimed.name}.", json, pose)
    advice = "Park it on the station, facing as it was taught."
    if pose and pose.state == "tracking":
        advice = "They place it elsewhere: see `placecell status`."
    raise PlacecellError(f"What the lasers see does not confirm {claimed.name}. {advice}")
