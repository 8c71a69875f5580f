"""Whether a map's places are good enough to drive by."""

from placecell.drivers.types import Ints, Pose
from placecell.maps.building import Building
from placecell.maps.localising.anchors import REACH
from placecell.maps.localising.judging import SPACING, judge, within
from placecell.maps.localising.surroundings import Surroundings
from placecell.maps.localising.trail import FEW_POINTS
from placecell.maps.matching.surfaces import merged

NUDGE = Pose(0.05, -0.05, 0.02)


def unlocalised(building: Building, ids: Ints) -> list[int]:
    """The track ids whose own scans, started a little off, do not find their poses in the anchors."""
    track, failures, around = building.track, [], None
    for track_id in ids.tolist():
        taught = track.pose(track_id)
        if not (around and around.serves(taught)):
            around = Surroundings(track, building.places, taught)
        view = within(merged(building.archive[track_id].surface, SPACING)[0], REACH)
        pose = around.target.align(view, taught.compose(NUDGE)).pose
        explained = judge(around.target, view, pose).explained
        if pose.distance_to(taught) > 0.2 or explained < (len(view) - FEW_POINTS) / 2:
            failures.append(track_id)
    return failures
