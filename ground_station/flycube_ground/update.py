"""Sends a firmware image to a board's spare slot, by USB or radio, and confirms it."""

import asyncio
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

from flycube_bus import update_commands as commands
from flycube_bus.dictionary import COMMANDS
from flycube_bus.fields import Command
from flycube_bus.settings import KEY_FILE, SETTINGS_FILE
from flycube_bus.slots import SECTOR
from flycube_bus.update_commands import PART_SIZE, PARTS, SUMS_AT_ONCE
from flycube_ground.firmware_image import Image
from flycube_ground.update_image import build_number, slot_files
from flycube_payload.errors import InputError
from flycube_payload.link.commander import Commander, Ticket
from flycube_payload.link.key_change import offer_key
from flycube_payload.link.keys import Key

_POLL_S = 1.0
_MAX_RESTARTS = 10
_TELEMETRY = next(command for command in COMMANDS if command.name == "telemetry")


class UpdateError(InputError):
    """The board refused, or did not answer. Sending the update again resumes it."""


class _Refused(UpdateError):
    pass


@dataclass(frozen=True)
class FirmwareStatus:
    slot: int
    #: confirmed, open (an update is being written) or trial.
    state: str
    build: int
    #: The other slot: empty, rolled_back (tried and not confirmed) or previous.
    spare: str


@dataclass
class UpdateReport:
    build: int
    #: The files of which any part had to be sent.
    files_sent: list[str] = field(default_factory=list)
    bytes_sent: int = 0


class _Board:
    def __init__(self, commander: Commander, node_id: int, timeout_s: float) -> None:
        self.commander = commander
        self.node_id = node_id
        self._timeout_s = timeout_s
        self._ticket: Ticket | None = None

    async def ask(self, command: Command, *args: Any, once: bool = False) -> Any:
        """The reply. With `once`, for a command that restarts the board, None if it is lost."""
        loop = asyncio.get_running_loop()
        ends_s = loop.time() + self._timeout_s
        while (left_s := ends_s - loop.time()) > 0:
            # The last answer's ticket saves a round trip, but may have gone stale.
            ticket = None if once else self._ticket
            result = await self.commander.command(self.node_id, command, args, 0, left_s, ticket)
            self._ticket = result.next_ticket
            if result.outcome == "done":
                return result.values
            if once and result.outcome == "unknown":
                return None
            if result.outcome in ("refused", "failed"):
                raise _Refused(
                    f"Node {self.node_id}: {command.name} {result.outcome}: {result.reason}."
                )
        raise UpdateError(
            f"Node {self.node_id} did not answer {command.name} in {self._timeout_s:g} s. "
            "Check that it is in reach and has this key, and try again."
        )

    async def status(self) -> FirmwareStatus:
        while (values := await self.ask(commands.STATUS))["state"] == "restarting":
            await asyncio.sleep(_POLL_S)
        return FirmwareStatus(**values)

    async def tell_host(self, key: Key) -> None:
        """A Pi that lacks its board's key can never be reached again, so it gets the key first."""
        if (await self.ask(_TELEMETRY))["host"] != "alive":
            reason = "it is silent. Start it, or give --board-only if this board has none"
        else:
            try:
                async with asyncio.timeout(self._timeout_s):
                    reason = await offer_key(self.commander, self.node_id, key)
            except TimeoutError:
                reason = (
                    f"it did not answer in {self._timeout_s:g} s. Check that the node is in "
                    "reach, and that its host runs this release's `flycube payload`"
                )
        if reason:
            raise UpdateError(
                f"Node {self.node_id} keeps its key, since its host has not taken the new one: "
                f"{reason}."
            )


async def firmware_status(
    commander: Commander, node_id: int, *, timeout_s: float = 60.0
) -> FirmwareStatus:
    """Which firmware runs. It waits for a board that is restarting."""
    return await _Board(commander, node_id, timeout_s).status()


async def read_file(
    commander: Commander, node_id: int, name: str, *, timeout_s: float = 60.0
) -> bytes | None:
    """The running firmware's flycube.json or extension.py, to carry over into an image."""
    board, content = _Board(commander, node_id, timeout_s), b""
    while (data := (await board.ask(commands.READ, name, len(content)))["data"]).strip(b"\n"):
        content += data
    return content.rstrip(b"\n") + b"\n" if content else None


