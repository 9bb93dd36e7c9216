"""Finds a board's drive among the mounts, and reads what the board says about itself."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from flycube_bus import slots
from flycube_bus.power_logger import settings as logger_settings
from flycube_payload.errors import InputError

BOOT_OUT = "boot_out.txt"
BOOTLOADER_INFO = "INFO_UF2.TXT"
MOUNT_ADVICE = (
    "Use a USB cable that carries data and mount the drive; "
    "on Linux without a desktop, `sudo mount -m -o uid=$UID,sync -L PYCUBED /media/PYCUBED`."
)
_PICO_ADVICE = (
    "Get CircuitPython 8.2 from circuitpython.org, plug the Pico in with BOOTSEL held, "
    "and copy the UF2 file to the RPI-RP2 drive."
)
_BOARD_IDS = ("pycubed_v05", "pycubed_mram_v05")
_PICO_IDS = ("raspberry_pi_pico", "raspberry_pi_pico_w")
#: FAT, as Linux, macOS and Windows name it. Reading other mounts could hang on a network share.
_FAT = ("vfat", "msdos", "lifs", "fat", "fat12", "fat16", "fat32")


@dataclass(frozen=True)
class Board:
    board_id: str
    circuitpython: str


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _board(drive: Path) -> Board:
    text = _text(drive / BOOT_OUT)
    board_id = re.search(r"^Board ID:\s*(\S+)", text, re.MULTILINE)
    version = re.search(r"CircuitPython (\S+)", text)
    return Board(board_id[1] if board_id else "", version[1] if version else "of no known version")


def _fat_mounts() -> list[Path]:
    # Keyed by device, since one drive can be mounted in several places.
    mounts = {
        mount.device: Path(mount.mountpoint)
        for mount in psutil.disk_partitions()
        if mount.fstype.lower() in _FAT
    }
    return sorted(mounts.values())


def is_bootloader(drive: Path) -> bool:
    return "pycubed" in _text(drive / BOOTLOADER_INFO).lower()


def mounted_boards() -> list[Path]:
    """Known by content, since a label can be changed and Windows mounts by letter."""
    return [drive for drive in _fat_mounts() if _board(drive).board_id.startswith("pycubed")]


def mounted_bootloaders() -> list[Path]:
    return [drive for drive in _fat_mounts() if is_bootloader(drive)]


def _only(drives: list[Path], if_none: str) -> Path:
    if not drives:
        raise InputError(if_none)
    if len(drives) > 1:
        names = ", ".join(map(str, drives))
        raise InputError(f"Several boards are mounted: {names}. Choose one with --drive.")
    return drives[0]


def find_drive() -> Path:
    # A bootloader is returned so that `check_drive` can say what to do with it.
    drives = mounted_boards() or mounted_bootloaders()
    return _only(drives, f"No PYCUBED drive is mounted. {MOUNT_ADVICE} Or name it with --drive.")


def find_bootloader() -> Path:
    return _only(
        mounted_bootloaders(),
        "No PYCUBEDBOOT drive is mounted. Press the board's reset button twice, quickly.",
    )


def is_flashed(drive: Path) -> bool:
    return any((drive / root).is_dir() for root in slots.ROOTS)


def is_logger(drive: Path) -> bool:
    return (drive / logger_settings.SETTINGS_FILE).is_file()


def is_pico(drive: Path) -> bool:
    return _board(drive).board_id in _PICO_IDS or _is_pico_bootloader(drive)


def _is_pico_bootloader(drive: Path) -> bool:
    return "RPI-RP2" in _text(drive / BOOTLOADER_INFO)


def mounted_picos() -> list[Path]:
    return [drive for drive in _fat_mounts() if is_pico(drive)]


def find_pico() -> Path:
    return _only(mounted_picos(), "No Pico's CIRCUITPY drive is mounted. Name it with --drive.")


def check_pico_drive(drive: Path) -> Board | None:
    """As `check_drive`, for the power logger."""
    if not drive.is_dir():
        raise InputError(f"{drive} is not a folder. Name the Pico's CIRCUITPY drive.")
    if _is_pico_bootloader(drive):
        raise InputError(f"{drive} is a Pico in its bootloader. {_PICO_ADVICE}")
    if (board := _board_or_folder(drive, is_logger)) is None:
        return None
    if board.board_id not in _PICO_IDS:
        raise InputError(
            f"{drive / BOOT_OUT} does not name a Raspberry Pi Pico, which the power logger needs."
        )
    if not board.circuitpython.startswith("8.2."):
        raise InputError(
            f"The Pico on {drive} runs CircuitPython {board.circuitpython}, and FLyCube needs 8.2. "
            + _PICO_ADVICE
        )
    return board


def _board_or_folder(drive: Path, is_ours: Callable[[Path], bool]) -> Board | None:
    """None for a plain folder that is empty, or that was flashed before."""
    if (drive / BOOT_OUT).is_file():
        return _board(drive)
    # An empty USB stick must not be handed the key.
    if os.path.ismount(drive):
        raise InputError(
            f"{drive} has no {BOOT_OUT}, so it is no board's drive. A board writes that "
            "file when it is reset."
        )
    if any(drive.iterdir()) and not is_ours(drive):
        raise InputError(f"{drive} has no {BOOT_OUT}, so it is no board's drive, and is not empty.")
    return None


def check_drive(drive: Path) -> Board | None:
    """The board that the drive belongs to, or None for a folder that the emulator can boot."""
    if not drive.is_dir():
        raise InputError(f"{drive} is not a folder. Name the board's PYCUBED drive.")
    if is_bootloader(drive):
        raise InputError(
            f"{drive} is a board in its bootloader. Press reset once, or install "
            "CircuitPython 8.2 with `flycube flash --uf2 FILE`."
        )
    if (board := _board_or_folder(drive, is_flashed)) is None:
        return None
    if board.board_id not in _BOARD_IDS:
        raise InputError(
            f"{drive / BOOT_OUT} does not name a PyCubed v05 ({' or '.join(_BOARD_IDS)})."
        )
    if not board.circuitpython.startswith("8.2."):
        raise InputError(
            f"The board on {drive} runs CircuitPython {board.circuitpython}, and FLyCube needs "
            f"8.2. Get that UF2 for {board.board_id} from circuitpython.org, press reset twice, "
            "and run `flycube flash --uf2 FILE`."
        )
    return board
