"""Runs on a Pi: joins its board's serial port to standard input and output, until input ends."""

import os
import select
import sys
from contextlib import suppress

import serial

#: Sent once the port is open, before any of the board's bytes.
READY = b"flycube bridge ready\n"
_REOPEN_S = 0.2


def _open(port: str) -> serial.Serial:
    return serial.Serial(port, 115200, timeout=0, write_timeout=1, exclusive=True)


def _carry(device: serial.Serial) -> None:
    while True:
        readable, _, _ = select.select([0, device.fileno()], [], [])
        if device.fileno() in readable:
            sys.stdout.buffer.write(device.read(4096))
            sys.stdout.buffer.flush()
        if 0 in readable:
            device.write(_from_host())


def _from_host() -> bytes:
    return os.read(0, 4096) or sys.exit(0)


def main(port: str) -> None:
    try:
        device: serial.Serial | None = _open(port)
    except serial.SerialException as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        if isinstance(error.__context__, BlockingIOError):
            reason = "another program is using it"
        sys.exit(f"Cannot open the board's port {port}: {reason}.")
    os.write(1, READY)
    while True:
        # A board that resets leaves the USB for a moment. What is sent meanwhile is lost.
        with suppress(Exception), device or _open(port) as opened:
            _carry(opened)
        device = None
        if select.select([0], [], [], _REOPEN_S)[0]:
            _from_host()


if __name__ == "__main__":
    main(sys.argv[1])
