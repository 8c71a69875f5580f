"""KFLANN's clustering of the track. The running robot recognises and tracks against places alone."""

from dataclasses import dataclass, field

import numpy as np

from placecell.drivers.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Places:
    of_track: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Each track id's place, or -1 for a pose that is no longer current."""
    attention: Floats = field(default_factory=lambda: np.empty(0))
    """ψ for each track id. A place's own is its medoid's."""
    medoids: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Each place's track id, which gives it its pose."""
    edges: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))

    def __len__(self) -> int:
        return len(self.medoids)
