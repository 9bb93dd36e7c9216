"""Decides what there is to check, and runs the checks in the order of mending."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from flycube_tools.board_drives import (
    MOUNT_ADVICE,
    is_logger,
    mounted_boards,
    mounted_bootloaders,
    mounted_picos,
)
from flycube_tools.doctor import computer, ports
from flycube_tools.doctor.bus import check_bus
from flycube_tools.doctor.drive import check_flashed_drive
from flycube_tools.doctor.finding import Finding


def _check_board(subject: str, devices: Sequence[str], keys: Path | None) -> Iterator[Finding]:
    port, finding = ports.find_data_port(subject, devices)
    yield finding
    if port and keys:
        yield from check_bus(subject, port, keys)


def _check_everything_attached(keys: Path | None) -> Iterator[Finding]:
    boards, drives = ports.usb_boards(), mounted_boards() + mounted_bootloaders()
    if not boards:
        mend = "Connect it with a USB cable that carries data, and press reset."
        yield Finding(computer.SUBJECT, "boards", "fault", "No PyCubed (04D8:EC44) on USB.", mend)
    elif len(drives) < len(boards):
        detail = f"{len(drives)} of {len(boards)} are mounted; the rest are not checked."
        yield Finding(computer.SUBJECT, "drives", "warning", detail, MOUNT_ADVICE)
    # A Pico that is no logger may be another project's.
    for drive in drives + list(filter(is_logger, mounted_picos())):
        yield from check_flashed_drive(drive, keys)
    for serial_number, own_ports in boards.items():
        subject = f"Board {serial_number}"
        yield from ports.check_modem_manager(subject, [port.device for port in own_ports])
        yield from _check_board(subject, ports.candidates(own_ports), keys)


def examine(keys: Path | None, port: str | None, drive: Path | None) -> list[Finding]:
    key_finding = computer.check_keys(keys)
    findings = [computer.check_python(), *computer.check_packages(), key_finding]
    if key_finding.status == "fault":
        keys = None
    if drive:
        findings += check_flashed_drive(drive, keys)
    if port:
        findings += _check_board(f"Port {port}", [port], keys)
    if not (drive or port):
        findings += _check_everything_attached(keys)
    return findings
