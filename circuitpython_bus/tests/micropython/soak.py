"""Usage: soak.py FRAMES IDLE_DAYS SEED

Boots the drive in this folder, plays host and neighbour, then sends the commands in orders.txt.
Prints one "name value" a line.
"""

import gc
import json
import struct
import sys
from binascii import hexlify, unhexlify

import rig
import urandom
from rig import radio, usb

BOARD, PEER = 1, 2


def script(frame_count, idle_days):
    from flycube_bus import frames, serial_frames
    from flycube_bus.cmac import Cmac

    with open("slot0/flycube.key") as file:
        mac = Cmac(unhexlify(json.load(file)["key"])).digest

    def sealed(to, sender, kind, body):
        frame = bytes((to, sender, kind)) + body
        return frame + bytes(mac(memoryview(frame))[:8])

    def from_host(frame):
        message = bytearray(5) + b"\x00\x02\xff\xff" + frame + bytes(4)
        serial_frames.wrap(memoryview(message), serial_frames.SEND, 4 + len(frame))
        usb.to_board += message

    def by_radio(frame, answer_kind):
        while radio.registers[1] != 0x8D:
            yield
        radio.sent = None
        # Or the board's STATE messages pile up in the rig, in the heap under test.
        usb.from_board = b""
        radio.receive(frame)
        while answer_kind and not (radio.sent and radio.sent[2] == answer_kind):
            yield

    def command(opcode, args=b"", at_s=0):
        ticket = bytes(8)
        for code in (0, opcode):
            body = ticket + struct.pack(">IIB", opcode, at_s, code) + args
            yield from by_radio(sealed(BOARD, PEER, frames.COMMAND, body), frames.RESULT)
            ticket = radio.sent[8:16]

    while radio.registers[1] != 0x8D:
        yield
    for _ in range(idle_days):
        rig.now_ms += 86400000
        for _ in range(50):
            usb.from_board = b""
            yield
    for turn in range(frame_count // 2):
        body = struct.pack(">I", turn) + bytes(turn % 241)
        outward = sealed(PEER, BOARD, frames.CHUNK, body)
        usb.to_board += b"\xf1\xc1garbage"[: turn % 10]
        from_host(outward)
        while radio.sent != outward:
            yield
        inward = sealed(BOARD, PEER, frames.CHUNK, body)
        yield from by_radio(inward, 0)
        while inward not in usb.from_board:
            yield
        if turn == 0:
            print("to_air", hexlify(outward).decode())
            print("to_host", hexlify(usb.from_board).decode())
        if turn % 250 == 0:
            for order in (
                (5, struct.pack(">I", 1800000000)),
                (2, b"", 1800000001),
                (11, struct.pack(">IBBH", 437500, 20, 1, 5)),
                (128,),
                (129, b"\x01"),
                (3, b"\x00"),
                (2,),
            ):
                yield from command(*order)
                result = radio.sent
                for _ in range(5):
                    yield
            if turn == 0:
                print("telemetry", hexlify(result).decode())
        # Always with frames of the same size in the rig's hands.
        if turn % (4 * 241) == 240:
            usb.from_board = b""
            gc.collect()
            print("heap_bytes", gc.mem_alloc())
    for index in range(12):
        yield from command(3, bytes((index,)))
        if radio.sent[7] != frames.DONE:
            break
        print("fault", hexlify(radio.sent[16:-8]).decode())
    with open("orders.txt") as orders:
        for order in orders:
            opcode, args = order.strip().split(":")
            yield from command(int(opcode), unhexlify(args))
            outcome = radio.sent[7]
            print("outcome", frames.OUTCOMES[outcome] + (" %r" % radio.sent[16:-8]) * (outcome > 0))
            gc.collect()
            print("order_heap_bytes", gc.mem_alloc())
    print("frames", 2 * (turn + 1))
    sys.exit(0)


def before_boot_ends():
    while "flycube_bus.bus" not in sys.modules:
        yield
    yield from script(int(sys.argv[1]), int(sys.argv[2]))


urandom.seed(int(sys.argv[3]))
rig.script = before_boot_ends()
sys.path[:] = ["", "frozen"]
__import__("boot")
__import__("code")
