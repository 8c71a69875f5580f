"""`placecell bench room`: the thesis's delivery experiment, through the daemon and the rig."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from placecell.daemon.cli.output import Json, print_json, progress
from placecell.daemon.navigation.hops import SQUARE
from placecell.daemon.settings import DrivingSettings
from placecell.drivers.types import Pose
from placecell.hil.bench.arms import Arm, Measures, Site, chosen, over_seeds, print_arms
from placecell.hil.bench.charts import Curves, draw_learning
from placecell.hil.bench.options import Count, Names, Seed
from placecell.hil.trial import Conditions
from placecell.hil.world.plans import thesis_room
from placecell.hil.world.tour import Stop
from placecell.maps.building import Building
from placecell.maps.thesis import Tolerance

EMPTY = Conditions(people=0, furnished=False, moved_furniture=0.0, mishaps=False)
STOPS = (
    Stop("west", Pose(1.2, 1.2, 0.0)),
    Stop("east", Pose(6.2, 1.2, 0.0)),
    Stop(None, Pose(6.2, 1.95, 0.0)),
    Stop(None, Pose(1.2, 1.95, 0.0)),
    Stop("north", Pose(2.4, 2.7, 0.0)),
    Stop(None, Pose(6.2, 2.7, 0.0)),
    Stop(None, Pose(4.2, 1.2, 0.0)),
    Stop(None, Pose(3.2, 2.7, 0.0)),
)
"""Three squares, and a teaching drive that goes up and down the room and then across it."""


def _by_ranges(tolerance: Tolerance = 0.6) -> DrivingSettings:
    return DrivingSettings(method="thesis", thesis_tolerance=tolerance)


ARMS = {
    "sd": Arm(driving=_by_ranges("sd")),
    "60cm": Arm(driving=_by_ranges(0.6)),
    "45cm": Arm(driving=_by_ranges(0.45)),
    "30cm": Arm(driving=_by_ranges(0.3)),
    "learned": Arm("shared", driving=_by_ranges()),
    "thesis": Arm("thesis", driving=_by_ranges()),
    "blame": Arm("blame", driving=_by_ranges()),
    "random": Arm("random", driving=_by_ranges()),
    "full": Arm(),
}
PUBLISHED = {"seconds": -19.56, "hops": -23.63, "places": -35.14}


def room(
    *,
    seeds: Count = 10,
    first_seed: Seed = 100,
    deliveries: Count = 100,
    scored: Count = 30,
    arms: Names = None,
    plot: Path | None = None,
    json: Json = False,
) -> None:
    """The thesis's room experiment, through the daemon and the rig.

    Parameters
    ----------
    seeds
        How many teaching drives and worlds.
    first_seed
        The first of them.
    deliveries
        How many each learner gets.
    scored
        How many of the last ones count. A fixed map drives only these.
    arms
        Some of sd, 60cm, 45cm, 30cm, learned, thesis, blame, random and full. Default: all.
    plot
        A picture to write, of the learning curves and of the first seed's map before and after.
    """
    scored, wanted = min(scored, deliveries), chosen(ARMS, arms)
    sites = [Site(thesis_room(), seed, EMPTY, STOPS) for seed in range(first_seed, first_seed + seeds)]
    runs: dict[str, list[Measures]] = defaultdict(list)
    curves: Curves = defaultdict(list)
    maps: dict[str, Building] = {}
    for site, name in progress([(site, name) for site in sites for name in wanted], "Delivering"):
        rows, building = _deliver(site, wanted[name], deliveries if wanted[name].policy else scored)
        means = {measure: fmean(row[measure] for row in rows[-scored:]) for measure in rows[0]}
        runs[name].append(means | {"places": rows[-1]["places"]})
        curves[name].append(rows)
        if name in ("30cm", "learned"):
            maps.setdefault(name, building)
    results = {name: over_seeds(each) for name, each in runs.items()}
    changes = {
        name: over_seeds(
            {f"{measure}_%": 100 * (run[measure] / max(base[measure], 1e-9) - 1) for measure in PUBLISHED}
            for run, base in zip(each, runs["30cm"], strict=True)
        )
        for name, each in runs.items()
        if "30cm" in runs and name != "30cm"
    }
    if json:
        size = {"seeds": seeds, "deliveries": deliveries, "scored": scored}
        print_json({**size, "arms": results, "against_30cm": changes, "published_change": PUBLISHED})
    else:
        print_arms(results)
        if changes:
            print("\nChange from the 30 cm map (the thesis: seconds -19.6%, hops -23.6%, places -35.1%)")
            print_arms(changes)
        print(f"\nThe last {scored} of {deliveries} deliveries; 95% intervals over {seeds} seeds.")
    if plot:
        draw_learning(plot, {name: curves[name] for name in wanted}, ("success_%", "seconds", "places"), maps)


def _deliver(site: Site, arm: Arm, count: int) -> tuple[list[Measures], Building]:
    """The squares in turn. A job that fails is tried once more by the daemon, and both drives count."""
    trial, rows = site.trial(arm), []
    names, robot = list(trial.stations), trial.rig.robot
    learner = robot.parts.tuning.learner
    for number in range(1, count + 1):
        delivery = trial.deliver(names[number % len(names)])
        x, y, _ = trial.world.body.pose.relative_to(delivery.goal)
        building = learner.as_driven(robot.building)
        record = learner.delivery(delivery.job or 0)
        rows.append(
            {
                "success_%": 100.0 * (max(abs(x), abs(y)) <= SQUARE / 2),
                "seconds": delivery.seconds,
                "hops": record.hops if record else 0,
                "places": len(building.places),
                "contacts": len(delivery.contacts),
            }
        )
    return rows, building
