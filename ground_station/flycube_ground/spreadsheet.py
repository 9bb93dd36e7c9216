"""CSV cells that are safe to open in a spreadsheet."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless an apostrophe leads."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
