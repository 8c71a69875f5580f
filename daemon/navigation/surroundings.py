"""What is around the robot now, from the lasers and the sonar, in the odometry frame."""

from collections import deque

import numpy as np

from placecell.daemon.navigation.haunts import Haunts
from placecell.daemon.navigation.outline import body_of
from placecell.daemon.navigation.sight_kernels import DEGREES, UNSEEN, allow_for_feet, look, recall
from placecell.daemon.navigation.sonar import Sonar
from placecell.daemon.navigation.walkers import Walkers
from placecell.drivers.types import BaseReading, Chassis, Floats, SonarEcho, Sweep
from placecell.maps.fix import Fix
from placecell.maps.track import SECTORS, Track

_VIEWS = 6
"""Motion shows against the view from this many sweeps ago."""
_MOST_REMEMBERED = 600


class Surroundings:
    def __init__(self, chassis: Chassis) -> None:
        self.still: Floats = np.empty((0, 3))
        """Obstacles to find a way round."""
        self.moving: Floats = np.empty((0, 3))
        """Obstacles to wait for."""
        self.tally = np.zeros((SECTORS, 2), np.int64)
        """The beams and the hits in each sector."""
        self.sonar = Sonar(chassis.sonar)
        self.walkers = Walkers()
        self._views: deque[Floats] = deque(maxlen=_VIEWS)
        self._remembered: Floats = np.empty((0, 4))
        self._time, self._body = 0.0, body_of(chassis.outline)
        self._haunts = Haunts(chassis.outline)

    def observe(
        self, sweep: Sweep, base: BaseReading, echoes: list[SonarEcho], track: Track, fix: Fix
    ) -> None:
        x, y, theta = sweep.odometry
        view = np.full((2, 3 + DEGREES), UNSEEN)
        points = np.zeros((len(sweep.points) + _MOST_REMEMBERED, 4))
        moving = np.zeros(len(points), np.bool_)
        self.tally.fill(0)
        count = look(
            sweep.origins,
            sweep.bearings,
            sweep.kinds,
            sweep.points,
            x,
            y,
            theta,
            self._body,
            view,
            self.tally,
            points,
        )
        allow_for_feet(points, count, self._haunts.around(sweep, track, fix, self.walkers.last_seen()))
        self._views.append(view)
        elapsed, self._time = sweep.time - self._time, sweep.time
        count = recall(points, count, self._remembered, view, self._views[0], x, y, elapsed, moving)
        points, moving = points[:count], moving[:count]
        self.sonar.listen(sweep.time, base.odometry, echoes, points)
        self._remembered, self.moving = points.compress(~moving, 0), points.compress(moving, 0)[:, :3]
        self.still = np.concatenate([self._remembered[:, :3], self.sonar.points[:, :3]])
        self.walkers.watch(sweep.time, self.moving)
