"""The end of a go: every sample is fitted to the passes beside it, and only what stays put is kept."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array
from scipy.spatial import KDTree

from placecell.drivers.types import Bools, Floats, Ints, Pose
from placecell.maps.archive import Archive
from placecell.maps.building import Building
from placecell.maps.mapping.cleaning import cleaned, clearances
from placecell.maps.mapping.fixtures import fixtures
from placecell.maps.mapping.graph import Edges, floored, joined, open_along, relaxed
from placecell.maps.mapping.judging import LEAST_GRIP
from placecell.maps.mapping.lesson import Lesson
from placecell.maps.mapping.network import CELL, STRETCH_SAMPLES, Network, gathered
from placecell.maps.mapping.reteaching import superseded
from placecell.maps.matching.matcher import Target
from placecell.maps.matching.surfaces import merged
from placecell.maps.placing import build_places
from placecell.maps.poses import apart, carried, relative
from placecell.maps.track import Track

NEIGHBOURHOOD = 3.0
TIED_HOPS = 4
MOST_PARTNERS = 3
LEAST_OVERLAP = 0.25
LINK_DISTANCE = 0.5


def finished(lesson: Lesson, afresh: bool) -> Building:
    if not lesson.views:
        return lesson.before
    lesson = replace(lesson, network=lesson.caught_up(last=True))
    network, track, first_id = lesson.network, lesson.track(), len(lesson.before.track)
    archive = lesson.before.archive + tuple(view.sample for view in lesson.views)

    keys = np.array([stretch.key for stretch in network.stretches])
    driven, loops = lesson.edges(), network.loops._replace(ends=keys[network.loops.ends])
    poses = _relaxed(track.poses, driven, loops)
    neighbours = _neighbours(network, poses)
    fits = _fits(network, archive, poses, neighbours, first_id)
    poses = lesson.with_retired(_relaxed(poses, driven, joined([loops, fits]))).round(5)
    poses[:, :2] = poses[:, :2].round(4)

    silences = {first_id + index: view.silence for index, view in enumerate(lesson.views)}
    archive = cleaned(network, archive, poses, neighbours, silences, afresh)
    clearance = clearances(network, archive, poses, neighbours, track.clearance)
    links = np.unique(np.concatenate([track.links, _junctions(fits, poses, clearance)]), axis=0)
    track = Track(poses, links, clearance, track.silent, track.current)
    if afresh and first_id:
        track = superseded(track, archive, first_id, [station.track_id for station in lesson.before.stations])
    return Building(track, archive, build_places(track, archive, lesson.attentions()))


def _relaxed(poses: Floats, sure: Edges, doubtful: Edges) -> Floats:
    edges = joined([sure, doubtful])
    return relaxed(poses, edges, np.arange(len(edges.ends)) >= len(sure.ends), settled=0.01)


def _neighbours(network: Network, poses: Floats) -> list[Ints]:
    """For each stretch, the samples that are near it both on the floor and in the graph."""
    size, held, owners = len(network.stretches), network.held, network.owners
    steps = coo_array((np.ones(len(network.edges.ends)), tuple(network.edges.ends.T)), shape=(size, size))
    steps = csr_array(steps + steps.T + eye_array(size))
    tied = steps
    for _ in range(TIED_HOPS - 1):
        tied = tied @ steps
    middles = poses[[stretch.key for stretch in network.stretches], :2]
    neighbours = []
    for index, near in enumerate(
        KDTree(poses[held, :2]).query_ball_point(middles, NEIGHBOURHOOD + 1, return_sorted=True)
    ):
        is_tied = np.zeros(size, np.bool_)
        is_tied[tied.indices[tied.indptr[index] : tied.indptr[index + 1]]] = True
        neighbours.append(held[near][is_tied[owners[near]]])
    return neighbours


def _fits(network: Network, archive: Archive, poses: Floats, neighbours: list[Ints], first_id: int) -> Edges:
    """Each new sample, matched against the nearest stretches of earlier passes."""
    offers = []
    for index, (stretch, near) in enumerate(zip(network.stretches, neighbours, strict=True)):
        later = near[
            near >= max(stretch.ids.stop + STRETCH_SAMPLES * (stretch.ids.start >= first_id), first_id)
        ]
        gaps = apart(poses[later, None], poses[None, stretch.ids])
        offers.append(
            np.column_stack(
                [later, gaps.min(axis=1), gaps.argmin(axis=1) + stretch.ids.start, np.full(len(later), index)]
            )
        )
    table = np.concatenate(offers)
    table = table[np.lexsort((table[:, 1], table[:, 0]))]
    rank = np.arange(len(table)) - np.searchsorted(table[:, 0], table[:, 0])
    chosen = table[rank < MOST_PARTNERS][:, [3, 2, 0]].astype(np.int64)

    ends, found, information = [], [], []
    built, target = -1, Target(np.empty((0, 4)))
    for index, older, newer in sorted(chosen.tolist()):
        if index != built:
            ids = network.stretches[index].ids
            built, target = (
                index,
                Target(merged(gathered([archive[i].surface for i in ids], poses[ids]), CELL)[0]),
            )
        fit = target.align(fixtures(archive[newer].surface), Pose(*poses[newer].tolist()), 0.1, 0.02)
        if fit.overlap >= LEAST_OVERLAP:
            ends.append((older, newer))
            found.append(fit.pose)
            information.append(
                open_along(fit.information, fit.weak_direction) if fit.grip < LEAST_GRIP else fit.information
            )
    if not ends:
        return Edges()
    olders = poses[np.array(ends)[:, 0]]
    return Edges(
        np.array(ends),
        relative(np.array(found), olders),
        carried(floored(np.array(information)), -olders[:, 2]),
    )


def _junctions(fits: Edges, poses: Floats, clearance: Floats) -> Ints:
    """The matched pairs that stand on the same ground, with nothing between them."""
    gaps = apart(poses[fits.ends[:, 0]], poses[fits.ends[:, 1]])
    room = clearance.min(axis=1)[fits.ends].sum(axis=1)
    same_ground: Bools = (gaps < np.minimum(LINK_DISTANCE, room)) & (fits.costs(poses) < 25)
    return fits.ends[same_ground]
