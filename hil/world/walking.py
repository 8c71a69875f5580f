"""One step of every person. A walker is a row with the columns named below."""

import math

from placecell.drivers.compiled import kernel, subkernel
from placecell.drivers.types import Floats
from placecell.hil.world.gaps import BOX, Box, box_at, point_gap

X, Y, HEADING, STRIDE, PLACE, DIRECTION, PACE, SIDE, RESTING, THWARTED = range(10)
"""`PLACE` indexes the way and `DIRECTION` is ±1 along it. `RESTING` and `THWARTED` are seconds."""
COLUMNS = 10
RADIUS = 0.2
"""Feet included: any touch of this disc is a contact, though sensors find only the legs."""
LEG = 0.065
PERSONAL_SPACE = RADIUS + 0.12
PATIENCE = 3.0
LOOK_AHEAD = 0.9


@subkernel
def _room(clearance: Floats, resolution: float, boxes: Floats, x: float, y: float) -> float:
    row, column = int(y / resolution + 0.5), int(x / resolution + 0.5)
    if not (0 <= row < clearance.shape[0] and 0 <= column < clearance.shape[1]):
        return 0.0
    room: float = clearance[row, column]
    for k in range(len(boxes)):
        if abs(boxes[k, 0] - x) + abs(boxes[k, 1] - y) < 3:
            room = min(room, point_gap(box_at(boxes, k), x, y))
    return room


@subkernel
def _aim(walkers: Floats, i: int, way: Floats) -> float:
    """Move the walker's place along the way until it is well ahead, and return the bearing to it."""
    place = int(walkers[i, PLACE])
    for _ in range(20):
        if math.hypot(way[place, 0] - walkers[i, X], way[place, 1] - walkers[i, Y]) > LOOK_AHEAD:
            break
        place = (place + int(walkers[i, DIRECTION])) % len(way)
        walkers[i, THWARTED] = 0.0
    walkers[i, PLACE] = place
    x = way[place, 0] + walkers[i, SIDE] * way[place, 2]
    y = way[place, 1] + walkers[i, SIDE] * way[place, 3]
    return math.atan2(y - walkers[i, Y], x - walkers[i, X])


@kernel(f"void(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8, f8[:, ::1], {BOX}, f8)")
def walk(
    walkers: Floats, way: Floats, clearance: Floats, resolution: float, boxes: Floats, robot: Box, dt: float
) -> None:
    """Follow `way` (x, y, and the free offset to its left), round walls, boxes and `robot`."""
    for i in range(len(walkers)):
        if walkers[i, RESTING] > 0:
            walkers[i, RESTING] -= dt
            continue
        x, y, step = walkers[i, X], walkers[i, Y], walkers[i, PACE] * dt
        bearing = _aim(walkers, i, way)
        least_room = min(RADIUS, _room(clearance, resolution, boxes, x, y))
        least_space = min(PERSONAL_SPACE, point_gap(robot, x, y) + step / 4)
        for attempt in range(9):
            heading = bearing + 0.4 * ((attempt + 1) // 2) * (1 - 2 * (attempt & 1))
            to_x, to_y = x + step * math.cos(heading), y + step * math.sin(heading)
            if (
                point_gap(robot, to_x, to_y) >= least_space
                and _room(clearance, resolution, boxes, to_x, to_y) >= least_room
            ):
                walkers[i, X], walkers[i, Y], walkers[i, HEADING] = to_x, to_y, heading
                walkers[i, STRIDE] += step
                break
        walkers[i, THWARTED] += dt
        if walkers[i, THWARTED] > PATIENCE:
            walkers[i, DIRECTION], walkers[i, THWARTED] = -walkers[i, DIRECTION], 0.0
            walkers[i, PLACE] = (walkers[i, PLACE] + 3 * walkers[i, DIRECTION]) % len(way)


@kernel("void(f8[:, ::1], f8[:, ::1], f8[:, ::1])")
def shape(walkers: Floats, bodies: Floats, legs: Floats) -> None:
    """Write each walker's disc into `bodies`, and two swinging discs into `legs`."""
    for i in range(len(walkers)):
        x, y = walkers[i, X], walkers[i, Y]
        cos, sin = math.cos(walkers[i, HEADING]), math.sin(walkers[i, HEADING])
        swing = 0.09 * math.sin(walkers[i, STRIDE] * math.tau / 1.4)
        bodies[i, 0], bodies[i, 1], bodies[i, 2] = x, y, RADIUS
        for leg in range(2):
            side = 1 - 2 * leg
            legs[2 * i + leg, 0] = x + side * (swing * cos - 0.1 * sin)
            legs[2 * i + leg, 1] = y + side * (swing * sin + 0.1 * cos)
            legs[2 * i + leg, 2] = LEG
