"""A battery of two Li-ion cells in series: its voltage, and its charge under a load."""

from typing import cast

import numpy as np

from flycube_bus.settings import FIELDS

_CELLS = 2
#: An LG M50 at rest, against the fraction of its energy that is left. From the electrode fits of
#: Chen et al., J. Electrochem. Soc. 167 (2020) 080534, between 2.5 V and 4.2 V.
_FRACTIONS = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1)
_CELL_MV = (
    2500, 2778, 2942, 3168, 3364, 3508, 3614, 3693, 3784, 3869, 3972, 4059, 4099, 4129, 4200,
)  # fmt: skip

#: The board's converter has 12 bits for 12.78 V.
READING_STEP_MV = 12_780 / 4096
LOW_POWER_MV = cast(int, {field.name: default for field, default in FIELDS}["low_battery_mv"])


def voltage_mv(fraction: float) -> float:
    return _CELLS * float(np.interp(fraction, _FRACTIONS, _CELL_MV))


def charge_fraction(battery_mv: float) -> float:
    return float(np.interp(battery_mv / _CELLS, _CELL_MV, _FRACTIONS))


def charge_after_wh(charge_wh: float, net_w: float, duration_s: float, full_wh: float) -> float:
    """A full battery wastes the surplus. The result is negative if the charge runs out."""
    return min(charge_wh + net_w * duration_s / 3600, full_wh)
