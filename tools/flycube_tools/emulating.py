"""`flycube emulate`: boards on pseudo-terminals, for the programs that expect real ones."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_payload.errors import InputError
from flycube_payload.link.keys import read_key
from flycube_tools.flashing import flashed_settings


def serve_boards(
    keys: Path,
    satellites: int,
    ground: bool,
    drives: Sequence[Path],
    loss: float,
    announce: Callable[[dict[int, str]], None],
) -> None:
    if os.name != "posix":
        raise InputError("`flycube emulate` needs pseudo-terminals, which Windows lacks.")
    from flycube_hil.terminals import RealTimeLoop, Terminal

    flashed = {flashed_settings(drive)["node_id"]: drive for drive in drives}
    if len(flashed) < len(drives):
        raise InputError("Two of the drives were flashed with the same id.")
    satellite_ids = list(flashed) or list(range(1, satellites + 1))
    station_ids = [0] if ground and 0 not in flashed else []
    if not satellite_ids + station_ids:
        raise InputError("There is nothing to emulate: give --satellites, --ground or --drive.")
    loop = RealTimeLoop()
    constellation = Constellation(
        satellite_ids,
        station_ids,
        LinkSettings(loss=loss),
        # These boards hold a real key, so their sessions must never repeat.
        int.from_bytes(os.urandom(16)),
        key=read_key(keys),
        settings={"bench": "yes"},
        drives=flashed,
        loop=loop,
        with_hosts=False,
    )
    constellation.air.keeps_record = False
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        stack.enter_context(constellation)
        terminals = {
            node_id: stack.enter_context(closing(Terminal(board.usb)))
            for node_id, board in constellation.boards.items()
        }
        announce({node_id: terminal.path for node_id, terminal in terminals.items()})
        loop.serve(list(terminals.values()))
