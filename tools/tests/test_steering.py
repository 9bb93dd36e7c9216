"""A desk steers two emulated satellites, which pass for two minutes in every thousand seconds."""

import json

import numpy as np
import pytest
from PIL import Image
from steering_kit import flying

from flycube_ground.views import MissionRequest
from flycube_payload.errors import InputError
from flycube_tools.mission import Mission
from flycube_tools.steering import round_models
from flycube_tools.steering.orders import Order
from flycube_tools.workload import Workload, load_weights

PERIOD_S = 1000
SETTINGS = {
    "satellites": 2,
    "ground_station": True,
    "orbits": {
        "source": "plan",
        "contacts": [
            (0, node, start_s + 300 * node, start_s + 300 * node + 120)
            for start_s in range(0, 60 * PERIOD_S, PERIOD_S)
            for node in (1, 2)
        ],
    },
    "data": {"synthetic_tiles": 300, "tile_px": 16},
    "training": {"learner": "closed-form", "local_steps": 20},
    "features": {"filters": 2, "shape_filters": 0, "texture_mixes": 0, "colour_mixes": 8},
    "algorithm": {"name": "fedavg", "rounds": 3, "reply_timeout_s": 20_000},
}
BASE = Mission.model_validate(SETTINGS)


@pytest.fixture
def fleet(tmp_path):
    with flying(BASE, tmp_path) as fleet:
        yield fleet


def send(fleet, toml="name = 'trial'"):
    return fleet.desk.send_up(MissionRequest(toml=toml)).id


def finish(fleet):
    fleet.run_until(lambda: fleet.mission.state != "running")
    assert fleet.mission.state == "finished", fleet.mission.reason
    fleet.run_for(5)


def queued(fleet):
    return [o.name for store in fleet.network.stores.values() for o in store.outgoing()]


def tensors(path):
    return {name: tensor.tobytes() for name, tensor in load_weights(path).items()}


def on_board(fleet):
    return [tensors(fleet.folder / str(node) / "model.safetensors") for node in (1, 2)]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with flying(BASE, tmp_path_factory.mktemp("undisturbed")) as fleet:
        fleet.desk.start(send(fleet))
        finish(fleet)
        return tensors(fleet.desk.model_path(1, None))


def test_a_mission_sent_out_of_contact_runs_across_passes(fleet):
    number = send(fleet)
    assert (fleet.mission.state, fleet.mission.held_by) == ("sending", [])
    waiting = fleet.desk.view().transfers
    assert [(t.node_id, t.direction, t.bytes_done, t.passes_left) for t in waiting] == [
        (1, "up", 0, 1),
        (2, "up", 0, 1),
    ]
    fleet.run_for(500)
    assert (fleet.mission.state, fleet.mission.held_by) == ("sending", [1])
    fleet.run_for(500)
    assert fleet.mission.state == "ready"

    fleet.desk.start(number)
    finish(fleet)
    rounds = fleet.mission.rounds
    assert [(r.number, r.contributors) for r in rounds] == [(n, [1, 2]) for n in range(4)]
    assert rounds[-1].utc_s - rounds[0].utc_s > PERIOD_S
    final = fleet.desk.model_path(number, None)
    assert rounds[-1].accuracy == Workload.prepare(BASE).score(load_weights(final)) > 0.4
    assert on_board(fleet) == [tensors(final)] * 2


def test_a_paused_mission_is_silent_and_loses_nothing(fleet, undisturbed):
    fleet.desk.start(send(fleet))
    fleet.run_until(lambda: len(fleet.mission.rounds) == 2, step_s=1)
    assert fleet.desk.view().transfers, "the round's result is still to go up"
    fleet.desk.pause(1)
    fleet.run_for(2 * PERIOD_S)
    assert queued(fleet) == []
    fleet.network.reboot(0)
    fleet.network.reboot(2)
    fleet.run_for(25 * PERIOD_S)  # Longer than the mission's timeout.
    assert queued(fleet) == []
    assert (fleet.mission.state, len(fleet.mission.rounds)) == ("paused", 2)
    fleet.desk.start(1)
    finish(fleet)
    assert on_board(fleet) == [undisturbed] * 2


def test_reboots_of_both_ends_change_nothing(fleet, undisturbed):
    fleet.desk.start(send(fleet))
    # Just after a pass opens, when objects are on the air.
    for pass_start_s, node in [(300, 1), (600, 2), (1300, 0), (1600, 2), (2300, 1), (2600, 0)]:
        fleet.run_for(pass_start_s + 0.3 - fleet.now_s())
        assert fleet.mission.state == "running"
        fleet.network.reboot(node)
    fleet.run_for(10)
    finish(fleet)
    assert [r.number for r in fleet.mission.rounds if r.accuracy] == [0, 1, 2, 3]
    assert on_board(fleet) == [undisturbed] * 2


def test_a_stopped_mission_makes_way_and_a_replayed_order_does_nothing(fleet, undisturbed):
    stores = fleet.network.stores
    first, second = send(fleet), send(fleet)
    fleet.desk.start(first)
    [run] = [o for o in stores[0].outgoing() if "/run/" in o.name]
    old_order = stores[0].outgoing_data(run.id)
    fleet.run_until(lambda: fleet.desk.view().missions[1].rounds)
    with pytest.raises(InputError, match="Mission 1 is running"):
        fleet.desk.start(second)
    fleet.desk.stop(first)
    with pytest.raises(InputError, match="stopped"):
        fleet.desk.start(first)
    fleet.run_for(2 * PERIOD_S)
    stores[1].accept(0, "order/replayed", old_order)
    fleet.run_for(10)
    assert queued(fleet) == []
    assert not any(store.missions() for store in stores.values())

    fleet.desk.start(second)
    finish(fleet)
    assert on_board(fleet) == [undisturbed] * 2
    assert fleet.desk.model_path(first, 0).exists()


