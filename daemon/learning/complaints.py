"""Works out which ground a rating of a whole job was about.

A job goes badly if any pose on its route was driven more coarsely than that pose can bear, and now and
then for no reason. The belief in each pose's limit is updated as in a noisy-OR model: a good job clears its
whole route, and a bad one raises whatever has not been cleared or already explained.
"""

import numpy as np

from placecell.daemon.learning.ladder import LEVELS
from placecell.drivers.types import Floats, Ints

PRIOR = 5e-5
"""The chance, for each pose and level, that trouble starts at that level."""
FALSE_COMPLAINT = 0.05
NOTICED = 0.85
"""The chance that a recipient complains when there is cause."""
FADING = (0.91, 0.96)
"""What is left of a belief after a pass. Stretches fade at different rates, so that they are tried coarser
one at a time, and a new complaint points at one of them."""
STRETCH = 8
"""Poses."""


def weigh(limits: Floats, ids: Ints, levels: Ints, complaint: bool) -> None:
    """Update `limits` (poses × levels) from the verdict on a job that drove `ids` at `levels`."""
    beliefs = limits[ids]
    exceeded = np.arange(LEVELS) <= levels[:, None]
    guilt = (beliefs * exceeded).sum(axis=1)
    if complaint:
        unnoticed = 1 - NOTICED * guilt
        others_quiet = (1 - FALSE_COMPLAINT) * unnoticed.prod() / unnoticed
        odds = (1 - others_quiet * (1 - NOTICED)) / (1 - others_quiet)
    else:
        odds = np.full(len(ids), 1 - NOTICED)
    beliefs *= np.where(exceeded, odds[:, None], 1.0) / (1 + guilt * (odds - 1))[:, None]
    limits[ids] = np.maximum(beliefs, PRIOR)


def fade(limits: Floats, ids: Ints) -> None:
    """Needs end, and the only way to find out is to doubt them."""
    scatter = ids // STRETCH * 0.618034 % 1
    kept = FADING[0] + scatter * (FADING[1] - FADING[0])
    limits[ids] = np.maximum(limits[ids] * kept[:, None], PRIOR)


def risk(limits: Floats, ids: Ints, levels: Ints) -> Floats:
    """The chance, above the prior, that each pose spoils a job at that level but not at the finest."""
    steps = np.arange(LEVELS)
    curable = (steps > 0) & (steps <= levels[:, None])
    chances: Floats = ((limits[ids] - PRIOR) * curable).sum(axis=1)
    return chances
