"""Finds where the newest stretch lies on older ground. Doubt limits the search; evidence must outweigh it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from placecell.drivers.types import Floats, Pose, wrap
from placecell.maps.mapping.graph import MATCH_FLOOR, Edges, floored, joined, open_along, relaxed
from placecell.maps.mapping.network import Doubt, Loop, Network, Stretch, gathered
from placecell.maps.matching.matcher import Match, Target, same_pose
from placecell.maps.matching.sight import horizon_of, witness
from placecell.maps.matching.signatures import look_up
from placecell.maps.matching.surfaces import merged
from placecell.maps.poses import apart, carried, compose, relative

SIGMAS = 4.0
NEARBY = 4.0
"""Stretches farther apart than this share too little."""
WIDEST_SEARCH = 3.0
SURE = 0.8
"""A search radius too small to hold a look-alike."""
LEAST_OVERLAP = 0.35
MOST_CONFLICT = 0.1
LEAST_GRIP = 2.0
PATIENCE = 8
"""Stretches for which a loop waits to be confirmed."""
DEBUG = None


class _Proposal(NamedTuple):
    older: int
    guess: Pose
    """The newest stretch's pose in the map."""
    radius: float
    turn: float


class _Candidate(NamedTuple):
    older: int
    pose: Pose
    fit: Match
    credit: float


def close_loops(network: Network, last: bool = False) -> Network:
    """The network with the loops of its newest stretch. If that is the `last`, no more evidence will come."""
    newest = len(network.stretches) - 1
    if newest < 3:
        return network
    doubt = Doubt(network, newest)
    waiting = [loop for loop in network.unconfirmed if loop.newer >= newest - PATIENCE]
    accepted: list[Loop] = []
    for older in _older_passes(network, doubt):
        covariance = doubt.towards(older)
        loop = _match(network, older, covariance)
        if loop is None:
            continue
        allies = [other for other in waiting if _agree(network, loop, other)]
        needed = _evidence_needed(network, loop, covariance) * (0.6 if last else 1.0)
        worth = sum({other.newer: other.weight for other in [*allies, loop]}.values())
        if DEBUG:
            DEBUG("loop", network, loop, covariance, worth, needed)
        if worth >= needed:
            accepted += [*allies, loop]
            waiting = [other for other in waiting if not any(other is ally for ally in allies)]
        else:
            waiting.append(loop)
    network = replace(network, unconfirmed=tuple(waiting))
    return _with_loops(network, accepted) if accepted else network


def _older_passes(network: Network, doubt: Doubt) -> list[int]:
    """One stretch from each of the few earlier passes that the newest may lie on."""
    poses = network.poses
    distances = apart(poses[:-3], _middle(network, len(poses) - 1))
    variances = doubt.variances[:-3]
    # `variances` takes every lever as 10 m. A long chain's levers grow with it.
    rough_radius = (
        SIGMAS * np.sqrt(variances) * np.maximum(1, np.sqrt(len(poses) - np.arange(len(variances))) / 3)
    )
    near = np.flatnonzero(distances < NEARBY + 1.5 + np.minimum(rough_radius, 30))
    if not len(near):
        return []
    runs = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
    here = _middle(network, len(poses) - 1)
    nearest = []
    for run in runs:
        closest = run[np.argsort(distances[run])[:3]].tolist()
        nearest.append(min((float(apart(_middle(network, older), here)), older) for older in closest))
    nearest.sort()
    close = [older for distance, older in nearest if distance < NEARBY]
    chosen = [*close[:1], *sorted(close, key=lambda older: variances[older])[-1:]]
    chosen += [older for distance, older in nearest if distance >= NEARBY][:2]
    return list(dict.fromkeys(chosen))


