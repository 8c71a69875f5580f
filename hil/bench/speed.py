"""`placecell bench speed`: the core's costs in a taught building, and again at ten times its size."""

import asyncio
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np

from placecell.daemon import protocol
from placecell.daemon.cli.output import Json, print_json, print_table, progress
from placecell.daemon.events import TICK, CoreEvent, Effect, SaveJob
from placecell.daemon.navigation.terrain import Terrain
from placecell.daemon.shell.history import History
from placecell.daemon.shell.network.walls import WallPictures
from placecell.daemon.shell.storage import Storage
from placecell.drivers.laser.scip import ScipDecoder
from placecell.hil.bench.data import data_folder
from placecell.hil.bench.localising import standing
from placecell.hil.commands.options import FloorName, Seed
from placecell.hil.trial import Lesson, Trial
from placecell.hil.world.floor import Floor
from placecell.hil.world.plans import load_floor
from placecell.hil.world.shapes import POWERBOT
from placecell.maps.building import Building
from placecell.maps.placing import build_places
from placecell.maps.track import Track

SCALES = (1.0, 0.55, 0.65, 0.75, 0.85, 1.15, 1.3, 1.45, 1.6, 1.75)
PAST_JOBS = (100, 100_000)
DELIVERIES = 4


def speed(
    *, floor: FloorName = "office", seed: Seed = 0, data: Path | None = None, json: Json = False
) -> None:
    """The core's costs in CPU milliseconds, at the usual size and at ten times it; and decoding a scan.

    `bench footprint` and `bench interface` time the real daemon from outside.

    Parameters
    ----------
    data
        The public data, beside which the real captures lie. Default: $PLACECELL_DATA.
    """
    decoding = _decoding(data_folder(data).parent / "devices" / "captures" / "scip-urg04lx-md.bin")
    plan = load_floor(floor)
    usual = Trial(plan, seed).teach().lesson
    sizes = zip((usual, usual._replace(building=tenfold(usual.building))), PAST_JOBS, strict=True)
    small, large = (
        _on_the_rig(plan, seed, lesson) | _with_history(lesson.building, jobs)
        for lesson, jobs in progress(sizes, "Timing", 2)
    )
    if json:
        print_json({"usual": small, "tenfold": large, "microseconds_to_decode_a_scan": decoding})
        return
    rows = ([name.replace("_", " "), small[name], large[name], large[name] / small[name]] for name in small)
    print_table(["", "usual", "tenfold", "ratio"], rows)
    print()
    print_table(["decoding a 682-step scan", "µs"], decoding.items())


def tenfold(building: Building) -> Building:
    """The building beside nine copies, each at another scale so that they can be told apart."""
    track, count = building.track, len(building.track)
    spacing = 2 * np.ptp(track.poses[:, :2], axis=0) + 20
    offsets = [(*(spacing * divmod(copy, 3)), 0.0) for copy in range(len(SCALES))]
    whole = Track(
        np.vstack([track.poses * (scale, scale, 1) + at for scale, at in zip(SCALES, offsets, strict=True)]),
        np.vstack([track.links + copy * count for copy in range(len(SCALES))]),
        np.vstack([track.clearance * scale for scale in SCALES]),
        np.tile(track.silent, len(SCALES)),
        np.tile(track.current, len(SCALES)),
    )
    archive = tuple(
        replace(sample, surface=sample.surface * (scale, scale, 1, 1), signature=sample.signature * scale)
        for scale in SCALES
        for sample in building.archive
    )
    places = build_places(whole, archive, np.tile(building.places.attention, len(SCALES)))
    return replace(building, track=whole, archive=archive, places=places)


def _on_the_rig(floor: Floor, seed: int, lesson: Lesson) -> dict[str, float]:
    trial, building = Trial(floor, seed).recall(lesson), lesson.building
    rig, step, costs = trial.rig, trial.rig.robot.step, list[float]()

    def timed_step(event: CoreEvent) -> list[Effect]:
        start = time.thread_time()
        effects = step(event)
        costs.append(1000 * (time.thread_time() - start))
        return effects

    def route() -> None:
        terrain = Terrain(building, POWERBOT, rig.settings.driving.max_speed)
        terrain.take_roads(roads)
        terrain.route(0.0, building.stations[0].track_id, building.stations[-1])

    roadworks = Terrain(building, POWERBOT, rig.settings.driving.max_speed).roadworks()
    roads = roadworks()
    began = rig.now
    with patch.object(rig.robot, "step", timed_step):
        list(trial.run(DELIVERIES))
    figures = {
        "places": len(building.places),
        "ms_a_cycle_driving": sum(costs) * TICK / (rig.now - began),
        "ms_a_step_p99.9": float(np.percentile(costs, 99.9)),
        "ms_longest_step": max(costs),
        "ms_first_route": _best(route, 10),
        "ms_roads_on_the_worker": _best(roadworks),
        "ms_status": _best(lambda: msgspec.json.encode(rig.ask(protocol.Status())), 100),
        "ms_snapshot": _best(lambda: msgspec.json.encode(rig.ask(protocol.Snapshot())), 10),
        "ms_first_picture": _best(
            lambda: asyncio.run(WallPictures(lambda: building).answer(protocol.Walls()))
        ),
    }
    return figures | {"s_to_find_itself": standing(trial, turns=(2.0,))["median_s_to_find"]}


def _with_history(building: Building, jobs: int) -> dict[str, float]:
    ended = (
        protocol.Job(n, building.stations[0].name, state=protocol.JobState.DONE) for n in range(1, jobs + 1)
    )
    with tempfile.TemporaryDirectory() as folder, closing(Storage(folder)) as storage:
        storage.commit(SaveJob(protocol.JobEvent(job.id, 0.0, "Arrived.", job)) for job in ended)
        with closing(History(Path(folder))) as history:
            return {
                "past_jobs": jobs,
                "ms_load_jobs_at_start": _best(storage.load, 10),
                "ms_list_jobs": _best(lambda: history.answer(protocol.Jobs()), 100),
                "ms_explain_a_job": _best(lambda: history.answer(protocol.Explain(job=jobs // 2)), 100),
            }


def _decoding(capture: Path) -> dict[str, float]:
    frame, decoder = capture.read_bytes().partition(b"\n\n")[2], ScipDecoder()
    figures = {"placecell": 1000 * _best(lambda: decoder.feed(frame), 2000)}
    try:
        from hokuyolx import HokuyoLX
    except ImportError:
        return figures
    peer = HokuyoLX.__new__(HokuyoLX)  # Its constructor connects to a laser.
    return figures | {
        "hokuyolx": 1000 * _best(lambda: peer._process_scan_data(frame.decode().split()[3:], False), 20)
    }


def _best(action: Callable[[], object], number: int = 1) -> float:
    """CPU milliseconds a call, in the best of five rounds."""
    return 1000 * min(timeit.repeat(action, timer=time.process_time, repeat=5, number=number)) / number
