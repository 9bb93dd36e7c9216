"""The inhibit, the duty cycle and trials of radio settings, as seen on the air."""

import pytest
from bench_kit import command, delivery_s, post, telemetry
from safety_kit import HOUR_S, UTC_S, reboot, starts_s

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings


def test_an_inhibit_silences_a_busy_satellite_across_resets_and_then_expires():
    with Constellation([1], [0]) as bench:
        post(bench, 1, [0], 100_000)
        bench.loop.run_for(2)
        assert command(bench, 0, 1, "tx_inhibit", 30).outcome == "done"
        began_s = bench.loop.now_s
        for reason in (None, "BROWNOUT", None):
            bench.loop.run_for(300)
            reboot(bench, reason=reason)
            assert command(bench, 0, 1, "ping", timeout_s=3).outcome == "unsent"
        assert delivery_s(bench, 1) is not None
        assert 30 <= (starts_s(bench, 1, began_s)[0] - began_s) / 60 < 30 + 3 * 2
        assert bench.boards[1].nvm.writes <= 25


def test_command_loss_resets_do_not_make_an_inhibit_endless():
    link = LinkSettings(beacon_s=600)
    with Constellation([1], link=link, settings={"command_loss_h": 1}) as bench:
        command(bench, 1, 1, "tx_inhibit", 40000)
        bench.loop.run_for(HOUR_S + 60)
        assert bench.boards[1].boots == 2
        assert telemetry(bench, 1)["inhibit_min"] == pytest.approx(40000 - 61, abs=2)


def test_a_blind_resume_works_after_a_reset_and_the_pis_own_commands():
    with Constellation([1], [0]) as bench:
        ticket = command(bench, 0, 1, "tx_inhibit", 43200).next_ticket
        reboot(bench)
        for _ in range(70):
            command(bench, 1, 1, "ping")
        assert command(bench, 0, 1, "tx_resume", ticket=ticket).outcome == "done"
        reboot(bench)
        assert command(bench, 0, 1, "telemetry").values["inhibit_min"] == 0
        assert command(bench, 0, 1, "tx_inhibit", 1, at_utc_s=UTC_S).outcome == "refused"


@pytest.mark.parametrize("percent", [2, 10])
def test_the_duty_cycle_holds_in_every_window_and_commands_are_still_answered(percent):
    with Constellation([1], [0], link=LinkSettings(duty_cycle_pct=percent)) as bench:
        bench.loop.run_for(300)
        post(bench, 1, [0], 500_000)
        for turn in range(6):
            bench.loop.run_for(100)
            assert command(bench, 0, 1, "ping", timeout_s=10).outcome == "done"
            if turn == 3:
                reboot(bench)
        sent = [t for t in bench.transmissions if t.sender == 1]
        for first, opening in enumerate(sent):
            airtime_s = 0
            for frame in sent[first:]:
                airtime_s += frame.end_s - frame.start_s
                assert airtime_s <= (frame.end_s - opening.start_s + 60) * percent / 100 + 0.1
        assert sum(t.end_s - t.start_s for t in sent) > 0.6 * 600 * percent / 100


TRIAL = (436000, 20, "sf9/250", 30)


def answers(bench):
    return command(bench, 0, 1, "ping", timeout_s=5).outcome == "done"


def test_a_trial_of_radio_settings_reverts_unless_confirmed():
    with Constellation([1], [0]) as bench:
        assert command(bench, 0, 1, "radio_confirm", 10).outcome == "refused"
        assert command(bench, 0, 1, "radio_try", *TRIAL).outcome == "done"
        bench.loop.run_for(20)
        assert not answers(bench)
        bench.loop.run_for(14)
        assert answers(bench)


@pytest.mark.parametrize("ending", [reboot, lambda bench: bench.loop.run_for(310)])
def test_even_confirmed_settings_end_in_time_or_at_a_reset(ending):
    with Constellation([1], [0]) as bench:
        for node_id in (1, 0):
            command(bench, 0, node_id, "radio_try", *TRIAL)
        bench.loop.run_for(1)
        for node_id in (1, 0):
            assert command(bench, 0, node_id, "radio_confirm", 10).outcome == "done"
        bench.loop.run_for(300)
        assert answers(bench)
        # 436 MHz in steps of 32 MHz / 2^19.
        assert bench.boards[1].radio.waveform[:3] == (7143424, 9, 250)
        reboot(bench, 0)
        ending(bench)
        assert answers(bench)
