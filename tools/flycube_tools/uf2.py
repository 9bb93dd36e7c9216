"""`flycube flash --uf2`: checks a CircuitPython image and hands it to a board's bootloader."""

import os
import struct
from pathlib import Path

from flycube_payload.errors import InputError
from flycube_tools.board_drives import BOOTLOADER_INFO, find_bootloader, is_bootloader

_BLOCK = struct.Struct("<8I476xI")
_MAGIC = (0x0A324655, 0x9E5D5157, 0x0AB16F30)
_NOT_FOR_FLASH = 0x0001
_HAS_FAMILY = 0x2000
_SAMD51 = 0x55114460
#: The SAMD51J19's flash, after its bootloader.
_APPLICATION = range(0x4000, 0x80000)


def check_uf2(path: Path) -> bytes:
    content = path.read_bytes()
    if not content or len(content) % _BLOCK.size:
        raise InputError(f"{path} is not a UF2 file, or is cut short.")
    addresses = []
    for first, second, flags, address, _, _, total, family, last in _BLOCK.iter_unpack(content):
        if (first, second, last) != _MAGIC:
            raise InputError(f"{path} is not a UF2 file, or is damaged.")
        if flags & _HAS_FAMILY and family != _SAMD51:
            raise InputError(f"{path} is for chip family {family:#010x}, not the board's SAMD51.")
        if total != len(content) // _BLOCK.size:
            raise InputError(f"{path} is incomplete. Download it again.")
        if not flags & _NOT_FOR_FLASH:
            addresses.append(address)
    # CircuitPython's SAMD builds run uf2conv.py without -f, so a real image names no family, and
    # the bootloader takes that. The addresses have to tell instead.
    if min(addresses, default=0) != _APPLICATION.start or max(addresses) not in _APPLICATION:
        raise InputError(f"{path} is not laid out for the board's SAMD51J19.")
    return content


def flash_uf2(path: Path, drive: Path | None, dry_run: bool) -> str:
    content = check_uf2(path)
    drive = drive or find_bootloader()
    if not is_bootloader(drive):
        raise InputError(
            f"{drive} has no {BOOTLOADER_INFO} that names a PyCubed. Press the board's reset "
            "button twice, quickly, and use the PYCUBEDBOOT drive."
        )
    if dry_run:
        return f"Would copy {path} to the bootloader on {drive}. Nothing was written."
    file = (drive / "firmware.uf2").open("wb")
    try:
        with file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        # The board restarts at the last block, which looks just like a pulled cable.
        return (
            f"The copy to {drive} ended with: {error.strerror}. That is usual if the board "
            "restarted. `flycube doctor` shows its CircuitPython; if that is wrong, copy again."
        )
    return f"Copied {path} to {drive}. When the PYCUBED drive appears, run `flycube flash --role`."
