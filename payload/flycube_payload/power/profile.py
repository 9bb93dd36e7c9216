"""What a satellite draws in each of its power modes."""

from collections.abc import Mapping
from dataclasses import dataclass

MODES = ("idle", "tx", "training", "training-tx")


@dataclass(frozen=True)
class PowerProfile:
    """What a whole satellite draws in each of `MODES`."""

    name: str
    draw_mw: Mapping[str, float]
    #: True only for figures logged from a real satellite.
    measured: bool = False

    def energy_wh(self, mode_s: Mapping[str, float]) -> dict[str, float]:
        return {mode: self.draw_mw[mode] / 1000 * time_s / 3600 for mode, time_s in mode_s.items()}


PAPER_BENCH = PowerProfile(
    "Table 2 of the FLyCube paper",
    {"idle": 760, "tx": 1613, "training": 2178, "training-tx": 3138},
)

#: The RFM98PW at +30 dBm: 650 mA at 5 V.
_FULL_POWER_DBM, _FULL_POWER_MW = 30.0, 3250.0


def orbital_profile(tx_power_dbm: float) -> PowerProfile:
    """The bench's draws with a stronger radio, taken to be as efficient at any output."""
    bench = PAPER_BENCH.draw_mw
    scaled_mw = _FULL_POWER_MW * 10 ** ((tx_power_dbm - _FULL_POWER_DBM) / 10)
    radio_mw = max(scaled_mw, bench["tx"] - bench["idle"])
    return PowerProfile(
        f"{PAPER_BENCH.name}, with a radio that draws {radio_mw / 1000:.3g} W "
        f"for {tx_power_dbm:+g} dBm",
        {**bench, "tx": bench["idle"] + radio_mw, "training-tx": bench["training"] + radio_mw},
    )
