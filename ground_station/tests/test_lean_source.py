"""What flashing takes out of the bus's sources."""

from flycube_ground.lean_source import lean

SOURCE = '''"""Two
lines, with a µ."""
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
_STEP = 0x10
_REBOUND = 1
_REBOUND += 1
PUBLIC = 3
class Empty:
    """Nothing else."""
def add(value: "Any", step: int = _STEP) -> "list[Any]":
    later: int
    later = len("µ_STEP") + _STEP.bit_length()
    total: "Any" = value + step + _REBOUND + PUBLIC
    return [total, later]
'''.encode()


def test_it_does_the_same_on_the_same_lines_with_fewer_names():
    before, after = {}, {}
    exec(SOURCE, before)
    exec(lean(SOURCE), after)
    assert before["add"](1) == after["add"](1) == [22, 11]
    assert before["add"].__code__.co_firstlineno == after["add"].__code__.co_firstlineno
    assert {"_STEP", "TYPE_CHECKING"} <= before.keys() - after.keys()
    assert b"Any" not in lean(SOURCE)
    assert b'"""' not in lean(SOURCE)
