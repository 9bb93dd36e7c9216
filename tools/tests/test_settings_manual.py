"""docs/settings.md against the mission's fields. Run this file to rewrite the page."""

import json
from pathlib import Path

from pydantic import BaseModel

from flycube_payload.settings_errors import allowed_range, choices, settings_of
from flycube_tools.mission import Mission

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
HEAD = """# Settings

Every key of a [mission file](missions.md), which `--set KEY=VALUE` also takes.

| Key | Default | Allowed | Meaning |
|---|---|---|---|
"""


def row(key, field):
    names = ", ".join(f"`{choice}`" for choice in choices(field))
    is_empty = field.is_required() or field.default in (None, (), {}, "")
    default = "" if is_empty else f"`{json.dumps(field.default).strip(chr(34))}`"
    return f"| `{key}` | {default} | {names or allowed_range(field)} | {field.description} |\n"


def up_to_date_page():
    fields = [(k, f) for k, f in settings_of(Mission) if not isinstance(f.default, BaseModel)]
    fields.sort(key=lambda pair: "." in pair[0])
    assert [key for key, field in fields if not field.description] == []
    return HEAD + "".join(row(*pair) for pair in fields)


def test_the_page_lists_every_setting_as_it_is():
    assert PAGE.read_text(encoding="utf-8") == up_to_date_page()


if __name__ == "__main__":
    PAGE.write_text(up_to_date_page(), encoding="utf-8")
