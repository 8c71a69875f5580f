"""The scans kept from teaching. Places and pictures are made from them; driving does not read them."""

from dataclasses import dataclass

from placecell.drivers.types import Floats


@dataclass(frozen=True, eq=False)
class Sample:
    surface: Floats
    """(n, 4), from `matching.surfaces`: in the track pose's frame, in beam order, less passers-by."""
    signature: Floats
    """From `matching.signatures`, in the track pose's frame."""
    heading: float | None = None
    """The compass's hint, as in `Sweep.heading`."""

    @property
    def points(self) -> Floats:
        return self.surface[:, :2]


Archive = tuple[Sample, ...]
"""One sample for each track id."""
