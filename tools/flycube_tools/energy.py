"""A satellite's energy, from the time that it spends in each power mode."""

from collections.abc import Mapping
from dataclasses import dataclass

from flycube_tools.spans import Spans, overlap_s, total_s


@dataclass(frozen=True)
class PowerProfile:
    """What a whole satellite draws in each mode: idle, tx, training and training-tx."""

    name: str
    draw_mw: Mapping[str, float]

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


def time_in_modes_s(sending: Spans, computing: Spans, duration_s: float) -> dict[str, float]:
    """Coding and aggregation load the processor too, so all computing counts as training."""
    both_s = overlap_s(sending, computing)
    sending_s, computing_s = total_s(sending), total_s(computing)
    return {
        "idle": duration_s - sending_s - computing_s + both_s,
        "tx": sending_s - both_s,
        "training": computing_s - both_s,
        "training-tx": both_s,
    }
