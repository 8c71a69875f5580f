"""The map for other programs: an occupancy grid drawn from the archive, and GeoJSON."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import yaml
from PIL import Image, ImageDraw

from placecell.drivers.files import replacing
from placecell.drivers.types import Floats, Octets
from placecell.maps.building import Building
from placecell.maps.painting import paint

WALL, UNKNOWN, FREE = 0, 205, 254
MOST_CELLS = 25_000_000
_REACH = 15.0
_DRIVEN_WIDTH = 0.3
_PASSES_PER_HIT = 6
"""Beams that graze a wall pass through its cells, so one hit outweighs several passes."""


class Occupancy(NamedTuple):
    image: Octets
    """`WALL`, `FREE` or `UNKNOWN`, with the greatest y in the first row."""
    x: float
    y: float
    """The lower left corner."""
    cell: float

    def walls(self) -> Floats:
        """(n, 2): the centres of the occupied cells."""
        centres: Floats = (np.argwhere(self.image[::-1].T == WALL) + 0.5) * self.cell + (self.x, self.y)
        return centres


def occupancy(building: Building, cell: float = 0.05) -> Occupancy:
    """The current samples on a grid. The cell is doubled until there are at most `MOST_CELLS`."""
    track = building.track
    ids = np.flatnonzero(track.current).tolist()
    if not ids:
        return Occupancy(np.full((1, 1), UNKNOWN, np.uint8), 0.0, 0.0, cell)

    def scans() -> Iterator[Floats]:
        """One at a time, since together they outweigh the grid."""
        for track_id in ids:
            points = building.archive[track_id].points
            yield track.pose(track_id).transform(points[np.hypot(*points.T) < _REACH])

    origins = track.poses[ids, :2]
    extremes = np.vstack([origins, *((scan.min(axis=0), scan.max(axis=0)) for scan in scans() if len(scan))])
    low, high = np.floor(extremes.min(axis=0) - 0.5), extremes.max(axis=0) + 0.5
    while math.prod((high - low) / cell + 1) > MOST_CELLS:
        cell *= 2
    columns, rows = ((high - low) / cell + 1).astype(np.int64).tolist()
    image = _driven_ground((track.poses[track.links, :2] - low) / cell, rows, columns, cell)
    counts = np.zeros((rows, columns, 2), np.uint16)
    for origin, scan in zip(((origins - low) / cell).tolist(), scans(), strict=True):
        paint(counts, (scan - low) / cell, *origin)
    hits, passes = counts[::-1, :, 0], counts[::-1, :, 1]
    image[passes > 0] = FREE
    passes //= _PASSES_PER_HIT
    image[hits > passes] = WALL
    return Occupancy(image, float(low[0]), float(low[1]), cell)


def _driven_ground(segments: Floats, rows: int, columns: int, cell: float) -> Octets:
    """Down a long corridor no beam returns from straight ahead, but the robot has been there."""
    picture = Image.new("L", (columns, rows), UNKNOWN)
    pen = ImageDraw.Draw(picture)
    for segment in segments.reshape(-1, 4).tolist():
        pen.line(segment, FREE, math.ceil(_DRIVEN_WIDTH / cell))
    return np.array(picture)[::-1].copy()


def wall_cells(building: Building, cell: float = 0.05) -> Floats:
    return occupancy(building, cell).walls()


def write_png(path: Path, building: Building, cell: float) -> Occupancy:
    grid = occupancy(building, cell)
    with replacing(path) as draft:
        Image.fromarray(grid.image).save(draft, "PNG")
    return grid


def write_ros_map(path: Path, building: Building, cell: float) -> Occupancy:
    """A map server's YAML file and its PGM, both named after `path`."""
    grid, picture = occupancy(building, cell), path.with_suffix(".pgm")
    description = {
        "image": picture.name,
        "mode": "trinary",
        "resolution": grid.cell,
        "origin": [grid.x, grid.y, 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    }
    with replacing(picture) as draft:
        Image.fromarray(grid.image).save(draft, "PPM")
    with replacing(path.with_suffix(".yaml") if path.suffix.lower() == ".pgm" else path) as draft:
        draft.write_text(yaml.safe_dump(description, sort_keys=False, default_flow_style=None))
    return grid


def write_geojson(path: Path, building: Building, cell: float) -> Occupancy:
    """Coordinates are metres in the map's frame, not degrees on the Earth."""
    track, places, grid = building.track, building.places, occupancy(building, cell)
    positions = track.poses[:, :2]
    features = [
        _feature("MultiPoint", grid.walls(), kind="walls", cell=grid.cell),
        _feature("MultiLineString", positions[track.links], kind="track"),
    ]
    for place, medoid in enumerate(places.medoids.tolist()):
        attention = float(places.attention[medoid])
        features.append(_feature("Point", positions[medoid], kind="place", place=place, attention=attention))
    for ends in places.edges.tolist():
        features.append(_feature("LineString", positions[places.medoids[ends]], kind="edge", places=ends))
    for station in building.stations:
        *position, theta = station.pose(track)
        features.append(
            _feature(
                "Point", np.array(position), kind="station", name=station.name, theta=theta, home=station.home
            )
        )
    for zone in building.zones:
        ring = zone.polygon(track)[[*range(len(zone.corners)), 0]]
        clockwise = ring[:-1, 0] @ ring[1:, 1] < ring[1:, 0] @ ring[:-1, 1]
        ring = ring[::-1] if clockwise else ring
        features.append(
            _feature("Polygon", ring[None], kind="zone", name=zone.name, zone=zone.kind, speed=zone.speed)
        )
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))
    return grid


def _feature(shape: str, coordinates: Floats, **properties: object) -> dict[str, Any]:
    geometry = {"type": shape, "coordinates": coordinates.round(3).tolist()}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
