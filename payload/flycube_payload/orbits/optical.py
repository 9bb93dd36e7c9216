"""FELLO's laser link between two satellites: equations 6 to 16 of the paper."""

import math
from dataclasses import dataclass

from flycube_payload.settings.fello import OpticalSettings

REFERENCE_KM = 2600.0
_ELECTRON_C = 1.602176634e-19
_BOLTZMANN_J_PER_K = 1.380649e-23


@dataclass(frozen=True)
class OpticalBudget:
    """`errors_rad` are the radial pointing errors of the two ends."""

    terminal: OpticalSettings

    @property
    def gain(self) -> float:
        return (math.pi * self.terminal.telescope_mm * 1e6 / self.terminal.wavelength_nm) ** 2

    def pointing_loss(self, errors_rad: tuple[float, float]) -> float:
        return math.exp(-self.gain * (errors_rad[0] ** 2 + errors_rad[1] ** 2))

    def received_w(self, range_km: float, errors_rad: tuple[float, float]) -> float:
        terminal = self.terminal
        path_loss = (terminal.wavelength_nm * 1e-12 / (4 * math.pi * range_km)) ** 2
        ends = (terminal.efficiency * self.gain) ** 2 * self.pointing_loss(errors_rad)
        return terminal.tx_power_mw / 1000 * ends * path_loss

    def noise_a2(self, received_w: float) -> float:
        terminal = self.terminal
        shot = 2 * _ELECTRON_C * terminal.responsivity_a_per_w * received_w
        dark = 2 * _ELECTRON_C * terminal.dark_current_na * 1e-9
        thermal = 4 * _BOLTZMANN_J_PER_K * terminal.noise_temperature_k / terminal.load_ohm
        return (shot + dark + thermal) * terminal.bandwidth_ghz * 1e9

    def snr(self, range_km: float, errors_rad: tuple[float, float]) -> float:
        """As a ratio. The published one divides watts by square amperes, as the paper does."""
        range_km = max(range_km, 0.001)  # Crossing planes may pass through one point.
        if self.terminal.snr == "published":
            received_w = self.received_w(range_km, errors_rad)
            return received_w / self.noise_a2(received_w)
        pointed = ratio(self.terminal.reference_snr_db) * (REFERENCE_KM / range_km) ** 2
        return pointed * self.pointing_loss(errors_rad)

    def bytes_per_s(self, snr: float) -> float:
        bits_per_hz = (1 - bit_error_rate(snr)) * math.log2(1 + snr)
        return bits_per_hz * self.terminal.bandwidth_ghz * 1e9 / 8


def ratio(decibels: float) -> float:
    return math.pow(10, decibels / 10)


def bit_error_rate(snr: float) -> float:
    """For on-off keying, Q(sqrt(snr) / 2). The paper names no modulation."""
    return math.erfc(math.sqrt(snr / 8)) / 2


def packet_loss(snr: float, size: int) -> float:
    return -math.expm1(8 * size * math.log1p(-bit_error_rate(snr)))
