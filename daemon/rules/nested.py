"""`NestedClustering`: experiences in, a tree of goals and rules out. It knows nothing of robots."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from placecell.daemon.rules.induction import GoalsLoop, Induction
from placecell.daemon.rules.tree import Goal
from placecell.drivers.types import Floats

MOST_SENSORS = 64
MOST_VALUES = 100_000_000
"""Experiences times coordinates, of which there are as many as sensors squared."""


class NoSolution(Exception):
    """No rule leads to the goal."""


class NestedClustering:
    """Learns which action, in which situation, brings the sensor `goal_sensor` nearer to `goal_value`.

    A sensor is given by its column or its name. Names come from `sensors` and `actuators`, or from a
    DataFrame's columns. `periods` declares the sensors that wrap, such as angles.
    """

    def __init__(
        self,
        goal_sensor: int | str,
        goal_value: float = 0.0,
        periods: Mapping[int, float] | Mapping[str, float] | None = None,
        sensors: Sequence[str] | None = None,
        actuators: Sequence[str] | None = None,
    ) -> None:
        self.goal_sensor, self.goal_value, self.periods = goal_sensor, goal_value, periods
        self.sensors, self.actuators = sensors, actuators
        self.tree_: Goal | None = None
        """None when there is no solution."""
        self.experiences_: tuple[Floats, Floats, Floats] | None = None
        self.sensor_names_: list[str] = []
        self.actuator_names_: list[str] = []
        self._obstacle = "it has had no experiences"

    def fit(self, before: ArrayLike, actions: ArrayLike, after: ArrayLike) -> Self:
        """Learn from these experiences alone. A row is the sensors, an action, and the sensors after."""
        tables = _experiences(before, actions, after)
        self.sensor_names_ = _names(self.sensors, before, tables[0], "sensor")
        self.actuator_names_ = _names(self.actuators, actions, tables[1], "actuator")
        return self._learn(*tables)

    def partial_fit(self, before: ArrayLike, actions: ArrayLike, after: ArrayLike) -> Self:
        """Add one experience or several to those so far, and learn from them all."""
        if self.experiences_ is None:
            return self.fit(before, actions, after)
        pairs = list(zip(self.experiences_, _experiences(before, actions, after), strict=True))
        if any(old.shape[1] != new.shape[1] for old, new in pairs):
            raise ValueError(
                f"Earlier experiences had {len(self.sensor_names_)} sensors and "
                f"{len(self.actuator_names_)} actuators, and so must these."
            )
        return self._learn(*map(np.concatenate, pairs))

    def act(self, sensors: ArrayLike, together: bool = False) -> Floats:
        """The action for one reading of the sensors. Raises `NoSolution` if no rule was found.

        One rule sets one actuator. With `together`, goals and sub-goals are pursued at once and in
        proportion, which suits a body with inertia.
        """
        if self.tree_ is None:
            raise NoSolution(str(self))
        reading = np.asarray(sensors, dtype=np.float64).ravel().tolist()
        if len(reading) != len(self.sensor_names_) or not all(map(math.isfinite, reading)):
            raise ValueError(f"act needs {len(self.sensor_names_)} finite readings, one for each sensor.")
        action = [0.0] * len(self.actuator_names_)
        if together:
            self.tree_.blend(reading, action)
        else:
            rule = self.tree_.decide(reading)
            action[rule.actuator] = rule.command
        return np.array(action)

    def __str__(self) -> str:
        if self.tree_ is None:
            return f"no solution: {self._obstacle}"
        return "\n".join(self.tree_.lines(self.sensor_names_, self.actuator_names_))

    def _learn(self, before: Floats, actions: Floats, after: Floats) -> Self:
        rows, sensors = before.shape
        if sensors > MOST_SENSORS or rows * sensors**2 > MOST_VALUES:
            raise ValueError(
                f"{rows} experiences of {sensors} sensors are too many: the limits are "
                f"{MOST_SENSORS} sensors and {MOST_VALUES:,} for experiences times sensors squared."
            )
        periods = {self._column(sensor): period for sensor, period in (self.periods or {}).items()}
        if not all(0 < period < math.inf for period in periods.values()) or not math.isfinite(
            self.goal_value
        ):
            raise ValueError("Periods must be positive and finite, and goal_value must be finite.")
        goal_sensor = self._column(self.goal_sensor)
        self.experiences_ = before, actions, after
        try:
            tree = Induction(before, actions, after, periods).solve(goal_sensor, float(self.goal_value))
            self.tree_ = tree if tree.rules else None
            self._obstacle = f"no action has a significant effect in {rows} experiences"
        except GoalsLoop:
            self.tree_, self._obstacle = None, "the goals loop"
        return self

    def _column(self, sensor: int | str) -> int:
        names = self.sensor_names_
        if isinstance(sensor, str):
            if sensor in names:
                return names.index(sensor)
        elif -len(names) <= sensor < len(names):
            return sensor % len(names)
        raise ValueError(f"There is no sensor {sensor!r}. The sensors are: {', '.join(names)}.")


def _experiences(before: ArrayLike, actions: ArrayLike, after: ArrayLike) -> tuple[Floats, Floats, Floats]:
    first, moves, second = (np.array(table, dtype=np.float64) for table in (before, actions, after))
    first, second = np.atleast_2d(first, second)
    if moves.ndim < 2:  # One experience's actuators, or one actuator's column.
        moves = moves.reshape((1, -1) if len(first) == 1 else (-1, 1))
    if first.shape != second.shape or first.ndim != 2 or moves.shape[:-1] != first.shape[:-1]:
        raise ValueError(
            "before and after need the same shape, and actions a row for each of theirs: "
            f"got {first.shape}, {moves.shape} and {second.shape}."
        )
    for name, table in (("before", first), ("actions", moves), ("after", second)):
        if not table.size:
            raise ValueError(f"{name} is empty.")
        if not np.isfinite(table).all():
            row, column = np.argwhere(~np.isfinite(table))[0]
            raise ValueError(f"{name} holds {table[row, column]} at row {row}, column {column}.")
    return first, moves, second


def _names(given: Sequence[str] | None, original: object, table: Floats, kind: str) -> list[str]:
    default = [f"{kind}{column}" for column in range(table.shape[1])]
    names = [str(name) for name in (getattr(original, "columns", default) if given is None else given)]
    if len(names) != len(default):
        raise ValueError(f"There are {len(default)} {kind}s but {len(names)} names for them.")
    return names
