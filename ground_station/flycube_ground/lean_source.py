"""Takes from the bus's sources what costs a board heap and does nothing there.

MicroPython keeps every name and short string that it parses, even in an annotation. Lines keep
their numbers. The text is cut and not regenerated, so every Python gives the same build.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

#: A line from 1, and a byte in it.
_Place = tuple[int, int]
_Edit = tuple[_Place, _Place, str]


def _start(node: ast.expr | ast.stmt | ast.arg) -> _Place:
    return node.lineno, node.col_offset


def _end(node: ast.expr | ast.stmt | ast.arg) -> _Place:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return node.end_lineno, node.end_col_offset


def _private_numbers(module: ast.Module) -> dict[str, int]:
    """Those like `_LIMIT = 8` that are bound only once."""
    bindings = Counter(
        node.id
        for node in ast.walk(module)
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
    )
    numbers = {}
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(int(value))):
                if name.startswith("_") and name.isupper() and bindings[name] == 1:
                    numbers[name] = value
    return numbers


def _edits(node: ast.AST, numbers: dict[str, int], lines: list[bytes]) -> Iterator[_Edit]:
    match node:
        case ast.Expr(ast.Constant(str())) | ast.AnnAssign(value=None):
            yield _start(node), _end(node), "pass" if node.col_offset else ""
        case ast.If(ast.Name("TYPE_CHECKING"), _, [], col_offset=0):
            yield _start(node), _end(node), ""
        case ast.Assign([ast.Name(name)]) if name in numbers or name == "TYPE_CHECKING":
            yield _start(node), _end(node), ""
        case ast.Name(name) if name in numbers:
            yield _start(node), _end(node), f"({numbers[name]})"
        case ast.arg(name):
            yield _start(node), _end(node), name
        case ast.AnnAssign(target, annotation, ast.expr() as value):
            yield _end(target), _end(annotation), ""
            yield from _edits(value, numbers, lines)
        case _:
            returns = node.returns if isinstance(node, ast.FunctionDef) else None
            if returns:
                arrow = lines[returns.lineno - 1].rindex(b" ->", 0, returns.col_offset)
                yield (returns.lineno, arrow), _end(returns), ""
            for child in ast.iter_child_nodes(node):
                if child is not returns:
                    yield from _edits(child, numbers, lines)


def lean(source: bytes) -> bytes:
    """Without docstrings and types, and with private numbers in place of their names."""
    module, lines = ast.parse(source), source.splitlines(keepends=True)
    line_starts = [0, *accumulate(map(len, lines))]
    for start, end, text in sorted(_edits(module, _private_numbers(module), lines), reverse=True):
        first, last = (line_starts[line - 1] + column for line, column in (start, end))
        source = source[:first] + text.encode() + b"\n" * (end[0] - start[0]) + source[last:]
    return source
