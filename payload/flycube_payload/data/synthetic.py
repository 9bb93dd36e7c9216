"""Generated tiles, for running without data.

A class is a texture at a random angle, scale and place, under noise. Colours are drawn alike for
all classes, so a model has to learn shapes.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from flycube_payload.data.dataset import Dataset
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan
from flycube_payload.seeds import stream

DEFAULT_SIDE_PX = 32
MAX_BYTES = 2**30

_Field = NDArray[np.float64]
#: Brightness from two coordinates, in radians of the texture's period.
_TEXTURES: dict[str, Callable[[_Field, _Field], _Field]] = {
    "bands": lambda u, v: np.sin(u / 2),
    "checks": lambda u, v: np.sign(np.sin(u) * np.sin(v)) * 0.7,
    "dots": lambda u, v: 2.0 * (np.cos(u) + np.cos(v) > 1.2) - 0.3,
    "rings": lambda u, v: np.sin(np.hypot(u, v)),
    "shore": lambda u, v: np.tanh(2 * u + np.sin(v)) * 0.7,
    "stripes": lambda u, v: np.sin(1.5 * u),
}


def generate(plan: Plan) -> Dataset:
    count, side_px = plan.data.synthetic_tiles, plan.data.tile_px or DEFAULT_SIDE_PX
    if count * side_px**2 * 3 > MAX_BYTES:
        raise InputError(
            f"{count} synthetic tiles of {side_px} pixels a side need more than "
            f"{MAX_BYTES // 2**20} MiB. Lower data.synthetic_tiles or data.tile_px."
        )
    random = stream(plan.seed, "synthetic")
    textures = list(_TEXTURES.values())
    labels = np.arange(count, dtype=np.int64) % len(textures)
    pixels = np.empty((count, side_px, side_px, 3), np.uint8)
    rows, columns = np.indices((side_px, side_px)) / side_px - 0.5
    for tile, label in zip(pixels, labels, strict=True):
        centre = complex(*random.uniform(-0.25, 0.25, 2))
        turn = np.exp(2j * np.pi * random.random())
        periods = random.uniform(3, 5)
        place = (columns + 1j * rows - centre) * turn * 2 * np.pi * periods
        texture = textures[label](place.real, place.imag)[..., None]
        ground, contrast = random.uniform(90, 165, 3), random.uniform(25, 60, 3)
        tile[...] = np.clip(ground + contrast * texture + random.normal(0, 20, tile.shape), 0, 255)
    return Dataset(tuple(_TEXTURES), pixels, labels, synthetic=True)
