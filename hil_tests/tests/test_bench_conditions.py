"""The bench fixture's hold on the link, and the firmware commands behind it."""

import pytest
from bench_kit import command, delivery_s, post

from flycube_bus import bench as firmware
from flycube_hil.constellation import Constellation
from flycube_payload.contacts import Contact, ContactPlan
from flycube_payload.errors import InputError
from flycube_payload.orbits.world import build_world
from flycube_payload.plan import Plan

BY_NAME = {declared.name: declared for declared in firmware.COMMANDS}


def reaches(bench, via, node):
    return bench.attempt(node, "ping", via=via, timeout_s=1).outcome == "done"


def test_a_flight_board_refuses_every_bench_command_and_never_loads_them():
    with Constellation([1]) as boards:
        for declared in firmware.COMMANDS:
            args = ["x" if f.is_text else (f.choices or [0])[0] for f in declared.args]
            result = command(boards, 1, 1, declared, *args)
            assert (result.outcome, result.reason) == ("refused", "unknown opcode")
        loaded = boards.boards[1].interpreter.modules
        assert "flycube_bus.bus" in loaded and "flycube_bus.bench" not in loaded


def test_conditions_lapse_when_nobody_renews_them():
    with Constellation([1, 2], settings={"bench": "yes"}) as boards:
        command(boards, 1, 1, BY_NAME["bench_set"], 100, 50, 900)
        command(boards, 1, 1, BY_NAME["bench_link"], 2, "no")
        boards.loop.run_for(50)
        assert command(boards, 2, 1, "ping", timeout_s=5).outcome == "unsent"
        boards.loop.run_for(7)
        post(boards, 1, [2], 2000)
        assert delivery_s(boards, 1) < 3


def test_a_closed_link_outlasts_the_lapse_and_a_reset_and_spares_the_others(bench):
    bench.close_link(0, 1)
    bench.wait(200)
    assert not reaches(bench, 0, 1) and reaches(bench, 2, 1)
    bench.reset(0, 1)
    assert not reaches(bench, 0, 1)
    bench.open_link(0, 1)
    assert reaches(bench, 0, 1)


def test_links_follow_a_contact_plan(bench):
    plan = ContactPlan([Contact(0, 1, 1100, 1200, 1e3), Contact(1, 2, 900, 1100, 1e3)])
    began_s = bench.now_s()
    bench.follow(plan, start_s=1000, speed=10)
    for at_s, expected in ((1, [False, True]), (11, [True, False]), (21, [False, False])):
        bench.wait(began_s + at_s - bench.now_s())
        assert [reaches(bench, 0, 1), reaches(bench, 2, 1)] == expected
        assert not reaches(bench, 3, 4)


def test_links_follow_the_passes_of_real_orbits(bench):
    orbits = {"source": "walker", "planes": 1, "hours": 24, "stations": 1}
    plan = Plan(satellites=1, ground_station=True, orbits=orbits)
    contacts = build_world(plan).contacts
    rise_s = contacts.next(0, 1, 0).start_s
    bench.follow(contacts, start_s=rise_s - 50, speed=10)
    assert not reaches(bench, 0, 1)
    bench.wait(5)
    assert reaches(bench, 0, 1)
    bench.wait((contacts.pass_end_s(0, 1, 0) - rise_s) / 10)
    assert not reaches(bench, 0, 1)


def test_a_rate_cap_holds_until_it_is_ended(bench):
    goodputs = []
    for cap in (400, 0):
        bench.cap_rate(cap, 1)
        began_s = bench.now_s()
        bench.send(1, 0, bytes(8000)).wait()
        goodputs.append(8000 / (bench.now_s() - began_s))
    assert 300 < goodputs[0] < 400 and goodputs[1] > 1500


def test_loss_takes_its_share_of_the_frames(bench):
    bench.lose(0.3, 0)
    bench.command(0, "bench_count")
    bench.send(1, 0, bytes(60000)).wait()
    assert 0.6 < bench.command(0, "bench_count")["chunks"] / len(bench.frames_sent(1)) < 0.8


def test_mistakes_are_named(bench):
    with pytest.raises(InputError, match="loss_pct must be 0 to 100"):
        bench.lose(10)
    with pytest.raises(InputError, match="no command 'pong'"):
        bench.command(1, "pong")
    with pytest.raises(AssertionError, match="Supply is 3 V; it must be at least 4"):
        bench.measure("Supply", 3, "V", low=4)
    with pytest.raises(pytest.skip.Exception, match=r"lacks \[9\]"):
        bench.need(1, 9)
