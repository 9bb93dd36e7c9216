"""The voltage table, against Chen 2020's electrodes as PyBaMM's `Chen2020` set gives them."""

import numpy as np
import pytest

from flycube_payload.power import battery

#: Lithium sites per area of electrode: thickness, active fraction and greatest concentration.
ANODE_MOL_M2 = 85.2e-6 * 0.75 * 33133
CATHODE_MOL_M2 = 75.6e-6 * 0.665 * 63104
LITHIUM_MOL_M2 = ANODE_MOL_M2 * 29866 / 33133 + CATHODE_MOL_M2 * 17038 / 63104
#: Each fit is a sum of (volts, steepness, centre) steps.
ANODE_STEPS = ((-0.0909, 29.8538, 0.1234), (-0.04478, 14.9159, 0.2769), (-0.0205, 30.4444, 0.6103))
CATHODE_STEPS = ((-0.0428, 18.5138, 0.5542), (-17.7326, 15.789, 0.3117), (17.5842, 15.9308, 0.312))


def steps_v(steps, filled):
    return sum(volts * np.tanh(steepness * (filled - centre)) for volts, steepness, centre in steps)


def test_the_table_follows_the_published_electrodes():
    anode = np.linspace(0.01, 0.95, 100_000)
    cathode = (LITHIUM_MOL_M2 - anode * ANODE_MOL_M2) / CATHODE_MOL_M2
    anode_v = 0.2482 + 1.9793 * np.exp(-39.3631 * anode) + steps_v(ANODE_STEPS, anode)
    cell_v = 4.4875 - 0.809 * cathode + steps_v(CATHODE_STEPS, cathode) - anode_v
    cell_v = cell_v[(cell_v >= 2.5) & (cell_v <= 4.2)]
    energy_left = np.cumsum(cell_v) / cell_v.sum()
    published_mv = 1000 * np.interp(battery._FRACTIONS, energy_left, cell_v)
    table_mv = [battery.voltage_mv(fraction) / 2 for fraction in battery._FRACTIONS]
    assert table_mv == pytest.approx(published_mv, abs=1)
