"""Finds the commands and the example files in the README and the docs."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
_COMMAND = re.compile(r"\s*((?:\w+=\S+ )*)(?:\S*/)?flycube (.*)", re.S)
_VARIABLE = re.compile(r'^(\w+)="(.*?)"$', re.S | re.M)


@dataclass(frozen=True)
class Command:
    #: What follows `flycube`, with single spaces and without a comment or a redirection.
    text: str
    environment: tuple[str, ...]
    is_inline: bool


def commands_in(markdown):
    prose = FENCED.sub("", markdown)
    scripts = [body for _, body in FENCED.findall(markdown)]
    scripts.append("\n".join(re.findall(r"^ {4,}\S.*", prose, re.M)))
    for script in scripts:
        script = Template(script).safe_substitute(
            {name: " ".join(value.split()) for name, value in _VARIABLE.findall(script)}
        )
        yield from _commands(script.replace("\\\n", " ").splitlines(), is_inline=False)
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
    yield from _commands(spans, is_inline=True)


def _commands(lines, is_inline):
    for match in filter(None, map(_COMMAND.fullmatch, lines)):
        words = shlex.split(match[2].partition(" > ")[0], comments=True)
        yield Command(shlex.join(words), tuple(match[1].split()), is_inline)


def example(page, containing):
    """The first code block of a page that has this text."""
    blocks = FENCED.findall((ROOT / "docs" / page).read_text("utf-8"))
    return next(body for _, body in blocks if containing in body)
