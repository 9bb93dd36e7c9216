"""Turns one node's tiles into image files in class folders, with the same pixels."""

from collections.abc import Iterator
from io import BytesIO

import tifffile
from PIL import Image

from flycube_payload.data import Tiles


def tile_files(tiles: Tiles) -> Iterator[tuple[str, bytes]]:
    for position, index in enumerate(tiles.indices):
        (pixels,), (label,) = tiles.batch(slice(position, position + 1))
        file, bands = BytesIO(), pixels.shape[2]
        if bands in (1, 3):
            suffix = "png"
            Image.fromarray(pixels[..., 0] if bands == 1 else pixels).save(file, "PNG")
        else:
            suffix = "tif"
            tifffile.imwrite(file, pixels, photometric="minisblack", planarconfig="contig")
        yield f"{tiles.dataset.classes[label]}/{index:07}.{suffix}", file.getvalue()