def _middle(network: Network, index: int) -> Floats:
    offsets = network.stretches[index].offsets
    return np.array(_pose(network, index).compose(Pose(*offsets[len(offsets) // 2].tolist())))


def _pose(network: Network, index: int) -> Pose:
    return Pose(*network.poses[index].tolist())


def _radius(covariance: Floats) -> float:
    (xx, xy), (_, yy) = covariance[:2, :2].tolist()
    return SIGMAS * math.sqrt((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy))


def _proposals(network: Network, older: int, covariance: Floats) -> Iterator[_Proposal]:
    """Where the graph expects the newest stretch and, if that may be far out, where signatures put it."""
    newest = len(network.poses) - 1
    expected, radius = _pose(network, newest), _radius(covariance)
    turn = min(SIGMAS * math.sqrt(covariance[2, 2]), math.pi)
    here = _middle(network, newest)
    searched = []
    if apart(_middle(network, older), here) < NEARBY + min(radius, WIDEST_SEARCH) / 2:
        searched.append(expected)
        yield _Proposal(older, expected, min(radius, WIDEST_SEARCH), min(turn, 0.6))
    if radius <= WIDEST_SEARCH / 2:
        return
    within = [
        index
        for index in range(max(older - 8, 0), min(older + 9, newest - 2))
        if apart(network.poses[index], here) < radius + NEARBY
    ]
    if not within:
        return
    stretch = network.stretches[newest]
    query = len(stretch.ids) * 2 // 3
    owners = np.repeat(within, [len(network.stretches[index].ids) for index in within])
    offsets = np.concatenate([network.stretches[index].offsets for index in within])
    table = np.array([sample.signature for index in within for sample in network.stretches[index].samples])
    differences, headings = look_up(stretch.samples[query].signature, table)
    offsets[:, 2] += headings
    guesses = compose(compose(network.poses[owners], offsets), relative(np.zeros(3), stretch.offsets[query]))
    slack = np.diag([0.7, 0.7, 0.1]) ** 2
    errors = relative(guesses, network.poses[newest])
    inverse = np.linalg.inv(carried(covariance, -network.poses[newest, 2]) + slack)
    plausible = np.flatnonzero(np.einsum("ni,ij,nj->n", errors, inverse, errors) < SIGMAS**2)
    for row in plausible[np.argsort(differences[plausible])[:6]].tolist():
        guess = Pose(*guesses[row].tolist())
        if len(searched) < 3 and all(
            guess.distance_to(other) > 2 or abs(wrap(guess.theta - other.theta)) > 0.5 for other in searched
        ):
            searched.append(guess)
            if turn < 0.3:
                yield _Proposal(int(owners[row]), guess._replace(theta=expected.theta), WIDEST_SEARCH, turn)
            else:
                yield _Proposal(int(owners[row]), guess, WIDEST_SEARCH, 0.3)


def _match(network: Network, older: int, covariance: Floats) -> Loop | None:
    newest = len(network.poses) - 1
    stretch, expected = network.stretches[newest], _pose(network, newest)
    scan = merged(stretch.surface, 0.2)[0]
    if len(scan) < 20:
        return None
    inverse = np.linalg.inv(covariance + 9 * MATCH_FLOOR)
    candidates = []
    for proposal in _proposals(network, older, covariance):
        around = [
            index
            for index in range(max(proposal.older - 1, 0), min(proposal.older + 2, newest - 1))
            if apart(network.poses[index], network.poses[proposal.older]) < 2 * NEARBY
        ]
        target = Target(
            gathered([network.stretches[index].surface for index in around], network.poses[around])
        )
        if proposal.radius < 0.35:
            fits = [target.align(scan, proposal.guess, 0.15, 0.03)]
        else:
            fits = target.search(scan, proposal.guess, proposal.radius, proposal.turn)
        for fit in fits:
            if fit.grip < LEAST_GRIP:  # Along a bare corridor, stay where the graph expects.
                along = Pose(fit.pose.x, fit.pose.y, fit.weak_direction)
                slide = max(-1.5, min(expected.relative_to(along).x, 1.5))
                fit = target.align(
                    scan, along.compose(Pose(slide))._replace(theta=fit.pose.theta), 0.05, 0.02
                )
            error = np.array(
                [fit.pose.x - expected.x, fit.pose.y - expected.y, wrap(fit.pose.theta - expected.theta)]
            )
            if DEBUG:
                DEBUG(
                    "fit",
                    network,
                    proposal,
                    fit,
                    error @ inverse @ error,
                    _conflict(network, around, target, fit.pose),
                )
            if fit.overlap >= 0.7 * LEAST_OVERLAP and error @ inverse @ error < (1.5 * SIGMAS) ** 2:
                conflict = _conflict(network, around, target, fit.pose)
                if conflict < 1.5 * MOST_CONFLICT:
                    candidates.append((fit.overlap - 3 * conflict, conflict, proposal.older, fit))
    if not candidates:
        return None
    credit, conflict, older, fit = max(candidates, key=lambda candidate: candidate[0])
    if fit.overlap < LEAST_OVERLAP or conflict > MOST_CONFLICT:
        return None
    rivals = [
        other
        for others_credit, _, _, other in candidates
        if others_credit > credit - 0.1 and not same_pose(other.pose, fit.pose)
    ]
    information = fit.information
    if rivals or fit.grip < LEAST_GRIP:
        # All that is known is which corridor this is, and only if no other can be meant.
        along = Pose(fit.pose.x, fit.pose.y, fit.weak_direction)
        across = carried(covariance, -np.array(fit.weak_direction))[1, 1]
        if SIGMAS * math.sqrt(across) > 2 * SURE or any(
            abs(rival.pose.relative_to(along).y) > 0.2 or abs(wrap(rival.pose.theta - fit.pose.theta)) > 0.1
            for rival in rivals
        ):
            return None
        information = open_along(information, fit.weak_direction)
        weight = 0.0
    else:
        weight = min(fit.grip / 6, 1.0) * min(credit / 0.5, 1.5)
    information = floored(information)
    turn_back = -network.poses[older, 2]
    return Loop(
        older,
        newest,
        fit.pose.relative_to(_pose(network, older)),
        carried(information, turn_back),
        carried(np.linalg.inv(information + inverse), turn_back),
        weight,
    )


def _conflict(network: Network, around: list[int], target: Target, pose: Pose) -> float:
    """The larger share that either pass sees through of what the other saw."""
    stretch = network.stretches[-1]
    forwards = _seen_through([(stretch, pose)], target.surface, 3)
    backwards = _seen_through(
        [(network.stretches[index], _pose(network, index).relative_to(pose)) for index in around],
        stretch.surface,
        5,
    )
    return max(forwards, backwards)


def _seen_through(observers: list[tuple[Stretch, Pose]], surface: Floats, every: int) -> float:
    tally = np.zeros((len(surface), 2), np.int64)
    for stretch, pose in observers:
        for sample, offset in zip(stretch.samples[::every], stretch.offsets[::every].tolist(), strict=True):
            witness(horizon_of(sample.surface), surface, *pose.compose(Pose(*offset)).inverse(), tally)
    return np.count_nonzero(tally[:, 1] > tally[:, 0]) / max(np.count_nonzero(tally[:, 0] + tally[:, 1]), 1)


def _evidence_needed(network: Network, loop: Loop, covariance: Floats) -> float:
    if loop.weight == 0 or _radius(covariance) < SURE:
        return 0.0
    shift = _pose(network, loop.older).compose(loop.step).distance_to(_pose(network, loop.newer))
    return 0.5 if shift < 0.3 else 1.6 if shift < 3 else 2.4


def _agree(network: Network, loop: Loop, other: Loop) -> bool:
    """Whether two loops put the newest stretch in the same spot."""
    since = _pose(network, loop.newer).relative_to(_pose(network, other.newer))
    by_other = _pose(network, other.older).compose(other.step).compose(since)
    by_loop = _pose(network, loop.older).compose(loop.step)
    return (
        by_loop.distance_to(by_other) < 0.25 + 0.03 * math.hypot(since.x, since.y)
        and abs(wrap(by_loop.theta - by_other.theta)) < 0.06
    )


def _with_loops(network: Network, loops: list[Loop]) -> Network:
    added = Edges(
        np.array([(loop.older, loop.newer) for loop in loops]),
        np.array([loop.step for loop in loops]),
        np.array([loop.information for loop in loops]),
    )
    edges, poses = joined([network.edges, added]), network.poses
    if added.costs(poses).max() > 50:
        poses = relaxed(poses, edges)
        if DEBUG:
            DEBUG("relax", network, edges.costs(poses).sum(), network.edges.costs(network.poses).sum())
    return replace(
        network,
        poses=poses,
        edges=edges,
        covariances=np.concatenate([network.covariances, [loop.covariance for loop in loops]]),
        loops=joined([network.loops, added]),
    )
