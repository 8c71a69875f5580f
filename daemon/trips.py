"""What navigation, jobs and learning share: the record of a drive, and the pace that attention sets."""

import math

from msgspec import Struct


class Passage(Struct, array_like=True):
    """The time spent nearest to one taught pose."""

    track_id: int
    metres: float = 0.0
    seconds: float = 0.0
    hindered: float = 0.0
    """The seconds among those that went to people, doors and stops: not the map's doing."""
    doubted: float = 0.0
    """The seconds among those for which the localiser was not tracking."""
    narrow: bool = False


class Trip(Struct):
    station: str
    arrived: bool = False
    reason: str = ""
    """Why it did not arrive, with the place named."""
    blocked: bool = False
    """It failed because the way was shut, which is not the map's doing."""
    miss: float | None = None
    """Metres from the taught pose at the end, measured against the station's own scan."""
    approach_miss: float | None = None
    """How far the places' pose was from the one that the station's scan gave, when docking began."""
    hops: int = 0
    passages: list[Passage] = []


def pace(attention: float) -> float:
    """The share of the speed cap at which the robot crosses a place with this attention."""
    return min(1.0, 0.85 * math.pow(attention, 0.45))
