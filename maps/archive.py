"""The scans kept from teaching. Places and pictures are made from them; driving does not read them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placecell.drivers.types import Floats


@dataclass(frozen=True, eq=False)
class Sample:
    points: NDArray[np.float32]
    """(n, 2): thinned hits in the track pose's frame, in beam order, less those on passers-by."""
    signature: Floats
    """From `matching.signatures`, in the track pose's frame."""
    heading: float | None = None
    """The compass's hint, as in `Sweep.heading`."""


Archive = tuple[Sample, ...]
"""One sample for each track id."""
