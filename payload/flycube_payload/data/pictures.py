"""Turns one image file into a tile."""

import io
import logging
import math
import struct

import numpy as np
from PIL import Image, UnidentifiedImageError

from flycube_payload.data.dataset import Pixels, Shape
from flycube_payload.data.files import File
from flycube_payload.errors import InputError

#: Pillow cannot decode these, and passing over them would quietly shrink the data.
_PHONE_SUFFIXES = (".heic", ".heif")
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
_OTHER_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm")
SUFFIXES = _JPEG_SUFFIXES + _OTHER_SUFFIXES + _PHONE_SUFFIXES
MAX_SIDE_PX = 256
MAX_BANDS = 32
MAX_FILE_BYTES = 64 * 2**20
MAX_VALUES = 3 * 4096**2
#: Sentinel-2 stores a reflectance of 1 as this.
FULL_REFLECTANCE = 10_000
# Land is mostly darker than 0.3, where a square root spends over half of the levels.
_LEVELS = np.rint(255 * np.sqrt(np.linspace(0, 1, FULL_REFLECTANCE + 1))).astype(np.uint8)
_GREY_MODES = {"1", "L", "LA"}
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# It logs each fault of a file that it then refuses anyway.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def is_image(file: File) -> bool:
    return file.member.lower().endswith(SUFFIXES)


def read_picture(file: File) -> Pixels:
    """At its own size, with one band, three, or those of a multispectral TIFF."""
    with file.open() as stream:
        if file.member.lower().endswith(_PHONE_SUFFIXES):
            raise ValueError("HEIC is not read; replace it with a JPEG")
        # In pieces, because one large read would reserve the whole limit for each small file.
        data = bytearray()
        while piece := stream.read(2**16):
            data += piece
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
        bands = _multispectral(data) if data.startswith(_TIFF_MAGIC) else None
        return _ordinary(data) if bands is None else bands


def read_tile(file: File, shape: Shape) -> Pixels:
    pixels = read_picture(file)
    height, width, bands = shape
    if (pixels.shape[2], bands) == (1, 3):
        return resize(pixels, height, width).repeat(3, axis=2)
    if (pixels.shape[2], bands) == (3, 1):
        pixels = _pixels(Image.fromarray(pixels).convert("L"))
    if pixels.shape[2] != bands:
        raise InputError(f"Cannot use {file}: it has {pixels.shape[2]} bands, not {bands}.")
    return resize(pixels, height, width)


def resize(pixels: Pixels, height: int, width: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    bands = (Image.fromarray(band) for band in np.moveaxis(pixels, 2, 0))
    return np.dstack([_pixels(b.resize((width, height), Image.Resampling.BILINEAR)) for b in bands])


def _pixels(image: Image.Image) -> Pixels:
    return np.atleast_3d(np.asarray(image, np.uint8))


def _check_size(values: int) -> None:
    if not 0 < values <= MAX_VALUES:
        raise ValueError("it is empty or larger than 4096x4096 RGB pixels; cut it into tiles")


def _ordinary(data: bytearray) -> Pixels:
    try:
        image = Image.open(io.BytesIO(data))
        _check_size(3 * image.width * image.height)
        image.load()
    except (UnidentifiedImageError, SyntaxError, TypeError) as error:
        raise ValueError("it is damaged, or not an image") from error
    except Image.DecompressionBombError as error:
        raise ValueError("it has too many pixels; cut it into tiles") from error
    if image.mode in ("I", "F"):
        raise ValueError("it has 32-bit pixels, and only 8 and 16 bits are read")
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip at 255.
        return np.atleast_3d(np.asarray(image) >> 8).astype(np.uint8)
    image.info.pop("transparency", None)  # Dropped on purpose, so Pillow need not warn.
    return _pixels(image.convert("L" if image.mode in _GREY_MODES else "RGB"))


def _multispectral(data: bytearray) -> Pixels | None:
    """None for a TIFF that holds an ordinary grey or colour picture."""
    import tifffile

    try:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            series = tiff.series[0]
            page = series.keyframe
            if series.ndim != 3:
                return None
            # Where bands are stored as pages, nothing but its length marks their axis.
            axis = series.axes.index("S") if "S" in series.axes else int(np.argmin(series.shape))
            is_picture = page.photometric != tifffile.PHOTOMETRIC.MINISBLACK or any(
                page.extrasamples
            )
            if is_picture and series.shape[axis] <= 4:
                return None
            _check_size(math.prod(series.shape))
            if series.shape[axis] > MAX_BANDS:
                raise ValueError(f"it has more than {MAX_BANDS} bands")
            values = np.moveaxis(series.asarray(), axis, 2)
    except (LookupError, TypeError, ArithmeticError, AssertionError, struct.error) as error:
        raise ValueError("it is a damaged TIFF") from error
    if values.dtype == np.uint8:
        return values
    if values.dtype not in (np.uint16, np.int16):
        raise ValueError(f"its bands are {values.dtype}, and only 8 and 16 bits are read")
    return reflectance_levels(values)


def reflectance_levels(values: np.ndarray) -> Pixels:
    """From whole numbers on Sentinel-2's scale."""
    levels: Pixels = _LEVELS.take(values, mode="clip")
    return levels
