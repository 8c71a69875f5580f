"""The inner loop of `Sonar`."""

import math

import numpy as np

from placecell.drivers.compiled import kernel, subkernel
from placecell.drivers.types import Floats

X, Y, COS, SIN, RANGE, RANGE_BEFORE, TIME = range(7)
"""A disc's latest reading, in the odometry frame."""
REACH = 2.0
FRESH = 0.8
"""Seconds for which a reading vouches for its cone."""
_HALF_ANGLE = math.radians(15)
_TOLERANCE, _SHORT = 0.1, 0.04
_ARC_POINTS, _MOST_POINTS = 9, 300
_RADIUS = 0.02


@subkernel
def _range_in_cone(readings: Floats, disc: int, x: float, y: float, widened: float) -> float:
    dx, dy = x - readings[disc, X], y - readings[disc, Y]
    along = readings[disc, COS] * dx + readings[disc, SIN] * dy
    across = readings[disc, COS] * dy - readings[disc, SIN] * dx
    return math.sqrt(dx * dx + dy * dy) if abs(across) < widened * _HALF_ANGLE * along else math.inf


@kernel("f8[:, ::1](f8[:, ::1], f8[:, ::1], f8[:, ::1], f8, f8, f8)")
def hear(before: Floats, readings: Floats, hits: Floats, now: float, x: float, y: float) -> Floats:
    """The points that stay of `before`, and arcs for the readings made `now` that no laser hit explains."""
    points, count = np.full((len(before) + _ARC_POINTS * len(readings), 3), _RADIUS), 0
    for row in range(len(before)):
        points[row, 0], points[row, 1] = before[row, 0], before[row, 1]
    total = len(before)
    for disc in range(len(readings)):
        echo = readings[disc, RANGE]
        if readings[disc, TIME] != now or echo >= REACH:
            continue
        for hit in range(len(hits)):
            if abs(_range_in_cone(readings, disc, hits[hit, 0], hits[hit, 1], 1.6) - echo) < _TOLERANCE:
                break
        else:
            for part in range(_ARC_POINTS):
                angle = 0.95 * _HALF_ANGLE * (2 * part / (_ARC_POINTS - 1) - 1)
                along, across = echo * math.cos(angle), echo * math.sin(angle)
                points[total, 0] = (
                    readings[disc, X] + readings[disc, COS] * along - readings[disc, SIN] * across
                )
                points[total, 1] = (
                    readings[disc, Y] + readings[disc, SIN] * along + readings[disc, COS] * across
                )
                total += 1

    for row in range(max(0, total - _MOST_POINTS), total):
        px, py = points[row, 0], points[row, 1]
        stays = (px - x) ** 2 + (py - y) ** 2 < (REACH + 0.6) ** 2
        for disc in range(len(readings)):
            echo, age = readings[disc, RANGE], now - readings[disc, TIME]
            # Echoes get lost, so one long reading proves nothing.
            clear = min(echo, readings[disc, RANGE_BEFORE], REACH) - _SHORT
            stays &= age > FRESH or _range_in_cone(readings, disc, px, py, 0.92) >= clear
            if age == 0 and row < len(before) and echo < REACH:  # A new echo stands in for older ones.
                stays &= abs(_range_in_cone(readings, disc, px, py, 1.03) - echo) > _TOLERANCE
        points[count, 0], points[count, 1] = px, py
        count += stays
    return points[:count]
