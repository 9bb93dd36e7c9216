"""`flycube update`: opens the link, and makes an image from what a board runs now."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from flycube_bus.frames import BROADCAST
from flycube_bus.settings import SETTINGS_FILE
from flycube_ground.firmware_image import EXTENSION_FILE, build_image
from flycube_ground.update import UpdateReport, read_file, send_update
from flycube_payload.errors import InputError
from flycube_payload.link.commander import Commander
from flycube_payload.link.keys import read_key
from flycube_payload.link.serial_port import open_link
from flycube_tools.commanding import load_extension
from flycube_tools.flashing import parse_settings

T = TypeVar("T")


def on_board(
    port: str, keys: Path, to: int | None, work: Callable[..., Awaitable[T]], timeout_s: float
) -> T:
    if to is not None and not 0 <= to < BROADCAST:
        raise InputError(f"--to must be a node id, 0 to {BROADCAST - 1}.")

    async def exchange() -> T:
        async with open_link(port, keys, None) as link:
            state = await link.port.ready()
            node_id = state.node_id if to is None else to
            if node_id != state.node_id and not state.may_relay:
                raise InputError(
                    f"The board on {port} is not transmitting. `flycube cmd telemetry` shows why."
                )
            return await work(link.commander, node_id, timeout_s=timeout_s)

    return asyncio.run(exchange())


def sender(
    new_keys: Path | None,
    board_only: bool,
    overrides: Sequence[str],
    extension: Path | None,
    no_extension: bool,
    trial_s: int,
    on_file: Callable[[str], None] | None,
) -> Callable[..., Awaitable[UpdateReport]]:
    """Checks the options before any port is opened."""
    if extension and no_extension:
        raise InputError("Give either --extension or --no-extension.")
    if board_only and not new_keys:
        raise InputError("--board-only needs --new-keys.")
    if extension:
        load_extension(extension)
    changes = parse_settings(overrides)
    new_key = read_key(new_keys) if new_keys else None

    async def send(commander: Commander, node_id: int, timeout_s: float) -> UpdateReport:
        held = await read_file(commander, node_id, SETTINGS_FILE, timeout_s=timeout_s)
        source = extension.read_bytes() if extension else None
        if not (extension or no_extension):
            source = await read_file(commander, node_id, EXTENSION_FILE, timeout_s=timeout_s)
        key = new_key or commander.port.key
        image = build_image(json.loads(held or b"{}") | changes, key, source)
        return await send_update(
            commander,
            node_id,
            image,
            trial_s=trial_s,
            timeout_s=timeout_s,
            on_file=on_file,
            board_only=board_only,
        )

    return send
