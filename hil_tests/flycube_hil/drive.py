"""A board's drive as its own code sees it: who may write, what is written, and power cuts."""

import errno
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import IO, Any

from flycube_hil.processor import Processor

SECTOR = 512
#: Erasing and programming the flash. An assumption.
SECTOR_WRITE_S = 0.03


class Storage:
    """The folder stands for the files' sectors. The FAT and directories are only counted."""

    def __init__(self, folder: Path, processor: Processor, cut_power: Callable[[], None]) -> None:
        self._folder = folder
        self._processor = processor
        self._cut_power = cut_power
        #: For the board's code. The USB host may write exactly when the code may not.
        self.readonly = True
        #: False for a board whose USB host is off, or has ejected the drive.
        self.has_usb_host = True
        self.usb_started = False
        #: The file of each sector written.
        self.writes: list[str] = []
        #: Sectors and folders that had to be allocated, which is what writes to the FAT.
        self.allocations = 0
        #: The power fails during the write with this index, and tears its sector.
        self.cut_at_write: int | None = None

    def power_off(self) -> None:
        self.readonly = True
        self.usb_started = False

    def remount(self, mount_path: str, readonly: bool = False) -> None:
        # As common_hal_storage_remount in CircuitPython's shared-module/storage.
        if self.usb_started and self.has_usb_host:
            raise RuntimeError("Cannot remount '/' when visible via USB.")
        self.readonly = readonly

    def _writable(self, name: str) -> Path:
        if self.readonly:
            raise OSError(errno.EROFS, "Read-only filesystem")
        return self._folder / name.lstrip("/")

    def open(self, name: str, mode: str = "r") -> IO[Any]:
        if mode in ("r", "rb"):
            return (self._folder / name.lstrip("/")).open(mode)
        return _File(self._writable(name), mode, self)

    def mkdir(self, name: str) -> None:
        self._writable(name).mkdir()
        self.allocations += 1

    def write(self, file: FileIO, data: bytes) -> None:
        """`data` lies within one sector."""
        path, at = Path(str(file.name)), file.tell()
        start = at - at % SECTOR
        self.allocations += start >= path.stat().st_size
        is_cut = len(self.writes) == self.cut_at_write
        self.writes.append(path.relative_to(self._folder).as_posix())
        FileIO.write(file, data)
        if is_cut:
            # Erased, and programmed again only as far as its first few bytes.
            file.seek(start + 8)
            FileIO.write(file, b"\xff" * (SECTOR - 8))
            self._cut_power()
        self._processor.sleep(SECTOR_WRITE_S)


class _File(FileIO):
    def __init__(self, path: Path, mode: str, storage: Storage) -> None:
        super().__init__(path, mode)
        self._storage = storage

    def write(self, data: Any) -> int:
        rest = bytes(data)
        while rest:
            room = SECTOR - self.tell() % SECTOR
            self._storage.write(self, rest[:room])
            rest = rest[room:]
        return len(data)

    def __del__(self) -> None:
        # A reset drops open files, and that is no leak to warn of.
        self.close()
