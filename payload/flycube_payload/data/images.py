"""Reads a folder of class folders, a ZIP of one, or a folder of such ZIPs."""

import io
import os
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from statistics import mode
from zipfile import BadZipFile, ZipFile

import numpy as np
from PIL import Image, UnidentifiedImageError

from flycube_payload.data.dataset import Pixels
from flycube_payload.errors import InputError
from flycube_payload.settings.data import DataSettings

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm"}
MAX_SIDE_PX = 256
MAX_IMAGE_BYTES = 64 * 2**20
_SURVEYED_IMAGES = 500
_GREY_MODES = {"1", "L", "LA", "I;16", "I;16L", "I;16B"}
# Pillow and zipfile have no common error; RuntimeError is an encrypted member.
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    BadZipFile,
    zlib.error,
    Image.DecompressionBombError,
)


@dataclass(frozen=True)
class _Entry:
    label: str
    container: Path
    member: str


class ImageSource:
    def __init__(self, entries: list[_Entry], archives: list[Path], tile_px: int) -> None:
        # One order however the set is packed, so that a seed gives the same split.
        self._entries = sorted(entries, key=lambda e: (e.label, PurePosixPath(e.member).name))
        self._archives = archives
        self._tile_px = tile_px
        self.files = archives or [entry.container / entry.member for entry in self._entries]
        self.variant = f"images/{tile_px}"

    def __len__(self) -> int:
        return len(self._entries)

    def decode(self) -> Iterator[tuple[str, Pixels]]:
        size, colour_mode = self._survey()
        for entry, image in zip(self._entries, self._load(self._entries), strict=True):
            fitted = image.convert(colour_mode).resize(size, Image.Resampling.BILINEAR)
            yield entry.label, np.atleast_3d(np.asarray(fitted))

    def _survey(self) -> tuple[tuple[int, int], str]:
        """The commonest size, and whether there is colour, from an even sample."""
        sample = self._entries[:: max(1, len(self) // _SURVEYED_IMAGES)]
        sizes, modes = zip(*((image.size, image.mode) for image in self._load(sample)), strict=True)
        width, height = (self._tile_px, self._tile_px) if self._tile_px else mode(sizes)
        if max(width, height) > MAX_SIDE_PX:
            raise InputError(
                f"The images are {width}x{height} pixels, and a tile's side is at most "
                f"{MAX_SIDE_PX}. Set data.tile_px (64, say) to scale them down."
            )
        return (width, height), "L" if set(modes) <= _GREY_MODES else "RGB"

    def _load(self, entries: list[_Entry]) -> Iterator[Image.Image]:
        archives = {path: ZipFile(path) for path in self._archives}
        try:
            for entry in entries:
                yield _load_image(entry, archives.get(entry.container))
        finally:
            for archive in archives.values():
                archive.close()


def _load_image(entry: _Entry, archive: ZipFile | None) -> Image.Image:
    path = entry.container / entry.member
    try:
        file_bytes = archive.getinfo(entry.member).file_size if archive else path.stat().st_size
        if file_bytes > MAX_IMAGE_BYTES:
            raise ValueError(f"it is larger than {MAX_IMAGE_BYTES // 2**20} MiB")
        image = Image.open(io.BytesIO(archive.read(entry.member) if archive else path.read_bytes()))
        image.load()
        if image.mode in ("I", "F"):
            raise ValueError("it has 32-bit pixels, and only 8 and 16 bits are read")
    except _DECODING_ERRORS as error:
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "it is damaged, or not a grey or RGB image" if unknown else error
        raise InputError(f"Cannot read the image {path}: {reason}.") from error
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip at 255.
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image


def find_images(path: Path, settings: DataSettings) -> ImageSource | None:
    # Unpacked folders win over ZIPs beside them, which most likely hold the same tiles.
    if path.is_dir() and (entries := _label(path, _walk(path))):
        return ImageSource(entries, [], settings.tile_px)
    archives = [
        file
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        if file.suffix.lower() == ".zip" and file.is_file() and not _is_clutter(file.name)
    ]
    entries = [entry for archive in archives for entry in _label(archive, _list_archive(archive))]
    return ImageSource(entries, archives, settings.tile_px) if entries else None


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(root: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=fail, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:  # A symbolic link leads back here.
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not _is_clutter(name))
        relative = Path(folder).relative_to(root).as_posix()
        yield from (f"{relative}/{name}" for name in sorted(names))


def _list_archive(path: Path) -> list[str]:
    try:
        with ZipFile(path) as archive:
            return [member.filename for member in archive.infolist() if not member.is_dir()]
    except BadZipFile as error:
        raise InputError(f"{path} is not a whole ZIP archive: {error}.") from error


def _label(container: Path, members: Iterable[str]) -> list[_Entry]:
    """Class folders lie at the depth that holds most images. Images above them are strays."""
    images = {}
    for member in members:
        path = PurePosixPath(member.replace("\\", "/"))
        if path.suffix.lower() in SUFFIXES and not any(map(_is_clutter, path.parts)):
            images[member] = path.parts[:-1]
    depths = sorted((len(folders) for folders in images.values() if folders), reverse=True)
    if not depths:
        return []
    depth = mode(depths)
    return [
        _Entry(folders[depth - 1], container, member)
        for member, folders in images.items()
        if len(folders) >= depth
    ]
