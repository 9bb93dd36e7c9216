"""Missions on a small battery. The orbit is cut to 15 minutes, and the battery with it."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from flycube_hil.constellation import Constellation
from flycube_payload.errors import InputError
from flycube_payload.orbits.eclipses import eclipses
from flycube_payload.orbits.world import build_world
from flycube_payload.power import battery
from flycube_payload.power.planner import Planner, read_battery_mv
from flycube_payload.power.profile import PAPER_BENCH
from flycube_payload.power.sunlight import sunlight_of
from flycube_tools.deploying.release import _attach
from flycube_tools.mission_file import load_mission
from flycube_tools.mission_power import outlook
from flycube_tools.power import profiles
from flycube_tools.report import render_report
from flycube_tools.runner import run_mission
from flycube_tools.spans import total_s
from flycube_tools.workload import Workload

SMALL = (
    "data.synthetic_tiles=200",
    f"compute={Path(__file__).with_name('slowest_computer.toml')}",
    "training.local_steps=20",
    "training.checkpoint_steps=1",
    "training.batch_size=4",
    "algorithm.rounds=8",
    "algorithm.reply_timeout_s=450",
    "score_every=8",
    "power.period_s=900",
    "power.battery_wh=0.3",
)
BRIEF = ("algorithm.rounds=2", "training.local_steps=10")
ORBITS = ("orbits.source=walker", "power.battery_wh=5")


@cache
def fly(*settings):
    return run_mission(load_mission("low-power", SMALL + settings))


@cache
def unlimited_model():
    mission = load_mission("low-power", SMALL)
    return run_mission(mission.model_copy(update={"power": type(mission.power)()})).weights


def assert_nothing_was_lost(result):
    np.testing.assert_equal(dict(result.weights), dict(unlimited_model()))


def allowed_training_s(result, satellite):
    """From Table 2's draws and the mission's length alone, ending exactly on the floor."""
    power, time_s = result.mission.power, result.mission_time_s
    lit_s = power.period_s * (1 - power.eclipse_fraction)
    orbits, rest_s = divmod(time_s, power.period_s)
    sun_j = power.generation_w * power.period_s * (orbits + min(rest_s / lit_s, 1))
    stored_j = (power.start_charge - power.charge_floor) * power.battery_wh * 3600
    radio_j = (1.613 - 0.760) * total_s(result.sending(satellite))
    return (stored_j + sun_j - 0.760 * time_s - radio_j) / (2.178 - 0.760)


@pytest.mark.parametrize("fidelity", ["modelled", "emulated"])
def test_without_planning_it_browns_out_and_resumes(fidelity):
    result = fly(f"fidelity={fidelity}", "power.planning=false")
    assert all(one["brownouts"] > 0 for one in result.summary()["batteries"])
    assert any("Brown-out" in note.text for note in result.logbook.notes)
    assert_nothing_was_lost(result)


@pytest.mark.parametrize("fidelity", ["modelled", "emulated"])
def test_planning_keeps_the_floor_and_uses_the_energy(fidelity):
    result = fly(f"fidelity={fidelity}")
    batteries = json.loads(json.dumps(result.summary()))["batteries"]
    assert len(batteries) == 2
    for one in batteries:
        assert one["least_charge"] >= 0.3 and one["brownouts"] == 0 and one["paused_s"] > 0
        trained_s = total_s(result.computing(one["satellite"], "train"))
        assert 0.9 <= trained_s / allowed_training_s(result, one["satellite"]) <= 1
    assert not result.logbook.notes
    assert_nothing_was_lost(result)


def test_the_report_plots_the_charge():
    assert '<div id="charge">' in render_report(fly("fidelity=modelled"))


def test_bulk_transfers_wait_for_charge_too():
    heavy = ("codec.name=fp32", "algorithm.rounds=12")
    tight = ("power.generation_w=0.9", "power.start_charge=0.5", "training.local_steps=1")
    for one in fly(*BRIEF, *heavy, *tight).logbook.batteries.values():
        assert one.least_charge >= 0.3
    unplanned = fly(*BRIEF, *heavy, *tight, "power.planning=false")
    assert unplanned.logbook.batteries[1].least_charge < 0.3


def test_the_paper_profile_waits_for_the_sun_of_its_orbit():
    result = fly(*BRIEF, *ORBITS, "orbits.profile=paper", "power.start_charge=0.25")
    assert all(one.paused_s > 0 and not one.brownouts for one in result.logbook.batteries.values())


def test_sunlight_follows_the_orbit_across_days():
    mission = load_mission("low-power", [*ORBITS, "orbits.profile=paper", "orbits.hours=60"])
    world = build_world(mission)
    ends_s, watts = np.array([*sunlight_of(2, mission.power, world).stretches(0, 216_000)]).T
    durations_s = np.diff(ends_s, prepend=0)
    dark = [one for one in eclipses(world.sky.ephemeris) if one.satellite == 1]
    dark_s = sum(one.end_s - one.start_s for one in dark)
    assert durations_s[watts == 0].sum() == pytest.approx(dark_s, abs=10)
    assert durations_s @ watts / 216_000 == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (["power.generation_w=0.7"], "an idle satellite needs"),
        (["power.battery_wh=0.08"], "through an eclipse"),
        (["training.checkpoint_steps=1000", "training.local_steps=1000"], "checkpoint_steps"),
        (["power.profile=missing.toml"], "missing.toml"),
        (["power.start_charge=0.01"], "idling alone takes the battery"),
    ],
)
def test_what_cannot_work_is_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        fly(*settings)


def test_a_profile_gives_the_energy_and_stays_out_of_the_id(tmp_path):
    path = tmp_path / "flat.toml"
    draws = "idle = 1000\ntx = 1000\ntraining = 1000\ntraining-tx = 1000\n"
    path.write_text(f'format_version = 1\nname = "flat"\n[draw_mw]\n{draws}')
    result = fly(*BRIEF, f"power.profile={path}")
    assert result.energy_wh == pytest.approx(result.mission_time_s / 3600)
    assert any("from flat" in line for line in result.assumptions)
    plain = load_mission("low-power", SMALL + BRIEF)
    assert result.workload.mission_id == Workload.prepare(plain).mission_id


def test_a_release_carries_the_profile(tmp_path):
    profiles.save(tmp_path / "ours.toml", PAPER_BENCH)
    mission = load_mission("low-power", [f"power.profile={tmp_path / 'ours.toml'}"])
    settings = mission.model_dump(mode="json")
    attachments = _attach(mission, settings)
    assert attachments == {"profile/ours.toml": tmp_path / "ours.toml"}
    assert settings["power"]["profile"] == "profile/ours.toml"


def test_the_firmware_reads_the_battery_and_enters_low_power():
    charge = 0.5
    with Constellation([1]) as bench:
        bench.fit_battery(1, lambda: battery.voltage_mv(charge))
        link = bench.hosts[1].endpoint
        assert bench.loop.run(read_battery_mv(link)) == pytest.approx(2 * 3784, abs=4)
        charge = 0.02
        bench.loop.run_for(30)
        assert "low_power" in link.port.trouble()
        assert bench.loop.run(read_battery_mv(link)) == 0


def test_a_board_on_usb_power_is_not_held_back():
    _, forecast = outlook(load_mission("low-power", []), None, 1)
    with Constellation([1]) as bench:
        link = bench.hosts[1].endpoint
        planner = Planner(forecast, lambda: read_battery_mv(link), bench.loop.time)

        async def work():
            async with planner.computing("train", 86_400):
                return await planner.transfer_wait_s()

        assert bench.loop.run(work()) == 0
        assert planner.paused_s == 0
