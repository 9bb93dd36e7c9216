"""Firmware updates on one board, by radio if the bench has one. The board ends as it began."""

import pytest

from flycube_bus import settings as board_settings
from flycube_bus.fields import Command
from flycube_ground.firmware_image import Image, build_image
from flycube_ground.update import confirm_update, firmware_status, send_update
from flycube_ground.update_image import build_number
from flycube_hil.harness.bench import Bench
from flycube_payload.link.commander import Commander

#: The one changed file. Only the new firmware answers its command.
_MARK = Command(254, "mark", "")
_EXTENSION = b"""from flycube_bus.fields import Command


def install(bus):
    bus.add_command(Command(254, "mark", ""), lambda: None)
"""


def _target(bench: Bench) -> tuple[int, Commander]:
    if not bench.usable:
        bench.need(*bench.nodes)
    via, node = bench.usable[0], bench.usable[:2][-1]
    return node, bench.endpoint(via if bench.may_transmit else node).commander


def _image(bench: Bench, node: int, extension: bytes | None) -> Image:
    settings = {field.name: bench.boards[node][field.name] for field, _ in board_settings.FIELDS}
    return build_image(settings, bench.key, extension)


def _is_marked(bench: Bench, node: int) -> bool:
    return bench.attempt(node, _MARK).outcome == "done"


def test_unconfirmed_update_rolls_back(bench: Bench) -> None:
    node, commander = _target(bench)
    before = bench.run(firmware_status(commander, node))
    report = bench.run(send_update(commander, node, _image(bench, node, _EXTENSION)))
    bench.measure(f"Node {node} bytes of update sent", report.bytes_sent, "B")
    state = bench.run(firmware_status(commander, node)).state
    assert state == "trial" and _is_marked(bench, node), f"Node {node} did not try the update."
    bench.reset(node)
    after = bench.run(firmware_status(commander, node))
    is_back = (after.build, after.spare) == (before.build, "rolled_back")
    assert is_back and not _is_marked(bench, node), f"Node {node} did not roll back: {after}."


def test_confirmed_update_stays(bench: Bench) -> None:
    node, commander = _target(bench)
    original = _image(bench, node, None)
    if bench.run(firmware_status(commander, node)).build != build_number(original):
        pytest.skip(f"node {node} has an extension or another release, which this would replace")
    for image, is_marked in ((_image(bench, node, _EXTENSION), True), (original, False)):
        bench.run(send_update(commander, node, image))
        # It restarts the board, so what answers afterwards has outlived a reset.
        bench.run(confirm_update(commander, node, image))
        assert _is_marked(bench, node) == is_marked, f"Node {node} did not keep the update."
