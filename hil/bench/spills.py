"""A need that only feedback reveals: a stretch where loads spill unless they are taken gently."""

from typing import NamedTuple

import numpy as np

from placecell.daemon.protocol import Feedback
from placecell.drivers.types import Floats
from placecell.hil.trial import Trial
from placecell.hil.truth import SPEED, Delivery, X, Y
from placecell.maps.poses import apart

RADIUS = 1.0
GENTLE = 0.45
CLEAR_OF_STATIONS = 2.5


class Passing(NamedTuple):
    through: bool
    spilled: bool


class Stretch:
    """The busiest ground of the deliveries so far, away from the stations."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        drives = [trial.truth.rows(each.start, each.end)[::5, X : Y + 1] for each in trial.deliveries]
        spots, stations = np.concatenate(drives), np.array(list(trial.stations.values()))
        passes = sum((apart(spots[:, None], drive) < RADIUS / 2).any(axis=1) for drive in drives)
        room = apart(spots[:, None], stations).min(axis=1)
        self.centre: Floats = spots[np.argmax(passes * (room > CLEAR_OF_STATIONS) + room / 100)]

    def rate(self, delivery: Delivery, fragile: bool) -> Passing:
        """The recipient sees only the load, and rates the whole job."""
        rows = self._trial.truth.rows(delivery.start, delivery.end)
        speeds = np.abs(rows[apart(rows[:, X : Y + 1], self.centre) < RADIUS, SPEED])
        spilled = fragile and bool((speeds > GENTLE).any())
        if delivery.arrived and delivery.job is not None:
            self._trial.rig.ask(Feedback(job=delivery.job, rating="rough" if spilled else "good"))
        return Passing(len(speeds) > 0, spilled)

    def attention(self) -> tuple[float, float]:
        """The median ψ on the stretch, and away from it."""
        building, home = self._trial.rig.robot.building, next(iter(self._trial.stations.values()))
        away = apart(home.transform(building.track.poses[:, :2]), self.centre)
        attention = building.places.attention
        return float(np.median(attention[away < RADIUS])), float(np.median(attention[away > 3 * RADIUS]))
