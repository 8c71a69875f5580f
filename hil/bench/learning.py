"""`placecell bench learning`: what learning from deliveries gains, beside its controls."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import msgspec
from cyclopts import App

from placecell.daemon.cli.output import Json, print_json, progress
from placecell.drivers.errors import PlacecellError
from placecell.hil.bench.arms import Arm, Measures, Site, chosen, over_seeds, print_arms
from placecell.hil.bench.charts import Curves, draw_learning
from placecell.hil.bench.data import data_folder
from placecell.hil.bench.options import Count, Names, Seed
from placecell.hil.bench.spills import Stretch
from placecell.hil.bench.training import explore, fit_table
from placecell.hil.trial import STANDARD, Trial
from placecell.hil.world.plans import load_floor
from placecell.maps.building import Building

learning = App(name="learning", help="What learning gains on real floors, beside its controls.")

ARMS = {
    "frozen": Arm(),
    "uniform-2": Arm(attention=2.0),
    "uniform-3": Arm(attention=3.0),
    "learned": Arm("shared"),
    "blame": Arm("blame"),
    "random": Arm("random"),
}
SPILL_ARMS = {
    **{name: ARMS[name] for name in ("frozen", "learned", "blame", "random")},
    "gentle": Arm(None, 0.25),
}
WARM_UP = 6


@learning.default
def floors(
    *floors: str,
    data: Path | None = None,
    seeds: Count = 10,
    first_seed: Seed = 100,
    deliveries: Count = 200,
    scored: Count = 40,
    arms: Names = None,
    plot: Path | None = None,
    json: Json = False,
) -> None:
    """Deliveries among people, with the same orders for every arm.

    Parameters
    ----------
    floors
        Map-server YAML files, `office` or `generated:SEED`. Default: `floors/` in the data folder.
    data
        The data folder. Default: $PLACECELL_DATA.
    seeds
        How many runs in all. They take the floors in turn.
    first_seed
        The first of them.
    deliveries
        How many each learner gets.
    scored
        How many of the last ones count for time and reward. A fixed map drives only these.
    arms
        Some of frozen, uniform-2, uniform-3, learned, blame and random. Default: all.
    plot
        A picture to write, of the learning curves and of the first seed's map before and after.
    """
    scored, wanted = min(scored, deliveries), chosen(ARMS, arms)
    names = floors or sorted(map(str, (data_folder(data) / "floors").glob("*.yaml")))
    if not names:
        raise PlacecellError(f"There are no floors in {data_folder(data) / 'floors'}.")
    runs: dict[str, list[Measures]] = defaultdict(list)
    curves: Curves = defaultdict(list)
    maps: dict[str, Building] = {}
    for run in progress(range(seeds), "Delivering"):
        site = Site(load_floor(names[run % len(names)]), first_seed + run, STANDARD)
        for name, arm in wanted.items():
            trial = site.trial(arm)
            start, *orders = site.orders(trial, deliveries)[0 if arm.policy else -scored - 1 :]
            if start != next(iter(trial.stations)):
                trial.deliver(start)
            rows = [_measure(trial, *leg) for leg in zip([start, *orders], orders, strict=False)]
            runs[name].append(_summary(rows, scored))
            curves[name].append(rows)
            if name in ("frozen", "learned"):
                maps.setdefault(name, trial.rig.robot.building)
    _report(runs, {"seeds": seeds, "deliveries": deliveries, "scored": scored}, json)
    if plot:
        draw_learning(plot, curves, ("reward", "spare_seconds", "places"), maps)


@learning.command
def spills(
    floor: str = "office",
    *,
    seeds: Count = 10,
    first_seed: Seed = 100,
    passes: Count = 40,
    arms: Names = None,
    json: Json = False,
) -> None:
    """For a while loads spill on one stretch unless it is taken gently, and recipients rate whole jobs.

    Parameters
    ----------
    floor
        A map-server YAML file, `office` or `generated:SEED`.
    seeds
        How many runs.
    first_seed
        The first of them.
    passes
        Deliveries through the stretch during the need, and at most after it. The last quarter is scored.
    arms
        Some of frozen, gentle (ψ = 0.25 everywhere), learned, blame and random. Default: all.
    """
    wanted, runs = chosen(SPILL_ARMS, arms), defaultdict(list)
    for seed in progress(range(first_seed, first_seed + seeds), "Delivering"):
        site = Site(load_floor(floor), seed, STANDARD, stops=4)
        for name, arm in wanted.items():
            runs[name].append(_spill(site.trial(arm), passes, learns=arm.policy is not None))
    _report(runs, {"seeds": seeds, "passes": passes}, json)


@learning.command
def train(output: Path, *, seed: Seed = 0, floors: Count = 4, deliveries: Count = 30) -> None:
    """Train a starting Q-table on generated floors. The package's own is daemon/learning/starting_table.json.

    Parameters
    ----------
    output
        The JSON file to write.
    seed
        Picks the floors and everything that happens on them.
    floors
        How many.
    deliveries
        On each floor.
    """
    if not output.parent.is_dir():
        raise PlacecellError(f"The folder {output.parent} does not exist.")
    lessons = [
        each for floor in progress(range(floors), "Exploring") for each in explore(seed, floor, deliveries)
    ]
    table = fit_table(lessons)
    output.write_bytes(
        msgspec.json.format(msgspec.json.encode(table), indent=0).replace(b"], ", b"],\n") + b"\n"
    )
    print(f"Wrote {len(table.values)} states, from {len(lessons)} lessons, to {output}.")


def _measure(trial: Trial, start: str, station: str) -> Measures:
    parts, delivery = trial.rig.robot.parts, trial.deliver(station)
    cap, record = parts.settings.driving.max_speed, parts.tuning.learner.delivery(delivery.job or 0)
    ideal = (parts.chauffeur.distance(start, station) or 0.0) / cap
    return {
        "arrived_%": 100.0 * delivery.arrived,
        "contacts": len(delivery.contacts),
        "reward": record.outcome(cap).reward if record else 0.0,
        "spare_seconds": delivery.seconds - ideal,
        "hindered_seconds": record.hindered if record else 0.0,
        "places": len(parts.atlas.building.places),
    }


def _summary(rows: list[Measures], scored: int) -> Measures:
    """Success and safety count from the first delivery: learning may not cost either."""
    summary = {measure: fmean(row[measure] for row in rows[-scored:]) for measure in rows[0]}
    return summary | {
        "arrived_%": fmean(row["arrived_%"] for row in rows),
        "contacts": sum(row["contacts"] for row in rows),
        "places": rows[-1]["places"],
    }


def _spill(trial: Trial, passes: int, learns: bool) -> Measures:
    list(trial.run(WARM_UP))
    stretch, scored = Stretch(trial), max(1, passes // 4)

    def through(count: int, fragile: bool) -> Iterable[tuple[bool, float]]:
        for delivery in trial.run(20 * count):
            if (passing := stretch.rate(delivery, fragile)).through:
                yield passing.spilled, delivery.seconds
                if not (count := count - 1):
                    return

    spilled, seconds = zip(*through(passes if learns else scored, fragile=True), strict=True)
    there, elsewhere = stretch.attention()
    coarse_after = 0
    for _ in through(passes, fragile=False) if learns else ():
        if stretch.attention()[0] >= 1:
            break
        coarse_after += 1
    return {
        "spilled_%": 100 * fmean(spilled[-scored:]),
        "seconds": fmean(seconds[-scored:]),
        "passes_to_first_gentle": [*spilled, False].index(False) + 1,
        "ψ_there": there,
        "ψ_elsewhere": elsewhere,
        "passes_to_coarsen": coarse_after,
    }


def _report(runs: dict[str, list[Measures]], size: dict[str, int], json: bool) -> None:
    results = {name: over_seeds(each) for name, each in runs.items()}
    gaps = {
        name: over_seeds(
            {measure: learned[measure] - run[measure] for measure in run}
            for run, learned in zip(each, runs["learned"], strict=True)
        )
        for name, each in runs.items()
        if "learned" in runs and name != "learned"
    }
    if json:
        print_json({**size, "arms": results, "learned_minus": gaps, "runs": runs})
        return
    print_arms(results)
    if gaps:
        print("\nLearned, less each control on the same seed")
        print_arms(gaps)
    print(f"\n{', '.join(f'{name}: {count}' for name, count in size.items())}; 95% intervals over the seeds.")
