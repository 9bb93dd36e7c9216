"""`flycube contacts`, and what a run in orbit reports."""

import json

import pytest

from flycube_payload.orbits.world import build_world
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.mission_file import load_mission
from flycube_tools.report import render_report
from flycube_tools.report.figures import figures
from flycube_tools.result import RunResult
from flycube_tools.workload import Workload

PAIR = {"source": "plan", "contacts": [[1, 2, 0, 600], [2, 3, 1200, 9000]]}


def hour_of(**settings):
    mission = Mission(data={"synthetic_tiles": 200}, **settings)
    logbook = Logbook(score=lambda weights: 0.5)
    workload = Workload.prepare(mission)
    return RunResult(mission, workload, logbook, {}, 0.5, 3600, 1, build_world(mission))


def test_rounds_idle_time_and_energy_of_the_living():
    result = hour_of(satellites=3, dead=[3], orbits=PAIR)
    result.logbook.sent(1, 0, 1800, 255)
    result.logbook.computed(1, "train", 900, 2700)
    for number, time_s in enumerate((400, 2000), 1):
        result.logbook.round_closed(number, time_s, dict, [1])
    summary = result.summary()
    # Until the last round closes, satellite 1 is always busy and satellite 2 never.
    assert (summary["round_duration_s"], summary["idle_time_s"]) == (1000, 500)
    busy_wh = (0.760 + 3.25 + 2.178 + 3.25 + 2.178 + 0.760) / 4
    assert summary["energy_wh"] == pytest.approx((busy_wh + 0.760) / 2)
    assert figures(result)["durations"]["data"][0]["y"] == pytest.approx([6.667, 26.667], abs=1e-3)


def test_the_contact_timeline_ends_with_the_mission():
    plots = figures(hour_of(satellites=3, orbits=PAIR))
    (bars,) = plots["contacts"]["data"]
    assert bars["y"] == ["Satellites 1 and 2", "Satellites 2 and 3"]
    assert (bars["base"], bars["x"]) == ([0, 20], [10, 40])
    assert "tracks" not in plots


def test_tracks_reach_the_inclination_and_names_stay_text(tmp_path):
    (tmp_path / "sites.csv").write_text("name,lat,lon\n<b>Home</b>,0,260\n")
    orbits = {"source": "walker", "inclination_deg": 50, "stations": tmp_path / "sites.csv"}
    orbits["profile"] = "paper"
    result = hour_of(satellites=1, ground_station=True, fidelity="modelled", orbits=orbits)
    track, _, stations = figures(result)["tracks"]["data"]
    assert max(lat for lat in track["y"] if lat) == pytest.approx(50, abs=0.4)
    assert (stations["x"], stations["text"]) == ([-100], ["&lt;b&gt;Home&lt;/b&gt;"])
    assert "The paper link profile grants" in render_report(result)


def test_a_plan_is_listed_saved_and_flown_from_another_folder(flycube, tmp_path):
    (tmp_path / "m.toml").write_text(
        'satellites = 20\norbits = { source = "walker", planes = 2, hours = 1 }'
    )
    overview = flycube.succeeds("contacts", "m.toml", "--out", "plan.json")
    assert "calls at sf9/250" in overview and "Between planes" in overview
    assert "dB short" in flycube.succeeds("contacts", "m.toml", "--node", 1)
    listed = json.loads(flycube.succeeds("contacts", "m.toml", "--node", 1, "--json"))
    assert {row["a"] for row in listed["contacts"] + listed["not_closing"]} == {1}

    ids = []
    for name in ("one", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "plan.json").write_bytes((tmp_path / "plan.json").read_bytes())
        (tmp_path / name / "m.toml").write_text(
            'satellites = 20\norbits = { source = "plan", file = "plan.json" }'
        )
        mission = load_mission(str(tmp_path / name / "m.toml"), ["data.synthetic_tiles=200"])
        assert build_world(mission).contacts.is_open(1, 2, 0)
        ids.append(Workload.prepare(mission).mission_id)
    assert ids[0] == ids[1]


def test_a_bench_has_no_contacts_to_list(flycube):
    assert "on a bench" in flycube.fails("contacts", "fast")
