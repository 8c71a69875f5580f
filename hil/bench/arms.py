"""What the learning benchmarks share: one taught floor, driven again under each learner and control."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from placecell.daemon.cli.output import UsageError, print_table
from placecell.daemon.settings import DrivingSettings, LearningSettings
from placecell.hil.bench.intervals import Estimate, estimate
from placecell.hil.hardware import RIG_SETTINGS
from placecell.hil.trial import Conditions, Lesson, Trial
from placecell.hil.world.floor import Floor
from placecell.hil.world.tour import STATIONS, Stop
from placecell.maps.placing import build_places

Measures = dict[str, float]


class Arm(NamedTuple):
    policy: Literal["shared", "thesis", "blame", "random"] | None = None
    """None freezes the map."""
    attention: float = 1.0
    driving: DrivingSettings = RIG_SETTINGS.driving


@dataclass
class Site:
    floor: Floor
    seed: int
    conditions: Conditions
    stops: int | Sequence[Stop] = STATIONS
    lesson: Lesson | None = None

    def trial(self, arm: Arm) -> Trial:
        """At home and armed. The floor is taught only once."""
        if self.lesson is None:
            self.lesson = Trial(self.floor, self.seed, self.conditions, stations=self.stops).teach().lesson
        learning = LearningSettings(
            enabled=arm.policy is not None, policy=arm.policy or "shared", seed=self.seed
        )
        settings = msgspec.structs.replace(RIG_SETTINGS, learning=learning, driving=arm.driving)
        taught = self.lesson.building
        places = build_places(taught.track, taught.archive, np.full(len(taught.track), arm.attention))
        lesson = self.lesson._replace(building=replace(taught, places=places))
        return Trial(self.floor, self.seed, self.conditions, settings, self.stops).recall(lesson)

    def orders(self, trial: Trial, count: int) -> list[str]:
        """Home, then `count` stations: the same for every arm."""
        random, orders = np.random.default_rng(self.seed), [next(iter(trial.stations))]
        for _ in range(count):
            orders.append(str(random.choice([name for name in trial.stations if name != orders[-1]])))
        return orders


def chosen(arms: Mapping[str, Arm], names: list[str] | None) -> dict[str, Arm]:
    if unknown := set(names or ()) - arms.keys():
        raise UsageError(f"There is no arm {min(unknown)}. There are {', '.join(arms)}.")
    return {name: arm for name, arm in arms.items() if not names or name in names}


def over_seeds(runs: Iterable[Measures]) -> dict[str, Estimate]:
    runs = list(runs)
    return {measure: estimate(run[measure] for run in runs) for measure in runs[0]}


def print_arms(results: Mapping[str, Mapping[str, Estimate]]) -> None:
    measures = list(next(iter(results.values())))
    rows = [[arm, *(f"{result[measure]:.1f}" for measure in measures)] for arm, result in results.items()]
    print_table(["arm", *(measure.replace("_", " ") for measure in measures)], rows)
