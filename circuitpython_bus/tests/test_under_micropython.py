"""The flashed files under MicroPython 1.18, the interpreter that CircuitPython 8.2 is built on."""

import ast
import json
import shutil
import subprocess
import zlib
from collections import defaultdict
from importlib import metadata, resources
from pathlib import Path

import pytest

from flycube_bus import dictionary, fields, frames, serial_frames
from flycube_bus import update_commands as update
from flycube_ground.firmware_image import build_image, drive_files, write_files
from flycube_payload.link.keys import Key

KEY = Key(bytes(range(16)))
RIG = Path(__file__).parent / "micropython"
CAP_KIB = 200
#: Shows that there is room to spare. Below 192 KiB, whether an update fits is chance.
TIGHT_KIB = CAP_KIB - 4
#: What the board has frozen or built in.
FROZEN = {
    "adafruit-circuitpython-register": "adafruit_register",
    "adafruit-circuitpython-busdevice": "adafruit_bus_device",
}


@pytest.fixture
def drive(tmp_path):
    settings = {"role": "satellite", "node_id": 1, "silence_min": 0, "call_sign": "TEST"}
    settings |= {
        "frequency_khz": 437000,
        "tx_power_dbm": 13,
        "en_rf_on": "high",
        "command_loss_h": 0,
    }
    example = resources.files("firmware_assets") / "examples" / "antenna_release.py"
    write_files(drive_files(build_image(settings, KEY, example.read_bytes())), tmp_path)
    for package, folder in FROZEN.items():
        source = metadata.distribution(package).locate_file(folder)
        shutil.copytree(source, tmp_path / "frozen" / folder)
    return tmp_path


