"""Where something slim is taken for a person, whose feet reach beyond the legs that a laser finds.

Chair legs are slim too, and giving them all that room would shut every cluttered office.
"""

import numpy as np

from placecell.daemon.navigation.outline import placed
from placecell.drivers.types import Floats, Outline, Pose, Sweep
from placecell.maps.fix import Fix
from placecell.maps.track import Track

_PERSON = 0.2
_REACH = 4.5
_MAP_ERROR = 0.1


class Haunts:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._track, self._centre = Track(), Pose()
        self._vacant: Floats = np.empty((0, 3))

    def around(self, sweep: Sweep, track: Track, fix: Fix, walkers: list[complex]) -> Floats:
        """Discs in the odometry frame: at walkers, and where teaching found room or else at the bumpers."""
        discs = [(walker.real, walker.imag, _PERSON) for walker in walkers]
        if fix.state != "tracking" or fix.track_id is None:
            radius = 0.8 * self._outline.half_width
            for end in (self._outline.front + radius / 2, -self._outline.rear - radius / 2):
                discs.append((*sweep.odometry.compose(Pose(end))[:2], radius))
            return np.array(discs)
        if track is not self._track or fix.pose.distance_to(self._centre) > 1.5:
            self._track, self._centre = track, fix.pose
            self._vacant = self._found_vacant(track, fix.pose)
        vacant = placed(self._vacant, *sweep.odometry.compose(fix.pose.inverse()))
        return np.concatenate([vacant, discs]) if discs else vacant

    def _found_vacant(self, track: Track, centre: Pose) -> Floats:
        """For each taught pose, the body's own disc and the largest that fits in each side's clearance."""
        near = track.current & (np.hypot(*(track.poses[:, :2] - centre[:2]).T) < _REACH)
        x, y, theta = track.poses[near].T
        left, right = (track.clearance[near].clip(max=1.3) - _MAP_ERROR).T
        discs = [(x, y, np.full(len(x), self._outline.half_width - _MAP_ERROR / 2))]
        for room in (left, -right):
            discs.append((x - 0.59 * room * np.sin(theta), y + 0.59 * room * np.cos(theta), 0.41 * abs(room)))
        return np.ascontiguousarray(np.hstack(discs).T)
