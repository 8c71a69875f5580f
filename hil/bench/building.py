"""`placecell bench building`: deliveries among people on real floors, judged by the world's truth."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from placecell.daemon.cli.output import Json, print_fields, print_json, print_table, progress
from placecell.drivers.errors import PlacecellError
from placecell.hil.bench.data import data_folder
from placecell.hil.bench.drills import KeepOut, ShutDoor, StepOut, shut_door, step_out
from placecell.hil.trial import Trial
from placecell.hil.truth import Delivery, summarise
from placecell.hil.world.plans import load_floor

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
CLEAR_RUNS = 2
_COLUMNS = (
    "deliveries",
    "arrived",
    "within_5cm_3deg",
    "contacts",
    "mean_speed",
    "clear_speed",
    "real_time_factor",
)


@dataclass(frozen=True)
class Result:
    floor: str
    seed: int
    deliveries: list[Delivery]
    clear_runs: list[Delivery]
    contacts: int
    keep_out_gap: float | None
    door: ShutDoor
    person: StepOut | None
    seconds: float
    cpu_seconds: float
    troubles: list[str]


def building(
    *,
    deliveries: Count = 1000,
    seeds: Count = 5,
    first_seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 1,
    floor: list[str] | None = None,
    data: Path | None = None,
    json: Json = False,
) -> None:
    """Deliver among people on real floors, with furniture moved, a keep-out zone and a shut door.

    Parameters
    ----------
    deliveries
        How many in all. They are shared out among the floors and seeds.
    seeds
        How many trials on each floor.
    first_seed
        The seed of each floor's first trial.
    floor
        As for `rig trial`; may be repeated. By default, every YAML in the data's `floors`.
    data
        The folder of public data, if not PLACECELL_DATA.
    """
    floors = floor or sorted(map(str, (data_folder(data) / "floors").glob("*.yaml")))
    if not floors:
        raise PlacecellError(f"There are no YAML floors in {data_folder(data) / 'floors'}.")
    plans = [load_floor(name) for name in floors]
    trials = [(plan, first_seed + seed) for seed in range(seeds) for plan in plans][:deliveries]
    results, troubles = [], []
    for index, (plan, seed) in enumerate(progress(trials, "Trials")):
        share = len(range(index, deliveries, len(trials)))
        try:
            trial = Trial(plan, seed).teach()
        except PlacecellError as error:
            troubles.append(f"{plan.name}, seed {seed}: its {share} deliveries were not made. {error}")
        else:
            results.append(work_a_day(trial, seed, share))
    if not results:
        raise PlacecellError(troubles[0])

    troubles += [f"{each.floor}, seed {each.seed}: {text}" for each in results for text in each.troubles]
    rows = [{"floor": each.floor, "seed": each.seed, **figures([each])} for each in results]
    if json:
        print_json({**figures(results), "trials": rows, "troubles": troubles})
        return
    headings = ("floor", "seed", *_COLUMNS)
    print_table(
        [name.replace("_", " ") for name in headings], [[row[name] for name in headings] for row in rows]
    )
    print()
    print_fields(figures(results))
    print(*troubles, sep="\n")


def work_a_day(trial: Trial, seed: int, count: int) -> Result:
    """The deliveries; then, with the building emptied, clear runs and the drills."""
    began, cpu_began = trial.rig.now, time.process_time()
    keep_out = KeepOut(trial)
    deliveries = []
    for delivery in trial.run(count):
        deliveries.append(delivery)
        keep_out.draw_once()
    seconds, cpu_seconds = trial.rig.now - began, time.process_time() - cpu_began

    trial.world.mishaps = False
    trial.world.set_people(0)
    person = step_out(trial)
    trial.world.set_people(0)
    clear_runs = list(trial.run(CLEAR_RUNS))
    troubles = trial.troubles()
    door = shut_door(trial)
    return Result(
        floor=trial.world.floor.name,
        seed=seed,
        deliveries=deliveries,
        clear_runs=clear_runs,
        contacts=len(trial.world.body.contacts),
        keep_out_gap=keep_out.least_gap(),
        door=door,
        person=person,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        troubles=troubles,
    )


def figures(results: Sequence[Result]) -> dict[str, float | None]:
    deliveries = [delivery for each in results for delivery in each.deliveries]
    clear_runs = [delivery for each in results for delivery in each.clear_runs]
    gaps = [each.keep_out_gap for each in results if each.keep_out_gap is not None]
    people = [each.person for each in results if each.person]
    doors = [each.door for each in results]
    given_up = [door.gave_up_after for door in doors if door.gave_up_after is not None]
    return {
        **summarise(deliveries),
        "clear_speed": summarise(deliveries + clear_runs)["clear_speed"],
        "contacts": sum(each.contacts for each in results),
        "keep_out_zones": len(gaps),
        "keep_out_entries": sum(gap < 0 for gap in gaps),
        "doors_shut": len(doors),
        "doors_gone_round": sum(door.went_round for door in doors),
        "doors_reported": len(given_up),
        "slowest_report": round(max(given_up), 1) if given_up else None,
        "people_stepped_out": len(people),
        "slowest_speed_at_person": round(min(each.speed for each in people), 2) if people else None,
        "least_gap_to_person": round(min(each.gap for each in people), 3) if people else None,
        "real_time_factor": round(
            sum(each.seconds for each in results) / sum(each.cpu_seconds for each in results), 1
        ),
    }
