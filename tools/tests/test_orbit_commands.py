"""`flycube passes`, `flycube eclipses` and the passes benchmark."""

import csv
import json
import math
import subprocess
import sys
from datetime import datetime

import pytest
from skyfield.api import EarthSatellite, load, wgs84
from typer.testing import CliRunner

from flycube_payload.errors import InputError
from flycube_tools.benchmarks import passes as benchmark
from flycube_tools.benchmarks import run_benchmark
from flycube_tools.cli import app

LINES = (
    "1 99001U 24001A   24130.50000000  .00001000  00000-0  12000-3 0  999",
    "2 99001  97.4000 120.0000 0012000  80.0000 280.0000 15.20000000  100",
)
FALLEN = (
    "1 99002U 24001B   24030.50000000  .00001000  00000-0  50000-2 0  999",
    "2 99002  51.6000 120.0000 0012000  80.0000 280.0000 16.00000000  100",
)
DAY = "--start 2024-05-09T12:00:00Z --hours 24"


@pytest.fixture
def orbits(tmp_path):
    path = tmp_path / "orbits.txt"
    path.write_text("\n".join(["FALLEN", *FALLEN, "HALF", LINES[0], "=CUBE", *LINES]))
    return path


def run(line, *arguments):
    return CliRunner().invoke(app, [*line.split(), *map(str, arguments)], catch_exceptions=False)


def test_the_contracts_command_agrees_with_skyfield_and_loads_no_torch(orbits):
    line = f"-X importtime -m flycube_tools passes --station -33.9,18.4 {DAY} --min-elevation 5"
    command = [sys.executable, *line.split(), "--json", "--orbits", orbits]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "torch" not in result.stderr
    assert "skyfield" not in result.stderr

    timescale = load.timescale(builtin=True)
    day = timescale.utc(2024, 5, 9, 12), timescale.utc(2024, 5, 10, 12)
    times, events = EarthSatellite(*LINES).find_events(wgs84.latlon(-33.9, 18.4), *day, 5)
    passes = json.loads(result.stdout)
    assert list(passes[0]) == ["satellite", "station", "rise", "set", "max_elevation_deg"]
    assert {(one["satellite"], one["station"]) for one in passes} == {("=CUBE", "-33.9,18.4")}
    ours = [datetime.fromisoformat(one[edge]) for one in passes for edge in ("rise", "set")]
    for time, expected in zip(ours, times[events != 1].utc_datetime(), strict=True):
        assert abs((time - expected).total_seconds()) < 1


def test_stale_decayed_and_damaged_elements_are_reported_by_satellite(orbits):
    warnings = run(f"passes --station Tromso {DAY} --orbits", orbits).stderr
    assert "FALLEN: stale elements: their epoch is 100 days before" in warnings
    assert "FALLEN: decayed" in warnings
    assert "(HALF): line 2 of the element set is missing" in warnings
    assert "CUBE" not in warnings


def test_csv_keeps_names_as_text(orbits, tmp_path):
    (tmp_path / "sites.csv").write_text("name,lat,lon\n@home,50,8\n")
    line = f"passes {DAY} --csv --station -33.9,18.4 --station 1,2,300 --satellite =cube --orbits"
    result = run(line, orbits, "--stations", tmp_path / "sites.csv")
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert {row["satellite"] for row in rows} == {"'=CUBE"}
    assert {row["station"] for row in rows} == {"'-33.9,18.4", "1,2,300", "'@home"}
    assert "FALLEN" not in result.stderr


def test_the_table_gives_an_overhead_pass_and_its_doppler():
    # Over the pole at 500 km: 7.61 km/s, of which 6357/6878 x cos 10 degrees is along the sight.
    line = "passes --walker star,1,1,500,90 --station 90,0 --hours 1 --frequency-mhz 437"
    header, row = run(line).stdout.splitlines()
    assert header.endswith("Doppler at 437 MHz")
    assert row.split()[-4:] == ["90.0", "deg", "10.1", "kHz"]


def test_eclipses_are_listed_once_an_orbit():
    line = "eclipses --walker delta,1,1,500,0 --start 2024-03-20 --hours 3.15"
    assert [list(one) for one in json.loads(run(line, "--json").stdout)] == 2 * [
        ["satellite", "start", "end"]
    ]
    assert run(line).stdout.count("35 min") == 2


def test_no_passes_is_an_empty_list_or_a_sentence():
    line = "passes --walker delta,1,1,500,0 --station 80,0"
    assert json.loads(run(line, "--json").stdout) == []
    assert "No pass" in run(line).stdout


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--station 91,0", "latitude"),
        ("--station 12", "LAT,LON"),
        ("--station nan,0", "latitude"),
        ("--start 05/09/2024", "not a time"),
        ("--hours 0", "--hours"),
        ("--hours nan", "--hours"),
        ("--hours 1e6", "at most 8,784"),
        ("--min-elevation 95", "minimum elevation"),
        ("--frequency-mhz 0", "--frequency-mhz"),
        ("--json --csv", "not both"),
        ("--orbits file", "either"),
        ("--walker ring,1,1,500,90", "star or delta"),
        ("--walker star,1.5,1,500,90", "star or delta"),
        ("--walker star,0,1,500,90", "0 planes"),
        ("--walker star,1,1,50,90", "altitude"),
        ("--walker star,2,1,500,90,2", "phasing"),
        ("--satellite P1", "Similar names: P1-S1"),
    ],
)
def test_a_mistake_is_named(options, reason):
    with pytest.raises(InputError, match=reason):
        run(f"passes --walker star,1,1,500,90 --stations paper {options}")


def test_the_benchmark_compares_its_passes_with_skyfields(monkeypatch):
    monkeypatch.setattr(benchmark, "SMALL", (2, 1, 0.25))
    monkeypatch.setattr(benchmark, "LARGE", (2, 2, 0.5))
    metrics = run_benchmark("passes", 0)["metrics"]
    assert 0 < metrics["edge_difference_s"]["ours"] < 1
    assert metrics["scaled_time_s"]["peer"] == pytest.approx(4 * metrics["time_s"]["ours"])
    assert benchmark.worst_difference_s({("a", 0): [1.0, 2.0]}, {}) == math.inf
