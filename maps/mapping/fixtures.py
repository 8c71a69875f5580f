"""Tells the building from what may be a person.

The owner walks behind the robot at its own speed. In a bare corridor, matching against them would
say that the robot stands still.
"""

import numpy as np

from placecell.drivers.compiled import kernel
from placecell.drivers.types import Floats
from placecell.maps.matching.surfaces import is_flat, separation

_GAP = 0.25
_PERSON_WIDTH = 0.65
_ENOUGH_POINTS = 40
_CROWD = 6
"""Where there are few walls, this many loose things are taken for pillars or furniture."""


@kernel("f8[:, ::1](f8[:, ::1])")
def fixtures(scan: Floats) -> Floats:
    """A scan's surface, in beam order, without the things that stand free and are no wider than a person."""
    kept = np.empty((len(scan), 4))
    size = first = loose = 0
    while first < len(scan):
        last = first
        while last + 1 < len(scan) and separation(scan, last, last + 1) < _GAP:
            last += 1
        far_wall = last == first and is_flat(scan, first)
        if far_wall or separation(scan, first, last) > _PERSON_WIDTH or last - first > 20:
            for row in range(first, last + 1):
                for column in range(4):
                    kept[size, column] = scan[row, column]
                size += 1
        else:
            loose += 1
        first = last + 1
    return scan if size < _ENOUGH_POINTS and loose >= _CROWD else kept[:size]
