"""Where the robot is on the map: `lost`, `unsure` or `tracking`."""

from placecell.drivers.types import Pose, Sweep
from placecell.maps.building import Building
from placecell.maps.fix import Fix
from placecell.maps.localising.anchors import REACH
from placecell.maps.localising.finder import Finder
from placecell.maps.localising.judging import view_of
from placecell.maps.localising.tracker import HOPELESS, Tracker
from placecell.maps.localising.trail import Trail


class Localiser:
    """It starts lost. It reads the track and the places, never the archive."""

    def __init__(self, building: Building) -> None:
        self._track, self._places = building.track, building.places
        self._trail = Trail()
        self._odometry: Pose | None = None
        self._tracker: Tracker | None = None
        self._finder: Finder | None = None

    def use(self, building: Building) -> None:
        """Carry on with new places, in the same frame."""
        if building.places is self._places and building.track is self._track:
            return
        self._track, self._places, self._finder = building.track, building.places, None
        if self._tracker and len(self._places):
            self._tracker.use(self._track, self._places)

    def adopt(self, pose: Pose) -> None:
        """The robot is known to be here."""
        self.lose()
        if len(self._places):
            self._tracker = Tracker(self._track, self._places, pose)

    def hint(self, pose: Pose) -> None:
        """The robot is said to be about here. Scans must confirm it."""
        self._tracker, self._finder = None, Finder(self._track, self._places, pose)

    def lose(self) -> None:
        self._trail, self._odometry, self._tracker, self._finder = Trail(), None, None, None

    def update(self, sweep: Sweep) -> Fix:
        if not len(self._places):
            return Fix(reason="There is no map yet.")
        wheels = sweep.odometry.relative_to(self._odometry or sweep.odometry)
        self._odometry = sweep.odometry
        view = view_of(sweep.points, REACH)
        step = self._trail.add(view, wheels)
        if step.broken:
            self._finder = None
        if tracker := self._tracker:
            tracker.follow(view, step)
            if not tracker.doubt:
                self._finder = None
                return _fix_of(tracker, self._places.of_track)
            if tracker.hopeless:
                self._tracker = None
        finder = self._finder = self._finder or Finder(self._track, self._places)
        if pose := finder.advance(self._trail, sweep.time):
            found = Tracker(self._track, self._places, pose, 0.1)
            found.follow(view, step._replace(motion=Pose()))
            if not found.doubt:
                self._tracker = tracker = found
        if tracker:
            return _fix_of(tracker, self._places.of_track)
        if finder.guesses:
            return Fix(
                "unsure",
                finder.guesses[0].frame.compose(self._trail.pose),
                reason="Several places look alike.",
            )
        return Fix(reason="What it sees matches no place on the map.")


def _fix_of(tracker: Tracker, place_of) -> Fix:
    track_id, _ = tracker.surroundings.nearest(tracker.pose)
    confidence = max(0.0, 1 - max(tracker.spreads) / HOPELESS) * (0.5 + tracker.share / 2)
    state = "unsure" if tracker.doubt else "tracking"
    return Fix(state, tracker.pose, confidence, int(place_of[track_id]), track_id, tracker.doubt)
