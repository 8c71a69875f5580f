"""Passers-by leave no trace: a point stays only if the scans round it do not keep seeing through it."""

from dataclasses import replace

import numpy as np

from placecell.drivers.types import Floats, Ints, Pose
from placecell.maps.archive import Archive
from placecell.maps.mapping.network import Network, gathered
from placecell.maps.matching.sight import clearance_at, horizon_of, witness

MOST_WITNESSES = 24
SEEN_THROUGH = 0.35
"""The share of its witnesses that must see through a point to remove it."""


def cleaned(
    network: Network,
    archive: Archive,
    poses: Floats,
    neighbours: list[Ints],
    silences: dict[int, Floats],
    afresh: bool,
) -> Archive:
    """`silences` are those of this go's samples. Teaching `afresh`, no others bear witness."""
    samples = list(archive)
    for stretch, near in zip(network.stretches, neighbours, strict=True):
        new = [track_id for track_id in near.tolist() if track_id in silences]
        if not new:
            continue
        witnesses = new if afresh else near.tolist()
        surface = gathered([archive[track_id].surface for track_id in stretch.ids], poses[stretch.ids])
        tally = np.zeros((len(surface), 2), np.int64)
        for track_id in witnesses[:: len(witnesses) // MOST_WITNESSES + 1]:
            hits = archive[track_id].surface
            ends = np.concatenate([hits[:, :2], silences[track_id]]) if track_id in silences else hits
            witness(horizon_of(ends), surface, *Pose(*poses[track_id].tolist()).inverse(), tally)
        kept = (tally[:, 1] < 2) | (tally[:, 1] < SEEN_THROUGH * (tally[:, 0] + tally[:, 1]))
        start = 0
        for track_id in stretch.ids:
            sample = archive[track_id]
            own, start = kept[start : start + len(sample.surface)], start + len(sample.surface)
            if not own.all():
                samples[track_id] = replace(sample, surface=sample.surface[own])
    return tuple(samples)


def clearances(
    network: Network, archive: Archive, poses: Floats, neighbours: list[Ints], before: Floats
) -> Floats:
    clearance = before.copy()
    for stretch, near in zip(network.stretches, neighbours, strict=True):
        ids = [*stretch.ids, *near[:: len(near) // MOST_WITNESSES + 1].tolist()]
        surface = gathered([archive[track_id].surface for track_id in ids], poses[ids])
        clearance[stretch.ids] = [clearance_at(surface, *pose) for pose in poses[stretch.ids].tolist()]
    return clearance
