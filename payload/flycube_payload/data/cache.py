"""Decodes a source once into a file that later runs map into memory.

The file holds the raw tiles, a msgpack index, and the index's length.
"""

import hashlib
import mmap
import os
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Protocol

import msgpack
import numpy as np

from flycube_payload.data.dataset import Dataset, Pixels
from flycube_payload.errors import InputError

FORMAT_VERSION = 1
_INDEX_LENGTH = struct.Struct("<Q")

#: Called with the tiles done and their total.
Progress = Callable[[int, int], None]


class Source(Protocol):
    """A data set in some format, found but not yet decoded."""

    @property
    def files(self) -> Sequence[Path]:
        """A change to any of these makes the cached copy stale."""

    @property
    def variant(self) -> str:
        """Names the reader and every setting that changes the decoded tiles."""

    def __len__(self) -> int: ...

    def decode(self) -> Iterator[tuple[str, Pixels]]:
        """Each tile's class and pixels, all of one shape, in a fixed order."""


def cache_folder() -> Path:
    if chosen := os.environ.get("FLYCUBE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "flycube"


def open_cached(origin: Path, source: Source, progress: Progress | None) -> Dataset:
    family = _digest([origin.resolve(), source.variant])
    stamps = ((file.resolve(), file.stat()) for file in source.files)
    state = _digest([(file, stat.st_size, stat.st_mtime_ns) for file, stat in stamps])
    path = cache_folder() / f"{family}-{state}.v{FORMAT_VERSION}.tiles"
    try:
        return _map(path)
    except (OSError, ValueError, TypeError, KeyError, struct.error):
        pass  # Missing or damaged: either way it is made anew.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for stale in set(path.parent.glob(f"{family}-*.tiles")) - {path}:
            stale.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix="decoding-") as scratch:
            draft = Path(scratch, path.name)
            with draft.open("wb") as file:
                _write(file, source, progress)
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write the tile cache in {path.parent}: {error.strerror}. "
            "Set FLYCUBE_CACHE to a writable folder with room for the decoded tiles."
        ) from error
    return _map(path)


def _digest(facts: Sequence[object]) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _write(file: IO[bytes], source: Source, progress: Progress | None) -> None:
    names = []
    for name, pixels in source.decode():
        file.write(pixels.tobytes())
        names.append(name)
        if progress:
            progress(len(names), len(source))
    classes, labels = np.unique(names, return_inverse=True)
    index = msgpack.packb(
        {"classes": classes.tolist(), "shape": pixels.shape, "labels": labels.tolist()}
    )
    file.write(index + _INDEX_LENGTH.pack(len(index)))
    file.flush()
    os.fsync(file.fileno())


def _map(path: Path) -> Dataset:
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    index_end = len(mapping) - _INDEX_LENGTH.size
    index_start = index_end - _INDEX_LENGTH.unpack_from(mapping, index_end)[0]
    if index_start <= 0:
        raise ValueError("the index is longer than the file")
    index = msgpack.unpackb(mapping[index_start:index_end])
    labels = np.array(index["labels"], np.int64)
    pixels = np.frombuffer(mapping, np.uint8, index_start).reshape(len(labels), *index["shape"])
    return Dataset(tuple(index["classes"]), pixels, labels, mapping=mapping)
