"""`flycube cmd --console`: any of the client's operations, or a command for the queue."""

from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any

from pydantic import ValidationError, validate_call

from flycube_bus.dictionary import UTC_S
from flycube_ground.client import Client
from flycube_payload.errors import InputError
from flycube_tools.commanding import parse_value

OPERATIONS = [
    name
    for name in vars(Client)
    if not name.startswith("_") and name not in ("from_folder", "queue")
]


def _operate(client: Client, name: str, words: Sequence[str]) -> Any:
    method = getattr(client, name)
    try:
        return validate_call(method)(*[None if word == "none" else word for word in words])
    except ValidationError:
        parameters = signature(method).parameters.values()
        usage = [
            p.name.upper() if p.default is p.empty else f"[{p.name.upper()}]" for p in parameters
        ]
        raise InputError(f"Usage: flycube cmd {' '.join([name, *usage])} --console DIR") from None


def through_console(
    folder: Path, name: str, words: Sequence[str], to: int | None, at: str | None, confirmed: bool
) -> Any:
    client, name = Client.from_folder(folder), name.replace("-", "_").lower()
    if name in OPERATIONS and to is None:
        if at:
            raise InputError(f"{name} acts at once, so it takes no --at.")
        return _operate(client, name, words)
    specs = {spec["name"]: spec for spec in client.dictionary()}
    if name not in specs:
        raise InputError(
            f"{name} is neither a command ({', '.join(specs)}) nor, without --to, an operation "
            f"of the console ({', '.join(OPERATIONS)})."
        )
    wanted = specs[name]["args"]
    if to is None or len(words) != len(wanted):
        usage = " ".join([name, *(arg["name"].upper() for arg in wanted)])
        raise InputError(f"Usage: flycube cmd {usage} --to SATELLITE --console DIR")
    if specs[name]["hazardous"] and not confirmed:
        raise InputError(f"{name} is hazardous: {specs[name]['summary']} Add --yes to queue it.")
    args: dict[str, Any] = {
        arg["name"]: int(word)
        if arg["kind"] == "integer" and word.lstrip("-").isdecimal()
        else word
        for arg, word in zip(wanted, words, strict=True)
    }
    at_utc_s = parse_value(UTC_S, at) if at else None
    return client.queue(to, name, confirmed=confirmed, at_utc_s=at_utc_s, **args)
