"""What a map costs the running robot, and whether its places are good enough to drive by."""

import zlib

import numpy as np

from placecell.drivers.types import Pose
from placecell.maps.building import Building
from placecell.maps.localising.anchors import REACH
from placecell.maps.localising.judging import SPACING, judge, within
from placecell.maps.localising.surroundings import Surroundings
from placecell.maps.localising.trail import FEW_POINTS
from placecell.maps.matching.surfaces import merged

NUDGE = Pose(0.05, -0.05, 0.02)
STRIDE = 5
MOST_FAILURES = 0.02


def working_bytes(building: Building) -> int:
    """Every array of the track and of the places, anchors included, compressed without loss."""
    arrays = [*vars(building.track).values(), *vars(building.places).values()]
    return sum(len(zlib.compress(array.tobytes("F"))) for array in arrays)


def localises(building: Building) -> bool:
    """Whether the taught scans, started a little off, still find their own poses in the anchors."""
    track, places = building.track, building.places
    if not len(places):
        return False
    ids, failures = np.flatnonzero(track.current)[::STRIDE].tolist(), 0
    for track_id in ids:
        taught = track.pose(track_id)
        view = within(merged(building.archive[track_id].surface, SPACING)[0], REACH)
        target = Surroundings(track, places, taught).target
        pose = target.align(view, taught.compose(NUDGE)).pose
        failures += (
            pose.distance_to(taught) > 0.2
            or judge(target, view, pose).explained < (len(view) - FEW_POINTS) / 2
        )
    return failures <= MOST_FAILURES * len(ids)