def soak(micropython, drive, frame_count, heap_kib=CAP_KIB, idle_days=0, orders=(), seed=0):
    """Fails unless the firmware runs to the end with an empty fault log."""
    command = [micropython, "-X", f"heapsize={heap_kib}k", RIG / "soak.py"]
    command += [str(frame_count), str(idle_days), str(seed)]
    lines = [f"{order.opcode}:{order.pack_args(args).hex()}\n" for order, *args in orders]
    (drive / "orders.txt").write_text("".join(lines))
    run = subprocess.run(command, cwd=drive, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    printed = defaultdict(list)
    for line in run.stdout.splitlines():
        name, value = line.split(maxsplit=1)
        printed[name].append(value)
    log = [fields.unpack(dictionary.FAULT_ENTRY, bytes.fromhex(e)) for e in printed["fault"]]
    assert not log, f"The fault log of seed {seed}: {log}"
    assert printed["frames"] == [str(frame_count)]
    return printed


def test_cmac_gives_the_vectors_of_rfc_4493(micropython, drive):
    program = f"""
import sys
sys.path[:] = ["slot0/lib", {str(RIG)!r}]
import rig
from binascii import hexlify, unhexlify
from flycube_bus.cmac import Cmac
cmac = Cmac(unhexlify("2b7e151628aed2a6abf7158809cf4f3c"))
message = unhexlify(
    "6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51"
    "30c81c46a35ce411e5fbc1191a0a52eff69f2445df4f9b17ad2b417be66c3710"
)
for size in (0, 16, 40, 64):
    print(hexlify(cmac.digest(memoryview(message)[:size])).decode())
"""
    assert subprocess.check_output([micropython, "-c", program], cwd=drive, text=True).split() == [
        "bb1d6929e95937287fa37d129b756746",
        "070a16b46b4d4144f79bdd9dd04a287c",
        "dfa66747de9ae63030ca32611497c827",
        "51f0bebf7e3b9d92fc49741779363cfe",
    ]


# The count of milliseconds passes 2^30 in 12.4 days, and 2^32 in 49.7.
@pytest.mark.parametrize("idle_days", [0, 13, 60])
def test_it_runs_a_command_and_relays_frames_in_a_capped_heap(micropython, drive, idle_days):
    printed = soak(micropython, drive, 1000 if idle_days else 2, idle_days=idle_days)

    result = bytes.fromhex(printed["telemetry"][0])
    assert frames.is_authentic(memoryview(result), KEY.mac)
    values = fields.unpack(dictionary.TELEMETRY, result[16:-8])
    telemetry = {
        field.name: value for field, value in zip(dictionary.TELEMETRY, values, strict=True)
    }
    # The rig's raw readings, through the datasheets' scales.
    assert telemetry["battery_mv"] == int(40000 * 3300 / 65536 * 426 / 110)
    assert telemetry["bus_mv"] == int(0x4DA * 26350 / 4096)
    assert (telemetry["payload_mv"], telemetry["payload_ma"]) == (5000, 130)
    assert (telemetry["mode"], telemetry["faults"]) == ("nominal", 0)
    assert telemetry["uptime_s"] // 86400 == idle_days

    assert frames.is_authentic(memoryview(bytes.fromhex(printed["to_air"][0])), KEY.mac)
    parser, stream = serial_frames.Parser(), bytes.fromhex(printed["to_host"][0])
    parser.space()[: len(stream)] = stream
    parser.filled(len(stream), 0)
    messages = [(bytes(body), parser.kind) for body in iter(lambda: parser.take(0), None)]
    assert [body[2:5] for body, kind in messages if kind == serial_frames.HEARD] == [
        b"\x01\x02\x14"
    ]


def test_a_seed_decides_what_is_sent(micropython, drive):
    sent = [soak(micropython, drive, 2, seed=seed)["telemetry"] for seed in (1, 1, 2)]
    assert sent[0] == sent[1] != sent[2]


def test_the_heap_does_not_grow_in_100000_frames(micropython, drive):
    heap = [int(value) for value in soak(micropython, drive, 100_000)["heap_bytes"]]
    print("heap_bytes", max(heap))
    # The collector is conservative, so a stale pointer may hold a frame. One block leaked in
    # each round of commands would add 3,200 bytes between the halves.
    assert max(heap[26:]) <= max(heap[:26]) + 512


SECTOR = b"# new".ljust(512, b"\n")


def small_update(drive):
    """Has one file sent and one copied, with a new key."""
    settings = (drive / "slot0" / "flycube.json").read_bytes()[:512]
    (drive / "slot1" / "flycube.json").write_text("other")
    sums = {"flycube.json": zlib.crc32(settings), "extension.py": zlib.crc32(SECTOR)}
    return [
        (update.OPEN,),
        (update.READ, "flycube.json", 0),
        *((update.FILE, name, 1, crc.to_bytes(4)) for name, crc in sums.items()),
        (update.SUMS, 0),
        *((update.WRITE, 0, part, (SECTOR + b" ")[171 * part :][:171]) for part in range(3)),
        (update.KEY, bytes(16), update.masked(b"\xab" * 16, bytes(16), KEY.mac)),
        (update.STATUS,),
        (update.TRY, update.build_of({name: (1, crc) for name, crc in sums.items()}), 60),
    ]


@pytest.mark.parametrize(("heap_kib", "idle_days"), [(CAP_KIB, 0), (CAP_KIB, 60), (TIGHT_KIB, 60)])
def test_it_writes_an_update_in_a_capped_heap(micropython, drive, heap_kib, idle_days):
    orders = small_update(drive)
    # MicroPython doubles its table of names at about 1,260, which takes 10 kB in one piece.
    # A failure to allocate "1280 bytes" is that table: the firmware has too many names.
    printed = soak(micropython, drive, 500, heap_kib, idle_days, orders)
    assert printed["outcome"] == ["done"] * len(orders)
    print("heap_bytes", max(map(int, printed["order_heap_bytes"])))
    assert (drive / "slot1" / "extension.py").read_text().strip() == "# new"
    assert json.loads((drive / "slot1" / "flycube.key").read_text())["key"] == "ab" * 16


class CountDepth(ast.NodeTransformer):
    """MicroPython cannot trace, so every function, module and comprehension counts itself."""

    def counted(self, body):
        enter, leave = (ast.parse(f"{name}()").body for name in ("ENTER", "LEAVE"))
        return [*enter, ast.Try(body or [ast.Pass()], [], [], leave)]

    def visit_FunctionDef(self, node):
        node.body = self.counted(self.generic_visit(node).body)
        return node

    visit_Module = visit_FunctionDef

    def visit_ListComp(self, node):
        call = ast.parse("LEAVE(ENTER())", mode="eval").body
        call.args.append(self.generic_visit(node))
        return call

    def visit_Lambda(self, node):
        node.body = self.visit_ListComp(node.body)
        return node


DEPTH_COUNTER = """
import builtins
depth = [0, 0]
def ENTER():
    depth[0] += 1
    if depth[0] > depth[1]:
        depth[1] = depth[0]
        print("depth", depth[0])
def LEAVE(entered=None, value=None):
    depth[0] -= 1
    return value
builtins.ENTER, builtins.LEAVE = ENTER, LEAVE
"""


def test_calls_never_nest_more_than_15_deep(micropython, drive):
    for path in drive.rglob("*.py"):
        tree = CountDepth().visit(ast.parse(path.read_text()))
        path.write_text(ast.unparse(ast.fix_missing_locations(tree)))
    (drive / "boot.py").write_text(DEPTH_COUNTER + (drive / "boot.py").read_text())
    deepest = int(
        soak(micropython, drive, 4000, heap_kib=2048, orders=small_update(drive))["depth"][-1]
    )
    print("depth", deepest)
    assert 8 <= deepest <= 15
