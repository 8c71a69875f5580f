"""Ray casting against the plan's cells, boxes and discs.

A box is a row `x, y, cos, sin, half length, half width`; a disc is `x, y, radius`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from placecell.drivers.compiled import kernel, subkernel
from placecell.drivers.types import Bools, Floats, Octets

MISSED = 1e9
SCENERY = "u1[:, :, ::1], i1[:, :, ::1], f8, f8[:, ::1], f8[:, ::1]"


def free_squares(solid: Bools) -> Octets:
    """For each quadrant and cell, the side of the largest free square that starts there and extends so."""
    sides = np.zeros((4, *solid.shape), np.uint8)
    _grow_squares(solid, sides)
    return sides


@kernel("void(b1[:, ::1], u1[:, :, ::1])")
def _grow_squares(solid: Bools, sides: Octets) -> None:
    rows, columns = solid.shape
    for quadrant in range(4):
        right, up = 1 - 2 * (quadrant & 1), 1 - (quadrant & 2)
        for i in range(1, rows - 1):
            y = rows - 1 - i if up > 0 else i
            for j in range(1, columns - 1):
                x = columns - 1 - j if right > 0 else j
                if not solid[y, x]:
                    beside = min(sides[quadrant, y + up, x], sides[quadrant, y, x + right])
                    sides[quadrant, y, x] = min(254, min(beside, sides[quadrant, y + up, x + right])) + 1


@subkernel
def _to_cells(
    leaps: Octets, normals: NDArray[np.int8], x: float, y: float, dx: float, dy: float, reach: float
) -> tuple[float, float]:
    """In cells. Each leap ends exactly on the edge of a free square."""
    quadrant = (dx < 0) + 2 * (dy < 0)
    right, up = -1.0 if dx < 0 else 1.0, -1.0 if dy < 0 else 1.0
    # Along a cell's very edge, rounding would never let the ray cross it.
    dx, dy = right * max(abs(dx), 1e-5), up * max(abs(dy), 1e-5)
    per_x, per_y = 1 / dx, 1 / dy
    column, row, travelled = int(x), int(y), 0.0
    if not (0 <= row < leaps.shape[1] and 0 <= column < leaps.shape[2]):
        return 0.0, 1.0
    while leaps[quadrant, row, column]:
        side = leaps[quadrant, row, column]
        to_x = (column + (dx < 0) + right * side - x) * per_x
        to_y = (row + (dy < 0) + up * side - y) * per_y
        travelled = max(travelled, min(to_x, to_y)) + 1e-5
        if travelled > reach:
            return MISSED, 0.0
        column, row = int(x + dx * travelled), int(y + dy * travelled)
    before = max(0.0, travelled - 1.0)
    column, row = int(x + dx * before), int(y + dy * before)
    return travelled, abs(normals[row, column, 0] * dx + normals[row, column, 1] * dy) / 127


@subkernel
def _to_box(boxes: Floats, k: int, x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    cos, sin, x, y = boxes[k, 2], boxes[k, 3], boxes[k, 0] - x, boxes[k, 1] - y
    along, across = cos * dx + sin * dy, cos * dy - sin * dx
    if abs(x * dy - y * dx) > boxes[k, 4] * abs(across) + boxes[k, 5] * abs(along):
        return MISSED, 0.0
    if x * dx + y * dy < -boxes[k, 4] - boxes[k, 5]:
        return MISSED, 0.0
    to_end = ((cos * x + sin * y) * math.copysign(1.0, along) - boxes[k, 4]) / max(abs(along), 1e-12)
    to_side = ((cos * y - sin * x) * math.copysign(1.0, across) - boxes[k, 5]) / max(abs(across), 1e-12)
    if max(to_end, to_side) < 0:
        return MISSED, 0.0
    return (to_end, abs(along)) if to_end > to_side else (to_side, abs(across))


@subkernel
def _to_disc(discs: Floats, k: int, x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    x, y = discs[k, 0] - x, discs[k, 1] - y
    ahead, half_chord_squared = x * dx + y * dy, discs[k, 2] ** 2 - (x * dy - y * dx) ** 2
    if ahead < 0 or half_chord_squared < 0:
        return MISSED, 0.0
    half_chord = math.sqrt(half_chord_squared)
    return max(0.0, ahead - half_chord), half_chord / discs[k, 2]


@kernel(f"void({SCENERY}, f8[:, ::1], f8[::1], f8, f8[:, ::1])")
def cast(
    leaps: Octets,
    normals: NDArray[np.int8],
    resolution: float,
    boxes: Floats,
    discs: Floats,
    ends: Floats,
    angles: Floats,
    reach: float,
    found: Floats,
) -> None:
    """Cast a fan from a sensor that moves from the pose `ends[0]` to `ends[1]` meanwhile.

    `found[0]` gets each ray's range, or `MISSED`, and `found[1]` the cosine of its angle of incidence.
    """
    count = len(angles)
    rays = np.empty((count, 4))
    for i in range(count):
        share = i / max(1, count - 1)
        x = rays[i, 0] = ends[0, 0] + share * (ends[1, 0] - ends[0, 0])
        y = rays[i, 1] = ends[0, 1] + share * (ends[1, 1] - ends[0, 1])
        bearing = ends[0, 2] + share * (ends[1, 2] - ends[0, 2]) + angles[i]
        dx, dy = rays[i, 2], rays[i, 3] = math.cos(bearing), math.sin(bearing)
        cells, found[1, i] = _to_cells(
            leaps, normals, x / resolution, y / resolution, dx, dy, reach / resolution
        )
        found[0, i] = MISSED if cells == MISSED else cells * resolution
    for k in range(len(boxes)):
        size = max(boxes[k, 4], boxes[k, 5])
        if max(abs(boxes[k, 0] - ends[0, 0]), abs(boxes[k, 1] - ends[0, 1])) < reach + 2 * size:
            for i in range(count):
                distance, facing = _to_box(boxes, k, rays[i, 0], rays[i, 1], rays[i, 2], rays[i, 3])
                if distance < min(found[0, i], reach):
                    found[0, i], found[1, i] = distance, facing
    for k in range(len(discs)):
        if max(abs(discs[k, 0] - ends[0, 0]), abs(discs[k, 1] - ends[0, 1])) < reach + discs[k, 2]:
            for i in range(count):
                distance, facing = _to_disc(discs, k, rays[i, 0], rays[i, 1], rays[i, 2], rays[i, 3])
                if distance < min(found[0, i], reach):
                    found[0, i], found[1, i] = distance, facing
