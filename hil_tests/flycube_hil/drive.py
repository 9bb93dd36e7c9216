"""A board's drive as its own code sees it: who may write, what is written, and power cuts."""

import errno
import shutil
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import IO, Any

from flycube_hil.processor import Processor

SECTOR = 512
#: Erasing and programming the flash. An assumption.
SECTOR_WRITE_S = 0.03


class Storage:
    """The folder stands for the files' sectors and directories. The FAT is only counted."""

    def __init__(self, folder: Path, processor: Processor, cut_power: Callable[[], None]) -> None:
        self._folder = folder
        self._processor = processor
        self._cut_power = cut_power
        #: For the board's code. The USB host may write exactly when the code may not.
        self.readonly = True
        #: Whether a USB host finds the drive at the next boot.
        self.has_usb_host = True
        self._visible = False
        #: Files that were open when the power went are never closed.
        self.power_offs = 0
        #: The file of each sector written. A directory's name ends in a slash.
        self.writes: list[str] = []
        #: Sectors and folders that had to be allocated, which is what writes to the FAT.
        self.allocations = 0
        #: The power fails during the write with this index, and tears its sector.
        self.cut_at_write: int | None = None

    def power_off(self) -> None:
        self.readonly = True
        self._visible = False
        self.power_offs += 1

    def start_usb(self) -> None:
        self._visible = self.has_usb_host

    def eject(self) -> None:
        """Only this or a reset hides the drive. A host that just goes away does not."""
        self._visible = False

    def remount(self, mount_path: str, readonly: bool = False) -> None:
        # As CircuitPython's common_hal_storage_remount, with `ejected` of usb_msc_flash.c.
        if mount_path != "/":
            raise OSError(errno.EINVAL, "Invalid argument")
        if self._visible:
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
        path = self._writable(name)
        path.mkdir()
        self.allocations += 1
        self.write_entry(path)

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

    def write_entry(self, path: Path) -> None:
        """Making a folder, or closing a changed file, writes its directory entry."""
        is_cut = len(self.writes) == self.cut_at_write
        self.writes.append(path.parent.relative_to(self._folder).as_posix() + "/")
        if is_cut:
            # Any of the directory's entries may share that sector, so all are lost.
            for entry in list(path.parent.iterdir()):
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
            self._cut_power()
        self._processor.sleep(SECTOR_WRITE_S)


class _File(FileIO):
    def __init__(self, path: Path, mode: str, storage: Storage) -> None:
        super().__init__(path, mode)
        self._storage = storage
        self._power_offs = storage.power_offs
        self._changed = "w" in mode

    def write(self, data: Any) -> int:
        self._changed = True
        rest = bytes(data)
        while rest:
            room = SECTOR - self.tell() % SECTOR
            self._storage.write(self, rest[:room])
            rest = rest[room:]
        return len(data)

    def close(self) -> None:
        needs_entry = not self.closed and self._changed
        super().close()
        if needs_entry and self._power_offs == self._storage.power_offs:
            self._storage.write_entry(Path(str(self.name)))

    def __del__(self) -> None:
        # A reset drops open files, and that is no leak to warn of.
        FileIO.close(self)
