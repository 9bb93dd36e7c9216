"""Two-line element sets, with or without a line for the name."""

import re
from collections.abc import Iterator

from sgp4.api import Satrec
from sgp4.io import compute_checksum

from flycube_payload.errors import InputError
from flycube_payload.orbits.elements import ElementSet

#: Loose, so that a damaged line is reported and is not taken for a name. Commas mean a table.
_ELEMENT_LINE = re.compile(r"(?!.*,)[12]\s+\w{1,9}\s.*\d\.\d")

_NUMBER = r"(?:[A-HJ-NP-Z]\d{4}|(?= *\d+\D)[ \d]{4}\d)"
_ANGLE = r"(?= *\d*\.)[ \d]{3}\.\d{4}"
_EXPONENTIAL = r"(?:[-+ ]\d{5}[-+ 0]\d| {8})"
#: The library's compiled parser checks nothing, and reads a shifted line as another orbit.
_LAYOUTS = {
    "1": re.compile(
        rf"1 {_NUMBER}[A-Z ] [\w ]{{8}} \d\d(?= *\d+\.)[ \d]{{3}}\.\d{{8}} [-+ 0]\.\d{{8}} "
        rf"{_EXPONENTIAL} {_EXPONENTIAL} [ \d] [ \d]{{4}}",
        re.ASCII,
    ),
    "2": re.compile(
        rf"2 {_NUMBER} {_ANGLE} {_ANGLE} [ \d]{{7}} {_ANGLE} {_ANGLE} [ \d]\d\.\d{{8}}[ \d]{{5}}",
        re.ASCII,
    ),
}
_SGP4_XP_TYPE = "4"


def read_tle(text: str) -> Iterator[ElementSet | InputError]:
    """Yields nothing if the text has no element lines."""
    lines = [
        (number, line)
        for number, line in enumerate(map(str.strip, text.splitlines()), 1)
        if line and not line.startswith("#")
    ]
    kinds = "".join(line[0] if _ELEMENT_LINE.match(line) else "n" for _, line in lines)
    for found in re.finditer("(n?)(12|1|2)", kinds):
        name = lines[found.start()][1].removeprefix("0 ").strip() if found[1] else ""
        pair = lines[slice(*found.span(2))]
        try:
            yield _element_set(name, [line for _, line in pair])
        except InputError as error:
            yield InputError(f"line {pair[0][0]} ({name or pair[0][1][2:7].strip()}): {error}")


def _element_set(name: str, lines: list[str]) -> ElementSet:
    if len(lines) == 1:
        missing = "2" if lines[0][0] == "1" else "1"
        raise InputError(f"line {missing} of the element set is missing or cut short.")
    for line in lines:
        if not _LAYOUTS[line[0]].match(line):
            raise InputError(
                f"line {line[0]} of the element set does not keep to the 69 columns of a TLE."
            )
        checksum = str(compute_checksum(line))
        if line[68:69].strip() not in ("", checksum):
            raise InputError(
                f"line {line[0]} of the element set has checksum {line[68]}, "
                f"but adds up to {checksum}."
            )
    first, second = (line[:68] for line in lines)
    number, other_number = (line[2:7].lstrip(" 0") for line in lines)
    if number != other_number:
        raise InputError(f"the two lines are of different satellites, {number} and {other_number}.")
    if first[62] == _SGP4_XP_TYPE:
        raise InputError("these elements are for SGP4-XP, which is not SGP4.")
    if not 0 < float(first[20:32]) < 368:
        raise InputError(f"the epoch's day, {first[20:32]}, is not a day of the year.")
    satrec = Satrec.twoline2rv(first, second)
    return ElementSet(name, satrec.satnum, satrec)
