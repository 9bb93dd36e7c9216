"""What `flycube flash` tells a power logger: its pins and its sensors."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORMAT_VERSION = 1
SETTINGS_FILE = "flycube-logger.json"
DEFAULTS = {"sda": "GP4", "scl": "GP5", "channels": ""}
MAX_CHANNELS = 4
_MAX_NAME = 16
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
#: The GPIOs on the Pico's header.
_PINS = tuple(["GP%d" % n for n in range(29) if n not in (23, 24, 25)])


def channels(text: str) -> "list[tuple[str, int]]":
    """Names and addresses from "bus:0x40,payload:0x44". Raises ValueError."""
    found: list[tuple[str, int]] = []
    for item in text.split(",") if text else ():
        name, _, place = item.strip().lower().partition(":")
        strange = [c for c in name if c not in _LETTERS + "0123456789-_"]
        if strange or not 0 < len(name) <= _MAX_NAME or name[0] not in _LETTERS:
            raise ValueError("a channel's name is a letter, then up to 15 letters, digits, - or _")
        if place not in ["0x4%x" % n for n in range(16)]:
            raise ValueError("channel %s needs an address, as in %s:0x40 (to 0x4f)" % (name, name))
        address = int(place[2:], 16)
        if [other for other in found if other[0] == name or other[1] == address]:
            raise ValueError("channel %s repeats a name or an address" % name)
        found.append((name, address))
    if len(found) > MAX_CHANNELS:
        raise ValueError("there can be at most %d channels" % MAX_CHANNELS)
    return found


def resolve(given: "dict[str, Any]") -> "dict[str, Any]":
    """Check the settings and fill in the defaults. Raises ValueError."""
    settings: dict[str, Any] = {"format": FORMAT_VERSION}
    settings.update(DEFAULTS)
    if given.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise ValueError("settings format is not %d" % FORMAT_VERSION)
    for name in given:
        if name not in settings:
            raise ValueError("%s is not one of %s" % (name, ", ".join(DEFAULTS)))
    settings.update(given)
    for name in ("sda", "scl"):
        if settings[name] not in _PINS:
            raise ValueError("%s must be one of GP0 to GP22, or GP26 to GP28" % name)
    # The RP2040's pins take turns: SDA and SCL of one controller, then of the other.
    sda, scl = int(settings["sda"][2:]) % 4, int(settings["scl"][2:]) % 4
    if sda % 2 or scl != sda + 1:
        raise ValueError("sda and scl must be a pair of one I2C controller, such as GP4 and GP5")
    channels(settings["channels"])
    return settings
