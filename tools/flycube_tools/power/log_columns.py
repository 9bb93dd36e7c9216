"""What the headings of a power log mean."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_MU = "\N{GREEK SMALL LETTER MU}"
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3}
_SPELT_OUT = {
    "^nano": "n",
    f"^(micro|{_MU})": "u",
    "^milli": "m",
    "^kilo": "k",
    "watts?$": "w",
    "volts?$": "v",
    "amp(ere)?s?$": "a",
    "sec(ond)?s?$": "s",
    "^min(ute)?s$": "min",
    "^h(ou)?rs?$": "h",
    "^days$": "d",
}
#: Left apart, "m A" would be read as amperes.
_LOOSE_PREFIX = re.compile(rf"(?<![^\W_])([mk{_MU}]|milli|micro)[ _-](?=[wvas])", re.I)
_TIME_WORDS = {"t", "time", "timestamp", "datetime", "elapsed", "uptime", "epoch", "ts", "utc"}
_QUANTITY_WORDS = {"power", "pwr", "p", "voltage", "volt", "v", "u", "current", "curr", "i"}


class Column(NamedTuple):
    place: int
    #: The heading's words, less the unit.
    words: tuple[str, ...]
    unit: str

    @property
    def name(self) -> str:
        return "_".join(word for word in self.words if word.lower() not in _QUANTITY_WORDS)


class Channel(NamedTuple):
    """Its power is the product of these columns and `to_mw`."""

    places: tuple[int, ...]
    to_mw: float


def columns(headings: Sequence[str]) -> list[Column]:
    found = []
    for place, heading in enumerate(headings):
        text = _LOOSE_PREFIX.sub(r"\1", unicodedata.normalize("NFKC", heading))
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=m?[WVA]$|Ms$)", " ", text))
        bracketed = re.findall(r"[(\[]\s*(\w+)\s*[)\]]", text)
        for word in bracketed + words[-1:]:
            if word in words and (unit := _unit(word)):
                del words[len(words) - 1 - words[::-1].index(word)]
                break
        else:
            unit = ""
        found.append(Column(place, tuple(words), unit))
    return found


def time_columns(found: Sequence[Column]) -> list[Column]:
    """The time, after the date if that has a column of its own. Empty if there is neither."""
    dates = [column for column in found if "".join(column.words).lower() == "date"]
    named = [column for column in found if _TIME_WORDS & {word.lower() for word in column.words}]
    counted = [column for column in found if column.unit in SECONDS_IN]
    # A bare unit is a time, but "interval (ms)" is not.
    counts = [column for column in counted if column in named or not column.words]
    if counts:
        return counts[:1]
    return dates[:1] + [column for column in named if not column.unit][:1]


def channels(found: Sequence[Column]) -> dict[str, Channel]:
    """Each power column, and each current that has none, times its voltage."""
    powers, voltages, currents = (
        [column for column in found if column.unit.endswith(symbol)] for symbol in "wva"
    )
    voltages = [column for column in voltages if "shunt" not in column.name.lower()]
    products: list[tuple[Column, ...]] = [(power,) for power in powers]
    for current in currents:
        name = current.name.lower()
        own = [column for column in voltages if column.name.lower() == name]
        # Where names do not tell the channels apart, a power column is taken to be this one's.
        stands_apart = name and own and all(power.name for power in powers)
        if name in (power.name.lower() for power in powers) or (
            len(powers) >= len(currents) and not stands_apart
        ):
            continue
        if len(own or voltages) == 1:
            products.append((current, *(own or voltages)))
        elif voltages:
            raise ValueError(
                f"column {current.place + 1}, a current, could go with several voltages. Name "
                "them in pairs, such as pi_v and pi_ma"
            )
    named: dict[str, Channel] = {}
    for factors in products:
        name, to_mw = factors[0].name or "power", 1000.0
        for factor in factors:
            to_mw *= _PREFIXES[factor.unit[:-1]]
        if name in named:
            name = f"{name}_{factors[0].place + 1}"
        named[name] = Channel(tuple(factor.place for factor in factors), to_mw)
    return named


def _unit(word: str) -> str:
    """Case is ignored: MW in a satellite's log is not megawatts."""
    unit = word.lower()
    for spelling, symbol in _SPELT_OUT.items():
        unit = re.sub(spelling, symbol, unit)
    return unit if unit in SECONDS_IN or re.fullmatch("[numk]?[wva]", unit) else ""
