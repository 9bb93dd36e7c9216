"""What is flashed must fit the smaller board, and use only what CircuitPython 8.2 has on it."""

import ast
import re
from importlib import metadata, resources
from pathlib import PurePosixPath

from flycube_ground.firmware_image import build_image, drive_files
from flycube_payload.link.keys import Key

EXAMPLE = (resources.files("firmware_assets") / "examples" / "antenna_release.py").read_bytes()
IMAGE = drive_files(build_image({"role": "satellite", "node_id": 1}, Key(bytes(16)), EXAMPLE))
CLUSTER = 512
#: Built in or frozen in the pycubed_v05 image.
ON_THE_BOARD = {
    "adafruit_bus_device", "adafruit_register", "aesio", "analogio", "binascii", "board", "busio",
    "digitalio", "gc", "json", "math", "microcontroller", "micropython", "os", "random", "sdcardio",
    "storage", "struct", "supervisor", "sys", "time", "usb_cdc", "watchdog",
}  # fmt: skip


def clusters(size):
    return -(-size // CLUSTER)


def needed_modules(node):
    """Imports for type checkers, and those whose failure is caught, are not needed."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        children = node.orelse
    elif isinstance(node, ast.Try) and any(
        handler.type and ast.unparse(handler.type) == "ImportError" for handler in node.handlers
    ):
        children = node.handlers
    else:
        children = ast.iter_child_nodes(node)
    names = {name for child in children for name in needed_modules(child)}
    if isinstance(node, ast.Import):
        names |= {alias.name for alias in node.names}
    elif isinstance(node, ast.ImportFrom):
        names.add(node.module)
    return {name.partition(".")[0] for name in names}


def test_both_slots_take_at_most_450_kib():
    # A directory entry is 32 bytes, and a long name takes another for each 13 letters.
    entries = {}
    for path in {
        part for name in IMAGE for part in (PurePosixPath(name), *PurePosixPath(name).parents)
    }:
        entries[path.parent] = entries.get(path.parent, 2) + 1 + -(-len(path.name) // 13)
    used = sum(clusters(len(content)) for content in IMAGE.values())
    used += sum(clusters(32 * count) for count in entries.values())
    print("KiB", used * CLUSTER / 1024)
    assert any(name.startswith("slot1/lib/") for name in IMAGE)
    assert used * CLUSTER <= 450 * 1024


def test_the_firmware_imports_only_what_the_board_has():
    own = {re.sub(r"^slot./(lib/)?", "", name).split("/")[0].removesuffix(".py") for name in IMAGE}
    for name, source in IMAGE.items():
        if name.endswith(".py"):
            assert needed_modules(ast.parse(source)) <= ON_THE_BOARD | own, name


def test_the_import_check_sees_into_functions_and_past_type_checking():
    source = "if TYPE_CHECKING:\n import typing\ndef f():\n from hashlib import sha256"
    assert needed_modules(ast.parse(source)) == {"hashlib"}


def test_adafruits_drivers_are_flashed_unmodified():
    for chip in ("rfm9x", "ina260"):
        name = f"adafruit_{chip}.py"
        source = metadata.distribution(f"adafruit-circuitpython-{chip}").locate_file(name)
        assert IMAGE[f"slot0/lib/{name}"].rstrip(b"\n") == source.read_bytes().rstrip(b"\n")
