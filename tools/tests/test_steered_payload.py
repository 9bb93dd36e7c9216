"""`flycube payload --steered` in real time, with emulated boards on pseudo-terminals."""

import asyncio
import json
import os
import time
from contextlib import closing

import pytest

from flycube_ground.views import MissionRequest
from flycube_payload.compute import WorkerComputer
from flycube_payload.link.serial_port import open_link
from flycube_payload.store import Store
from flycube_tools.mission_file import load_mission
from flycube_tools.steering import MissionDesk

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")

FLEET = """
satellites = 1
ground_station = true
data = { tile_px = 16, synthetic_tiles = 120 }
training = { learner = "closed-form" }
features = { filters = 0, colour_mixes = 4 }
algorithm = { name = "merge" }
"""


def test_a_steered_payload_flies_what_the_desk_sends(flycube, tmp_path):
    (tmp_path / "fleet.toml").write_text(FLEET)
    flycube.succeeds("keys", "new", "keys")
    boards = flycube.start("emulate", "--satellites", 1, "--ground", "--keys", "keys", "--json")
    ports = json.loads(boards.stdout.readline())["ports"]
    places = ["--port", ports["1"], "--keys", "keys", "--store", "1.sqlite", "--out", "1"]
    satellite = flycube.start("payload", "fleet.toml", "--steered", *places)
    fleet = load_mission(str(tmp_path / "fleet.toml"))

    async def steer(store):
        async with asyncio.timeout(200), open_link(ports["0"], tmp_path / "keys", store) as link:
            desk = MissionDesk(
                tmp_path, fleet, store, link, None, WorkerComputer(), time.time, lambda *_: None
            )
            running = asyncio.create_task(desk.run())
            desk.start(desk.send_up(MissionRequest(toml="seed = 7")).id)
            while desk.view().missions[0].state == "running":
                await store.changed()
            running.cancel()
            return desk.model_path(1, None)

    with closing(Store()) as store:
        model = asyncio.run(steer(store))
    assert any(line.startswith("Finished") for line in satellite.stderr)
    satellite.terminate()
    assert satellite.wait(timeout=60) == 0
    assert (tmp_path / "1" / "model.safetensors").read_bytes() == model.read_bytes()
