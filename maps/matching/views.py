"""Several scans taken together, each with its pose."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from placecell.drivers.types import Floats, Ints, Pose
from placecell.maps.matching.sight import horizon_of, witness
from placecell.maps.matching.surfaces import moved


def gathered(surfaces: Iterable[Floats], poses: ArrayLike) -> Floats:
    """Surfaces that stand at `poses`, as one."""
    placed = zip(surfaces, np.asarray(poses).tolist(), strict=True)
    return np.concatenate([moved(surface, *pose) for surface, pose in placed])


def sightings(scans: Iterable[tuple[Pose, Floats]], surface: Floats) -> Ints:
    """(n, 2): how many scans saw each point of `surface`, and how many through it. Poses are in its frame."""
    tally = np.zeros((len(surface), 2), np.int64)
    for pose, scan in scans:
        witness(horizon_of(scan), surface, *pose.inverse(), tally)
    return tally
