"""The bus across the wraps of ticks_ms: the first at 65.536 s, then one every 6.2 days."""

from itertools import pairwise

import pytest
from bench_kit import command, delivery_s, post, telemetry
from safety_kit import DAY_S, UTC_S, starts_s

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings


@pytest.mark.parametrize("wakes_by_event", [True, False])
def test_a_transfer_is_no_slower_across_the_first_wrap(wakes_by_event):
    with Constellation([1], [0], link=LinkSettings(beacon_s=600)) as bench:
        bench.boards[1].wakes_by_event = wakes_by_event
        bench.boards[1].reset()
        bench.loop.run_for(30)
        post(bench, 1, [0], 10_000, "before")
        before_s = delivery_s(bench, 1, "before")
        bench.loop.run_for(33.5 - before_s)
        ticks_ms = (bench.boards[1].uptime_ms() - 65536) % 2**29
        post(bench, 1, [0], 10_000)
        assert delivery_s(bench, 1) == pytest.approx(before_s, rel=0.1)
        assert (bench.boards[1].uptime_ms() - 65536) % 2**29 < ticks_ms


def test_sixty_days_with_a_contact_every_six():
    link = LinkSettings(beacon_s=600)
    with Constellation([1], [0], link=link, settings={"command_loss_h": 168}) as bench:
        command(bench, 0, 1, "set_time", UTC_S)
        set_s = bench.loop.now_s
        command(bench, 0, 1, "deployed", "yes", at_utc_s=UTC_S + 59 * DAY_S)
        for host in bench.hosts.values():
            host.power_off()
        for _ in range(10):
            bench.boards[0].power_off()
            bench.hosts[0].power_off()
            bench.loop.run_for(6 * DAY_S)
            bench.boards[0].reset()
            bench.hosts[0].power_on()
            values = command(bench, 0, 1, "telemetry").values
            assert values["mode"] == "nominal"
        # The board's crystal is within 50 ppm.
        assert values["utc_s"] - UTC_S == pytest.approx(bench.loop.now_s - set_s, rel=50e-6)
        assert values["uptime_s"] == pytest.approx(60 * DAY_S, rel=1e-4)
        assert (bench.boards[1].boots, values["timed_commands"]) == (1, 0)
        assert bench.boards[1].nvm.writes <= 6
        assert max(b - a for a, b in pairwise(starts_s(bench, 1))) < 601
        assert values["frames_sent"] < 60 * DAY_S / 525 + 30
        bench.hosts[1].power_on()
        post(bench, 1, [0], 10_000)
        assert delivery_s(bench, 1) < 10
        assert telemetry(bench, 1)["faults"] == 1, "only the silent Pi"
