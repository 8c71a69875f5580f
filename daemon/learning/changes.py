"""Turns the learner's wishes into new places, away from the control loop, and says what changed."""

from dataclasses import dataclass, replace

import numpy as np

from placecell.drivers.types import Floats
from placecell.maps.building import Building
from placecell.maps.fitness import localises
from placecell.maps.places import Places
from placecell.maps.placing import build_places

Reasons = dict[str, list[int]]
"""The track ids that change, by what is done to them and why."""


@dataclass(frozen=True, eq=False)
class Change:
    places: Places | None
    """None if the track does not localise in them."""
    attention: Floats
    reasons: Reasons

    def note(self, before: Building) -> str:
        assert self.places is not None
        parts = [
            f"{len(np.unique(before.places.of_track[ids]))} {reason}{_whereabouts(ids, before)}"
            for reason, ids in self.reasons.items()
        ]
        return f"From {len(before.places)} places to {len(self.places)}: {'; '.join(parts)}."


def _whereabouts(ids: list[int], building: Building) -> str:
    if not building.stations:
        return ""
    positions = building.track.poses[:, :2]
    stations = positions[[station.track_id for station in building.stations]]
    nearest = np.linalg.norm(positions[ids, None] - stations, axis=2).argmin(axis=1)
    name = building.stations[np.bincount(nearest).argmax()].name
    return f" ({'mostly ' if np.ptp(nearest) else ''}near {name})"


def recluster(building: Building, attention: Floats, reasons: Reasons) -> Change:
    places = build_places(building.track, building.archive, attention, building.places)
    return Change(places if localises(replace(building, places=places)) else None, attention, reasons)
