"""STK access reports, ION plans and our own saved plans."""

import json

import pytest

from flycube_payload.errors import InputError
from flycube_payload.orbits.world import build_world, read_plan
from flycube_payload.plan import Plan

STK = """\
"Start Time (UTCG)","Stop Time (UTCG)","To Object","From Object"
1 Mar 2025 00:01:00.500,1 Mar 2025 00:05:00.000,"To Place A","From Satellite Sat10"
1 Mar 2025 00:04:00.000,1 Mar 2025 00:09:00.000,"To Facility B","From Satellite Sat10"
1 Mar 2025 00:00:00.000,1 Mar 2025 00:02:00.000,"To Satellite Sat10","From Satellite Sat2"

Global Statistics
Min Duration,2,3
"""
ION = """\
@ 2025/03/01-00:00:00
a contact +10 +100 7 30 5000  # out
a contact +50 +200 30 7 700
@ +1000
a contact +0 +60 7 30 5000
a contact +0 2025/03/01-00:17:10 30 7 5000
a contact +500 +600 7 30 5000
"""


def world(path, satellites, ground_station=False, **orbits):
    settings = {"source": "plan", "file": path} | orbits
    return build_world(Plan(satellites=satellites, ground_station=ground_station, orbits=settings))


def spans(built):
    return [contact[:4] for contact in built.contacts.contacts]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "plan").write_text(text)
        return tmp_path / "plan"

    return write


@pytest.mark.parametrize("text", [STK, STK.replace(",", ";"), f"A title\n\n{STK}"])
def test_stk_names_become_ids_and_stations_one_node(file, text):
    built = world(file(text), 2, True)
    assert built.names == ("Sat2", "Sat10")
    assert spans(built) == [(1, 2, 0, 120), (0, 2, 60.5, 540)]
    assert built.start.isoformat() == "2025-03-01T00:00:00+00:00"


def test_stk_columns_may_come_in_any_order(file):
    rows = [",".join(reversed(line.split(","))) for line in STK.splitlines()[:4]]
    assert spans(world(file("\n".join(rows)), 2, True)) == [(1, 2, 0, 120), (0, 2, 60.5, 540)]


def test_a_later_start_cuts_the_plan(file):
    assert spans(world(file(STK), 1, True, names=["Sat10"], start="2025-03-01T00:03:00")) == [
        (0, 1, 0, 360)
    ]


def test_ion_contacts_count_where_both_directions_are_open(file):
    built = world(file(ION), 1, True)
    assert spans(built) == [(0, 1, 50, 100), (0, 1, 1000, 1030)]
    slow, fast = (contact.bytes_per_s for contact in built.contacts.contacts)
    # A 255-byte frame lasts 99.9 ms at the radio's fastest rate.
    assert slow <= 700 < fast < 255 / 0.0999
    assert (built.names, built.home_rate) == (("30",), "sf8/250")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STK.replace("1 Mar 2025 00:04", "01/03/2025 00:04"), "line 3: the start time"),
        (STK.replace("00:09:00", "00:03:00"), "line 3: the access stops before"),
        (STK.replace("UTCG", "LCLG"), "times are in LCLG"),
        (STK.replace("Facility", "Planet"), "neither a satellite nor"),
        ('"Start Time","Stop Time"\n\n' * 2, "line 3: a second table"),
        ('"Start Time","Stop Time"\n', "no accesses"),
        (ION.replace("+200", "soon"), 'line 3: "soon" is neither'),
        (ION + "d contact +0 7 30", "line 8: this changes a running plan"),
        ("a contact +0 +9 1 2 100", "open both ways"),
        ("1 25544U", "is no contact plan"),
        ('{"format": "flycube-contacts", "format_version": 2}', "Upgrade FLyCube"),
        ("{", "no plan from `flycube contacts"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_plan(file(text))


@pytest.mark.parametrize("profile", ["lora", "paper"])
def test_a_saved_plan_stands_in_for_its_orbits(file, profile):
    orbits = {"planes": 2, "hours": 1, "profile": profile}
    computed = build_world(
        Plan(satellites=20, ground_station=True, orbits=orbits | {"source": "walker"})
    )
    text = computed.saved().model_dump_json()
    restored = world(file(text), 20, True, **orbits)
    assert restored.contacts.contacts == computed.contacts.contacts
    assert restored.saved() == computed.saved()
    with pytest.raises(InputError, match="planned for satellites = 20, not 10"):
        world(file(text), 10, True, **orbits)
    document = json.loads(text)
    document["contacts"].append(document["contacts"][0])
    with pytest.raises(InputError, match="overlap no other"):
        read_plan(file(json.dumps(document)))


def test_the_real_stk_reports(shared_data):
    chain, single = sorted((shared_data / "orbits" / "stk").iterdir())
    built = world(chain, 45, True)
    assert len(built.contacts.contacts) == 7308
    first = built.contacts.next(0, built.names.index("Leo_Sat11") + 1, 0)
    assert first.end_s - first.start_s == pytest.approx(629.912)
    built = world(single, 1, True)
    assert (built.names, len(built.contacts.contacts)) == (("Satellite4",), 145)
    assert spans(built)[0] == (0, 1, 0, 628.493)


def test_the_real_ion_plans(shared_data):
    two, three, mars = sorted((shared_data / "orbits" / "ion").iterdir())
    assert spans(world(two, 2)) == [(1, 2, 1, 3600)]
    assert spans(world(three, 2, True)) == [(0, 1, 1, 3600), (1, 2, 1, 3600)]
    with pytest.raises(InputError, match="324 light seconds apart"):
        world(mars, 9)
    relayed = world(mars, 9, profile="paper").contacts
    assert [contact[2:4] for contact in relayed.between(5, 9)][:2] == [(0, 120), (1200, 1320)]
    assert relayed.next(2, 5, 0)[2:] == (3600, 3900, float("inf"), 120 + 324)
