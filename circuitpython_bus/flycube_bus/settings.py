"""What `flycube flash` tells a board: identity, radio settings and limits."""

from flycube_bus.dictionary import FREQUENCY_KHZ, RATE, RATE_NAMES, TX_POWER_DBM
from flycube_bus.fields import Field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT_VERSION = 1
SETTINGS_FILE = "flycube.json"
KEY_FILE = "flycube.key"
#: A board is silent until all four are named.
RADIO_NAMES = ("frequency_khz", "tx_power_dbm", "call_sign", "en_rf_on")

#: Each setting with its default.
FIELDS = (
    (Field("role", choices=("satellite", "ground")), None),
    (Field("node_id"), None),
    (FREQUENCY_KHZ, None),
    (TX_POWER_DBM, None),
    (Field("call_sign", "10s"), None),
    (Field("en_rf_on", choices=("low", "high")), None),
    (RATE, RATE_NAMES[0]),
    (Field("gap_ms", "H", 1, 1000), 5),
    (Field("duty_cycle_pct", "B", 1, 100), 100),
    (Field("rate_cap_bytes_per_s", "H"), 0),
    (Field("beacon_s", "H", 10, 600), 60),
    (Field("silence_min", "H", 0, 1440), 30),
    (Field("command_loss_h", "H", 0, 8760), 168),
    (Field("low_battery_mv", "H", 5000, 8000), 6000),
    (Field("bench", choices=("no", "yes")), "no"),
)


def resolve(given: "dict[str, Any]") -> "dict[str, Any]":
    """Check the settings and fill in the defaults. Raises ValueError."""
    settings: dict[str, Any] = {"format": FORMAT_VERSION}
    if given.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise ValueError("settings format is not %d" % FORMAT_VERSION)
    for field, default in FIELDS:
        value = settings[field.name] = given.get(field.name, default)
        if value is not None or field.name not in RADIO_NAMES:
            field.check(value)
    for name in given:
        if name not in settings:
            raise ValueError("%s is not a setting" % name)
    return settings


def missing_for_radio(settings: "dict[str, Any]") -> "list[str]":
    return [name for name in RADIO_NAMES if not settings[name]]
