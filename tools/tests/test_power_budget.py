"""`flycube power budget`, against the paper and hand calculation."""

import json

import pytest

from flycube_payload.errors import InputError
from flycube_payload.power.profile import PAPER_BENCH
from flycube_tools.mission_file import load_mission
from flycube_tools.orbit_options import choose_sky
from flycube_tools.power import shadows
from flycube_tools.power.budget_inputs import parse_duties, power_settings
from flycube_tools.power.budgeting import demand, describe, supply

HALF_DARK = [shadows.Shadows("half dark", 7200, [(0, 1800), (5400, 7200)])]


def budget(duties, **options):
    duties = parse_duties(duties)
    settings = power_settings(None, **options)
    return demand(duties, PAPER_BENCH) | supply(duties, PAPER_BENCH, settings, HALF_DARK)


def test_the_papers_duties_give_its_2370_mw(flycube):
    line = "power budget --duty training=0.8 --duty training-tx=0.2 --json"
    assert json.loads(flycube.succeeds(*line.split()))["oap_mw"] == 2370


def test_a_remainder_is_idle():
    assert demand(parse_duties(["tx=0.5", "idle=0.1"]), PAPER_BENCH)["oap_mw"] == (760 + 1613) / 2


@pytest.mark.parametrize(
    ("duties", "cause"),
    [
        (["tx=0.6", "training=0.5"], "add up to 1.1"),
        (["tx=80"], "from 0 to 1"),
        (["tx=nan"], "from 0 to 1"),
        (["tx=0.1", "TX=0.1"], "twice"),
        (["sleep=1"], "not a mode"),
    ],
)
def test_bad_duties_are_refused(duties, cause):
    with pytest.raises(InputError, match=cause):
        parse_duties(duties)


def test_the_panels_limit_training_when_the_battery_is_ample():
    found = budget(["idle=1"], generation_w=1.5, battery_wh=10)
    assert found["margin_mw"] == pytest.approx(740)
    assert found["depth_of_discharge"] == pytest.approx(0.076)  # An hour of 0.76 W.
    assert found["max_training_duty"] == pytest.approx(740 / (2178 - 760))
    assert found["sustainable"] and "limited by the panels" in describe(found)


def test_a_small_battery_limits_training_despite_a_margin():
    found = budget(["training=1"], generation_w=3, battery_wh=2, charge_floor=0.5)
    assert found["max_training_duty"] == pytest.approx((1000 - 760) / (2178 - 760))
    assert found["margin_mw"] > 0 and not found["sustainable"]
    assert found["limited_by"] == "battery"


def test_a_deficit_has_no_depth():
    found = budget(["tx=1"], generation_w=1.5)
    assert (found["depth_of_discharge"], found["max_training_duty"]) == (None, None)
    assert "cannot be sustained" in describe(found)


def test_circular_and_propagated_orbits_match_the_textbook():
    # Space Mission Analysis and Design's tables: at most 35.75 min of 94.62, at 500 km.
    circular = shadows.circular(500, 0)
    assert (circular.longest_s / 60, circular.duration_s / 60) == pytest.approx(
        (35.75, 94.62), 1e-3
    )
    assert shadows.circular(500, 69).fraction == 0
    (equinox,) = shadows.of_sky(choose_sky(None, "delta,1,1,500,0", [], "2024-03-20", 4))
    assert equinox.fraction == pytest.approx(35.75 / 94.62, abs=0.004)
    assert max(dark.longest_s for dark in shadows.of_mission(load_mission("fedavg-sat"))) < 2200


def test_a_runs_budget_agrees_with_its_energy(flycube, tmp_path):
    flycube.succeeds("run", "fast", "--set", "fidelity=modelled", "--out", "run")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    found = json.loads(flycube.succeeds("power", "budget", "run", "--generation-w", 2, "--json"))
    hours = summary["mission_time_s"] / 3600
    assert found["oap_mw"] / 1000 * hours == pytest.approx(summary["energy_wh"])
    last = summary["history"][-1]
    assert 0.76 * last["mission_time_s"] / 3600 < last["energy_wh"] <= summary["energy_wh"]
