"""A map as a robot of one size drives it: routes, permitted ground, and ways that were found shut."""

from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from placecell.daemon.navigation.ground import Ground, effort, spare_width
from placecell.daemon.navigation.zones import Zones
from placecell.drivers.types import Floats, Outline
from placecell.maps.building import Building
from placecell.maps.marks import Station
from placecell.maps.routes import Route, Router

CLOSURE = 180.0
"""Seconds for which routes avoid a way that was found shut."""
_CLOSURE_RADIUS, _IN_VIEW, _COVERED = 0.55, 3.0, 0.26


class Terrain:
    def __init__(self, building: Building, outline: Outline, top_speed: float) -> None:
        self.building = building
        self.zones = Zones(building)
        self._outline, self._top_speed = outline, top_speed
        self._closed_until: dict[int, float] = {}

    def use(self, building: Building) -> "Terrain":
        """New places or stations change nothing here; new ground or zones do."""
        if building.track is self.building.track and building.zones == self.building.zones:
            self.building = building
            return self
        return Terrain(building, self._outline, self._top_speed)

    @cached_property
    def router(self) -> Router:
        return Router(
            self.building.track, effort(self.building.track, self.zones, self._outline, self._top_speed)
        )

    @cached_property
    def ground(self) -> Ground:
        return Ground(self.building.track, self.zones, self._outline)

    @cached_property
    def spare(self) -> Floats:
        return spare_width(self.building.track, self._outline)

    def route(self, now: float, start: int, station: Station) -> Route | None:
        self._closed_until = {pose: until for pose, until in self._closed_until.items() if until > now}
        return self.router.route(self.building, start, station, self._closed_until)

    def close(self, now: float, where: Floats, obstacles: Floats) -> None:
        """Shut every pass at `where`, and the nearby ones that an obstacle is seen to stand on."""
        positions = self.building.track.poses[:, :2]
        distances = np.hypot(*(positions - where).T)
        near = np.flatnonzero(distances < _IN_VIEW)
        covered = cdist(positions[near], obstacles).min(axis=1, initial=np.inf) < _COVERED
        shut = near[covered | (distances[near] < _CLOSURE_RADIUS)]
        self._closed_until |= dict.fromkeys(shut.tolist(), now + CLOSURE)

    def reopen(self, track_id: int) -> None:
        """The robot has just driven there."""
        self._closed_until.pop(track_id, None)
