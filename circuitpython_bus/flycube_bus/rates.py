"""LoRa airtime, sensitivity, and the ladder of rates that a link climbs."""

#: (spreading factor, bandwidth in kHz), fastest first. Each step down hears weaker signals.
LADDER = (
    (7, 500), (8, 500), (7, 250), (8, 250), (9, 250), (10, 250), (10, 125), (11, 125), (12, 125),
)  # fmt: skip

# SX1276 datasheet, SF7 to SF12.
_SENSITIVITY_DBM = {
    125: (-125, -128, -131, -134, -136, -137),
    250: (-122, -125, -128, -131, -133, -134),
    500: (-118, -121, -124, -127, -129, -130),
}


def sensitivity_dbm(spreading_factor: int, bandwidth_khz: int) -> int:
    return _SENSITIVITY_DBM[bandwidth_khz][spreading_factor - 7]


def least_snr_db(spreading_factor: int) -> float:
    return 10 - 2.5 * spreading_factor


def symbol_us(spreading_factor: int, bandwidth_khz: int) -> int:
    return (1000 << spreading_factor) // bandwidth_khz


def needs_ldro(spreading_factor: int, bandwidth_khz: int) -> bool:
    """Low-data-rate optimisation is mandatory past 16 ms a symbol; the driver never sets it."""
    return symbol_us(spreading_factor, bandwidth_khz) > 16000


def airtime_us(
    size: int,
    spreading_factor: int,
    bandwidth_khz: int,
    ldro: bool,
    preamble: int = 8,
    coding_rate: int = 1,
    crc: bool = True,
) -> int:
    """SX1276 datasheet 4.1.1, for an explicit header. `coding_rate` 1 to 4 is 4/5 to 4/8."""
    bits = 8 * size - 4 * spreading_factor + 28 + (16 if crc else 0)
    bits_per_block = 4 * (spreading_factor - (2 if ldro else 0))
    blocks = max(0, (bits + bits_per_block - 1) // bits_per_block)
    quarter_symbols = 49 + 4 * (preamble + blocks * (coding_rate + 4))
    return quarter_symbols * symbol_us(spreading_factor, bandwidth_khz) // 4


def airtime_ms(size: int, rate: int) -> int:
    """A frame's airtime at a step of the ladder, rounded up."""
    factor, bandwidth_khz = LADDER[rate]
    return (
        airtime_us(size, factor, bandwidth_khz, needs_ldro(factor, bandwidth_khz)) + 999
    ) // 1000
