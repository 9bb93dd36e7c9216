"""Reading the small text files and tables that describe orbits and stations."""

import csv
import io
from collections.abc import Callable, Iterator
from pathlib import Path

from flycube_payload.errors import InputError

MAX_FILE_BYTES = 64_000_000
#: A large file with no header would otherwise take minutes to refuse.
MAX_TITLE_LINES = 1000
_NO_BRACKETS = str.maketrans("()[]", "    ")


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Unpack it, or save it as UTF-8.") from error


def table_rows(
    text: str, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header, with its line number. Columns are named LIKE_THIS."""
    lines = io.StringIO(text, newline=None).readlines()
    try:
        for number, line in enumerate(lines[: MAX_TITLE_LINES + 1], 1):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                header = ["_".join(cell.upper().translate(_NO_BRACKETS).split()) for cell in cells]
                if is_header(header):
                    yield from _rows(lines[number:], number, header, delimiter)
                    return
    except csv.Error as error:
        raise InputError(f"The table is not valid CSV: {error}.") from error


def _rows(
    lines: list[str], header_line: int, header: list[str], delimiter: str
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells, number = [cell.strip() for cell in row], header_line + reader.line_num
        if any(cells[len(header) :]):
            raise InputError(f"Line {number} has more cells than the header. Quote any commas.")
        if any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
            yield number, dict(zip(header, cells, strict=False))
