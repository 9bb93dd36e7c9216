"""Flashes and boots a set of emulated FLyCubes that share one air and one virtual clock."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, Self

from flycube_bus.frames import BROADCAST
from flycube_ground.firmware_image import build_image, drive_files, write_files
from flycube_hil.air import Air, Transmission
from flycube_hil.board import BOOT_OUT, BOOT_S, Board
from flycube_hil.clock import VirtualLoop
from flycube_hil.geometry import Geometry, scene
from flycube_hil.host import Host
from flycube_hil.link_settings import LinkSettings
from flycube_payload.contacts import Schedule
from flycube_payload.errors import InputError
from flycube_payload.link.keys import KEY_BYTES, Key
from flycube_payload.link.outbox import Hold
from flycube_payload.power.planner import Gauge, read_battery_mv
from flycube_payload.store import Store

#: Boards are up and have met their hosts by then, with a margin for slow ones.
READY_S = BOOT_S + 1.0
_BENCH_SETTINGS = {
    "frequency_khz": 437000,
    "tx_power_dbm": 13,
    "call_sign": "EMULATED",
    "en_rf_on": "high",
    "silence_min": 0,
    "command_loss_h": 0,
}
_FROM_LINK = {"rate", "gap_ms", "duty_cycle_pct", "rate_cap_bytes_per_s", "beacon_s"}


def flash_for_bench(
    drive: Path,
    node_id: int,
    role: str,
    key: Key,
    link: LinkSettings,
    settings: Mapping[str, Any] | None = None,
    extension: bytes | None = None,
) -> None:
    """Write a drive whose board transmits as soon as it has booted."""
    chosen = _BENCH_SETTINGS | link.model_dump(include=_FROM_LINK) | dict(settings or {})
    image = build_image(chosen | {"role": role, "node_id": node_id}, key, extension)
    boot_out = BOOT_OUT.format(uid=f"{node_id:032X}").encode()
    write_files(drive_files(image) | {"boot_out.txt": boot_out}, drive)


class Constellation:
    """Boards and hosts exist once it is built, and are running inside its `with` block."""

    def __init__(
        self,
        satellites: Sequence[int],
        stations: Sequence[int] = (),
        link: LinkSettings | None = None,
        seed: int = 0,
        *,
        key: Key | None = None,
        settings: Mapping[str, Any] | None = None,
        extension: bytes | None = None,
        drives: Mapping[int, Path] | None = None,
        geometry: Geometry | None = None,
        loop: VirtualLoop | None = None,
        with_hosts: bool = True,
    ) -> None:
        """`settings` and `extension` go to every board but those whose `drives` are given."""
        link = link or LinkSettings()
        roles = dict.fromkeys(stations, "ground") | dict.fromkeys(satellites, "satellite")
        if max(roles) >= BROADCAST:
            raise InputError(f"A radio's address is one byte, so node ids end at {BROADCAST - 1}.")
        self.loop = loop or VirtualLoop()
        self.air = Air(self.loop, geometry or scene(link), link.loss, Random(f"air {seed}"))
        self.ready_s = self.air.epoch_s = READY_S
        # An emulated key guards nothing, and drawing it from the seed makes frames repeat exactly.
        self.key = key or Key(Random(f"key {seed}").randbytes(KEY_BYTES))
        self.boards: dict[int, Board] = {}
        self.hosts: dict[int, Host] = {}
        self._unpowered: set[int] = set()
        self._folder = TemporaryDirectory(prefix="flycube-boards-")
        for node_id, role in roles.items():
            drive = (drives or {}).get(node_id)
            if drive is None:
                drive = Path(self._folder.name, str(node_id))
                flash_for_bench(drive, node_id, role, self.key, link, settings, extension)
            entropy = Random(f"board {seed} {node_id}")
            board = Board(self.loop, self.air, node_id, drive, entropy, link.board_slowdown)
            self.boards[node_id] = board
            if with_hosts:
                random = Random(f"host {seed} {node_id}")
                store = Store(salt=random.randbytes(4))
                self.hosts[node_id] = Host(self.loop, board.usb, self.key, store, random)

    @property
    def stores(self) -> dict[int, Store]:
        return {node_id: host.store for node_id, host in self.hosts.items()}

    @property
    def bytes_on_air(self) -> int:
        return self.air.bytes_on_air

    @property
    def transmissions(self) -> list[Transmission]:
        return self.air.transmissions

    def follow(self, node_id: int, schedule: Schedule) -> None:
        async def tell_link(host: Host) -> None:
            host.endpoint.follow(node_id, schedule)

        self.hosts[node_id].launch(tell_link)

    def reboot(self, node_id: int) -> None:
        """Cut the power to a node's board and host for a moment."""
        self.hosts[node_id].power_off()
        self.boards[node_id].reset()
        self.loop.call_later(READY_S, self._start_host, node_id)

    def _start_host(self, node_id: int) -> None:
        if node_id not in self._unpowered and not self.hosts[node_id].is_on:
            self.hosts[node_id].power_on()

    def fit_battery(self, node_id: int, voltage_mv: Callable[[], float]) -> Gauge:
        board = self.boards[node_id]
        pin = board.pins["BATTERY"]
        divider = pin.source

        def sample() -> Any:
            board.battery_v = voltage_mv() / 1000
            return divider()

        pin.source = sample
        return lambda: read_battery_mv(self.hosts[node_id].endpoint)

    def hold_transfers(self, node_id: int, hold: Hold) -> None:
        async def tell_link(host: Host) -> None:
            host.endpoint.hold_transfers(hold)

        self.hosts[node_id].launch(tell_link)

    def set_low_power(self, node_id: int, is_low: bool) -> None:
        """The firmware decides that for itself, from its pin."""

    def set_powered(self, node_id: int, is_on: bool) -> None:
        if is_on:
            self._unpowered.discard(node_id)
            self.reboot(node_id)
        else:
            self._unpowered.add(node_id)
            self.hosts[node_id].power_off()
            self.boards[node_id].power_off()

    def __enter__(self) -> Self:
        self.loop.run(self._boot())
        return self

    async def _boot(self) -> None:
        for board in self.boards.values():
            board.reset()
        for host in self.hosts.values():
            host.power_on()
        await asyncio.sleep(READY_S)

    def __exit__(self, *exception: object) -> None:
        try:
            self.loop.close()
        finally:
            for board in self.boards.values():
                board.processor.halt()
            for host in self.hosts.values():
                host.store.close()
            self._folder.cleanup()