async def send_update(
    commander: Commander,
    node_id: int,
    image: Image,
    *,
    trial_s: int = 600,
    timeout_s: float = 60.0,
    on_file: Callable[[str], None] | None = None,
    board_only: bool = False,
) -> UpdateReport:
    """Write `image`, from `build_image`, and have the board restart into it for `trial_s`.

    It gives up after `timeout_s` without an answer. `on_file` hears of each file that is sent.
    A new key that goes by radio goes first to that node's host, unless `board_only`.
    """
    files = slot_files(image)
    _check(node_id, files, trial_s)
    secret = bytes.fromhex(json.loads(image[KEY_FILE])["key"])
    changes_key = Key(secret) != commander.port.key
    must_tell_host = changes_key and not board_only and node_id != commander.port.node_id
    board, report = _Board(commander, node_id, timeout_s), UpdateReport(build_number(image))
    for _ in range(_MAX_RESTARTS):
        if (await board.status()).state == "trial":
            raise UpdateError(
                f"Node {node_id} has firmware on trial. Confirm that, or reset the board."
            )
        if must_tell_host:
            await board.tell_host(Key(secret))
            must_tell_host = False
        try:
            await board.ask(commands.OPEN)
            if (await board.status()).state != "open":
                continue
            for name, content in files.items():
                await _send_file(board, name, content, report, on_file)
            nonce = commander.new_nonce()
            await board.ask(commands.KEY, nonce, commands.masked(secret, nonce, commander.mac))
            answer = await board.ask(commands.TRY, report.build, trial_s, once=True)
            # Unanswered, it may not have run. Under a new key there is no asking.
            if answer is not None or changes_key or (await board.status()).state != "open":
                return report
        except _Refused:
            # A board that has reset has forgotten the manifest, but kept the sectors.
            if (await board.status()).state == "open":
                raise
    raise UpdateError(f"Node {node_id} did not keep its drive open in {_MAX_RESTARTS} tries.")


def _check(node_id: int, files: Image, trial_s: int) -> None:
    if (named := json.loads(files[SETTINGS_FILE])["node_id"]) != node_id:
        raise InputError(f"This image is for node {named}, not node {node_id}.")
    if not commands.TRIAL_S.low <= trial_s <= commands.TRIAL_S.high:
        raise InputError(f"A trial lasts {commands.TRIAL_S.allowed()} seconds.")
    for name, content in files.items():
        if not name.endswith((".py", ".json")) or not name.isascii():
            raise InputError(f"An update carries .py and .json files with ASCII names, not {name}.")
        if len(name) > commands.NAME.size or len(content) > commands.SECTORS.high * SECTOR:
            raise InputError(f"{name} is over 128 KiB, or its name is over 64 letters.")


async def _send_file(
    board: _Board,
    name: str,
    content: bytes,
    report: UpdateReport,
    on_file: Callable[[str], None] | None,
) -> None:
    count = len(content) // SECTOR
    if (await board.ask(commands.FILE, name, count, crc32(content).to_bytes(4)))["whole"] == "yes":
        return
    if name not in report.files_sent:
        report.files_sent.append(name)
        if on_file:
            on_file(name)
    for first in range(0, count, SUMS_AT_ONCE):
        sums = struct.unpack(f">{SUMS_AT_ONCE}I", (await board.ask(commands.SUMS, first))["sums"])
        for index, held in zip(range(first, count), sums, strict=False):
            sector = content[index * SECTOR : (index + 1) * SECTOR]
            if crc32(sector) == held:
                continue
            for part in range(PARTS):
                data = sector[part * PART_SIZE : (part + 1) * PART_SIZE].ljust(PART_SIZE)
                await board.ask(commands.WRITE, index, part, data)
            report.bytes_sent += SECTOR


async def confirm_update(
    commander: Commander, node_id: int, image: Image | None = None, *, timeout_s: float = 60.0
) -> FirmwareStatus:
    """Keep the firmware on trial, which must be `image` if that is given.

    After a change of key, `commander` must hold the new one.
    """
    board = _Board(commander, node_id, timeout_s)
    status = await board.status()
    build = status.build if image is None else build_number(image)
    if status.state == "trial":
        await board.ask(commands.CONFIRM, build, once=True)
        status = await board.status()
    if status.spare == "rolled_back":
        raise UpdateError(f"Node {node_id} has rolled back. Its fault log may say why.")
    # Anything else that passes was confirmed by an earlier call, whose answer was lost.
    if (status.state, status.spare, status.build) != ("confirmed", "previous", build):
        raise UpdateError(f"Node {node_id} does not have this update on trial.")
    return status
