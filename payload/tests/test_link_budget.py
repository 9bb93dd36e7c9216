"""The budget against figures worked out from the SX1276 datasheet."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flycube_bus.dictionary import RATE_NAMES
from flycube_payload.link.receiver import fastest_rate
from flycube_payload.orbits.budget import NO_RATE, LinkBudget
from flycube_payload.settings.orbits import OrbitSettings

ORBITAL = LinkBudget(OrbitSettings())


@pytest.mark.parametrize(
    ("range_km", "received_dbm", "margins_db"),
    [(1700, -115.5, (2.5, 6.5)), (4250, -123.4, (-5.4, -1.4))],
)
def test_free_space_at_433_mhz(range_km, received_dbm, margins_db):
    budget = LinkBudget(OrbitSettings(frequency_mhz=433, extra_loss_db=0, margin_db=0))
    assert budget.received_dbm(range_km) == pytest.approx(received_dbm, abs=0.06)
    rates = [RATE_NAMES.index(name) for name in ("sf7/500", "sf7/250")]
    margins = [-budget.shortfall_db(range_km, rate) for rate in rates]
    assert margins == pytest.approx(margins_db, abs=0.06)


@given(st.floats(1, 20_000), st.integers(0, 8))
def test_the_planned_rate_is_the_one_that_a_receiver_picks(range_km, home):
    expected = fastest_rate(float(ORBITAL.received_dbm(range_km)), home)
    closes = ORBITAL.shortfall_db(range_km, home) <= 0
    assert ORBITAL.rates(range_km, 0, home) == (expected if closes else NO_RATE)


def test_too_much_doppler_does_not_close():
    sf11, sf12 = RATE_NAMES.index("sf11/125"), RATE_NAMES.index("sf12/125")
    # 50 ppm is 15.0 km/s, and a quarter of 125 kHz at 437 MHz is 21.4 km/s.
    assert ORBITAL.closes(1000, [14.9, -15.1], sf12).tolist() == [True, False]
    assert ORBITAL.closes(1000, [21.3, 21.5], sf11).tolist() == [True, False]