def test_satellites_return_to_an_earlier_model_and_label_with_it(tmp_path):
    tiles = tmp_path / "tiles"
    tiles.mkdir()
    data = SETTINGS["data"] | {"new_tiles": tiles, "scan_interval_s": 200}
    with flying(Mission.model_validate(SETTINGS | {"data": data}), tmp_path) as fleet:
        fleet.desk.start(send(fleet))
        finish(fleet)
        final, earlier = (tensors(fleet.desk.model_path(1, number)) for number in (None, 1))
        assert final != earlier
        fleet.desk.return_to(1, 1)
        fleet.run_for(PERIOD_S)
        fleet.network.reboot(0)
        fleet.network.reboot(1)
        Image.fromarray(np.zeros((16, 16, 3), np.uint8)).save(tiles / "new.png")
        fleet.run_for(3 * PERIOD_S)
        assert on_board(fleet) == [earlier] * 2
        assert tensors(fleet.desk.model_path(1, None)) == earlier
        totals = json.loads((tmp_path / "0" / "new_tiles.json").read_text())["satellites"]
        assert all("new.png" in str(totals[node]) for node in "12")


def test_only_the_latest_models_are_kept(fleet, monkeypatch):
    monkeypatch.setattr(round_models, "KEPT_MODELS", 2)
    fleet.desk.start(send(fleet))
    finish(fleet)
    assert fleet.desk.model_path(1, 2).exists()
    with pytest.raises(InputError, match="last 2 rounds"):
        fleet.desk.return_to(1, 1)
    for unknown in [(1, 9), (2, None)]:
        with pytest.raises(LookupError):
            fleet.desk.model_path(*unknown)


def test_a_long_transfer_shows_its_progress_and_passes(tmp_path):
    short = [(a, b, start_s, start_s + 4) for a, b, start_s, _ in SETTINGS["orbits"]["contacts"]]
    changes = {"orbits": {"source": "plan", "contacts": short}, "features": {"filters": 12}}
    with flying(Mission.model_validate(SETTINGS | changes), tmp_path) as fleet:
        fleet.desk.start(send(fleet))
        for direction in ("down", "up"):

            def partly(direction=direction):
                transfers = fleet.desk.view().transfers
                return [t for t in transfers if t.direction == direction and t.bytes_done > 500]

            fleet.run_until(partly)
            [transfer] = partly()
            assert "total" in transfer.name
            assert transfer.bytes_done < transfer.bytes_total
            assert transfer.passes_left >= 1


def test_a_bundled_bench_mission_just_works(fleet):
    listed = fleet.desk.view().bundled
    assert {"console", "demo", "fast"} <= set(listed)
    assert not {"autoflsat", "backbone"} & set(listed)
    fleet.desk.start(fleet.desk.send_up(MissionRequest(name="fast")).id)
    finish(fleet)
    assert fleet.mission.rounds[-1].contributors == [1, 2]


@pytest.mark.parametrize(
    ("request_fields", "complaint"),
    [
        ({}, "Give a bundled"),
        ({"name": "../missions/demo.toml"}, "No bundled mission"),
        ({"toml": "rounds = ["}, "not valid TOML"),
        ({"toml": "algorithm.runds = 2"}, "Did you mean algorithm.rounds"),
        ({"toml": "colour = 2"}, "colour is not a setting"),
        ({"toml": "data = 2"}, "should be a table"),
        ({"toml": "dataset = 'tiles'"}, "names a path"),
        ({"toml": "data.new_tiles = 'tiles'"}, "names a path"),
        ({"toml": "features.backbone = 'resnet18'"}, "needs weights"),
        ({"toml": "training.learner = 'sgd'\nmodel.name = 'mine:net'"}, "names code"),
        ({"toml": "data = {synthetic_tiles = 100000, tile_px = 256}"}, "fill the memory"),
    ],
)
def test_bad_missions_are_refused(fleet, request_fields, complaint):
    with pytest.raises(InputError, match=complaint):
        fleet.desk.send_up(MissionRequest(**request_fields))
    assert not fleet.desk.view().missions


def test_a_mission_that_raises_fails_and_the_next_one_flies(fleet):
    fleet.desk.start(send(fleet, "data.classes = ['cat', 'dog']"))
    fleet.run_for(10)
    assert fleet.mission.state == "failed"
    assert "data.classes lacks" in fleet.mission.reason
    fleet.desk.start(send(fleet))
    finish(fleet)


def test_a_satellite_checks_orders_itself_and_reports_refusals(fleet):
    send(fleet)
    store = fleet.network.stores[0]
    [queued] = store.outgoing()
    order = Order.unpack(store.outgoing_data(queued.id))
    order.settings["data"]["new_tiles"] = "elsewhere"
    store.settle(queued.name, [2])
    store.post([2], queued.name, order.pack())
    store.post([1], "order/from-a-later-release", b"\x92\x02\x80")
    fleet.run_for(PERIOD_S)
    assert (fleet.mission.state, fleet.mission.held_by) == ("ready", [1])
    assert fleet.mission.reason.startswith("Satellite 2: data.new_tiles names a path")
    assert any(node == 1 and "has format 2" in text for _, node, _, text in fleet.events)
