"""Keeps a training process small and quick under glibc. Elsewhere this does nothing."""

import ctypes
import mmap
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
#: Above any one tensor, and below a large model's vector.
_OWN_MAPPING_BYTES = 16 * 2**20
_KEPT_BYTES = 128 * 2**20
#: In /proc/self/smaps: a read-only part of a library, and how much of it the loader has changed.
_LIBRARY_PART = re.compile(
    rb"^(\w+)-(\w+) r-.p \w+ \S+ \d+ +/.*\.so[.\d]*\n(?:.*\n)*?Anonymous: +(\d+)", re.MULTILINE
)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """One heap for all threads, kept between steps: fresh pages cost a fifth of a step's time."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def return_freed_memory() -> None:
    """Otherwise what one job freed would add to the large arrays of the next."""
    if libc := _glibc():
        libc.malloc_trim(0)


def return_library_pages() -> None:
    """Importing PyTorch maps 50 MiB of code that never runs again. What does is mapped anew."""
    if libc := _glibc():
        with suppress(OSError):
            for start, end, changed_kb in _LIBRARY_PART.findall(
                Path("/proc/self/smaps").read_bytes()
            ):
                if int(changed_kb) == 0:  # Relocated pages exist nowhere else.
                    address, size = int(start, 16), int(end, 16) - int(start, 16)
                    libc.madvise(
                        ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED
                    )
