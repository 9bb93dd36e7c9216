"""Texture and colour features that every node derives from the mission's seed."""

from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from flycube_payload.data.dataset import Pixels, Shape
from flycube_payload.seeds import portable_uniform
from flycube_payload.settings.features import FeatureSettings

Floats = NDArray[np.float32]

_STRIDES = (2, 2, 1)
#: Coarser maps have too few cells to show how a texture varies.
_DETAILED_SCALES = 2
_CELL = 3
#: Three scales of 3x3 filters need this much.
_LEAST_SIDE_PX = 16
#: Bands are strongly correlated, so unboosted filters would all see brightness alone.
_CHROMA_GAIN = 4.0
_MID_GREY, _CONTRAST = 100.0, 64.0
_FLOOR = np.float32(1e-3)
_CELL_FLOOR = np.float32(0.02)
#: Tiles this small usually show one centred object, whose parts have their places.
_OBJECT_SIDE_PX, _OBJECT_GRID = 48, 4
_LAYOUT_FILTERS = 4


class SeedFeatures:
    def __init__(self, settings: FeatureSettings, seed: int, shape: Shape) -> None:
        height, width, channels = shape
        self._seed = seed
        self._sides = max(height, _LEAST_SIDE_PX), max(width, _LEAST_SIDE_PX)
        self._filters = count = settings.filters
        self._shape_filters = min(settings.shape_filters, count)
        small = min(height, width) < _OBJECT_SIDE_PX
        self._grid = settings.layout_grid or (_OBJECT_GRID if small else 1)
        self._layout_filters = min(_LAYOUT_FILTERS, count) if self._grid > 1 else 0
        self._mixes = settings.texture_mixes if count else 0

        grey = np.full((channels, channels), 1 / channels)
        boost = ((grey + _CHROMA_GAIN * (np.eye(channels) - grey)) / _CONTRAST).astype(np.float32)
        self._banks = [self._bank(scale, boost) for scale in range(len(_STRIDES) if count else 0)]
        self._contrasts = [
            _centred(self._random(f"texture{scale}", self._mixes, 2 * count), 1)
            for scale in range(_DETAILED_SCALES if self._mixes else 0)
        ]
        self._colours = self._random("colour", settings.colour_mixes, channels) @ boost
        self._colours *= np.float32(3 / channels**0.5)
        self._colour_offsets = self._random("offset", settings.colour_mixes, 1)
        self._colour_offsets -= np.float32(_MID_GREY) * self._colours.sum(1, keepdims=True)
        self.width = (
            2 * count * len(_STRIDES)
            + (2 * self._shape_filters + self._mixes) * _DETAILED_SCALES
            + 2 * self._layout_filters * self._grid**2
            + settings.colour_mixes
        )
        self.tile_flops = self._count_flops(channels)

    def __call__(self, pixels: Pixels) -> Floats:
        missing = [side - held for side, held in zip(self._sides, pixels.shape[1:3], strict=True)]
        if any(missing):
            pixels = np.pad(pixels, ((0, 0), (0, missing[0]), (0, missing[1]), (0, 0)), "edge")
        pyramid = [pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")]
        while len(pyramid) < len(_STRIDES):
            pyramid.append(_pool(pyramid[-1], 2))
        parts = [part for s in range(len(self._banks)) for part in self._texture(s, pyramid[s])]
        colours = self._colours @ _flat(pyramid[-1]) + self._colour_offsets
        parts.append(np.sqrt(np.maximum(colours, 0).mean(2) + _FLOOR))
        return np.concatenate(parts, axis=1)

    def _texture(self, scale: int, image: Floats) -> list[Floats]:
        tiles, stride = len(image), _STRIDES[scale]
        windows = sliding_window_view(image, (3, 3), (2, 3))[:, :, ::stride, ::stride]
        rows, columns = windows.shape[2:4]
        patches = windows.transpose(0, 1, 4, 5, 2, 3).reshape(tiles, -1, rows * columns)
        responses = np.abs(self._banks[scale] @ patches)
        roots = np.sqrt(responses)
        # Axis 1 holds a filter and its quarter turn: ground seen from above has no up.
        means = responses.mean(2).reshape(tiles, 2, -1)
        root_means = roots.mean(2).reshape(tiles, 2, -1)
        parts = [np.log(means.mean(1) + _FLOOR), np.log(root_means.mean(1) + _FLOOR)]
        maps = roots.reshape(tiles, 2, -1, rows, columns)
        if scale < _DETAILED_SCALES:
            some = slice(self._shape_filters)
            upright, turned = means[:, 0, some], means[:, 1, some]
            parts.append(np.sqrt(np.abs(upright - turned) / (upright + turned + _FLOOR)))
            cells = _flat(_pool(maps, _CELL))
            parts.append(np.log(cells[:, :, some].std(3).mean(1) + _FLOOR))
            if self._mixes:
                logs = np.log(cells + _CELL_FLOOR).reshape(tiles, 2 * self._filters, -1)
                parts.append(np.log(np.abs(self._contrasts[scale] @ logs).mean(2) + _FLOOR))
        if scale == 0 and self._layout_filters:
            chosen = maps[:, :, : self._layout_filters]
            layout = _spans(self._grid, rows) @ chosen @ _spans(self._grid, columns).T
            parts.append(layout.reshape(tiles, -1))
        return parts

    def _random(self, purpose: str, *shape: int) -> Floats:
        values = portable_uniform(int(np.prod(shape)), self._seed, "features", purpose)
        return values.reshape(shape)

    def _bank(self, scale: int, boost: Floats) -> Floats:
        """Zero-mean filters and their quarter turns, with the colour transform folded in."""
        filters = _centred(self._random(f"filter{scale}", self._filters, len(boost), 9), 2)
        filters /= np.linalg.norm(filters, axis=(1, 2), keepdims=True)
        filters = (boost @ filters).reshape(self._filters, -1, 3, 3)
        both = np.concatenate([filters, np.rot90(filters, axes=(2, 3))])
        return both.reshape(2 * self._filters, -1)

    def _count_flops(self, channels: int) -> float:
        area = self._sides[0] * self._sides[1]
        # Conversion and two poolings; then product, offset, rectifier and mean for each colour.
        flops = 2.25 * area * channels + area / 16 * len(self._colours) * (2 * channels + 3)
        maps = 2 * self._filters
        for scale, stride in enumerate(_STRIDES[: len(self._banks)]):
            rows, columns = (((side >> scale) - 3) // stride + 1 for side in self._sides)
            # Gathering the patch; then product, magnitude, root and two means for each map.
            flops += rows * columns * (9 * channels + maps * (18 * channels + 4))
            if scale < _DETAILED_SCALES:
                per_cell = maps * (_CELL**2 + 2) + 8 * self._shape_filters
                per_cell += self._mixes * (2 * maps + 2)
                flops += (rows // _CELL) * (columns // _CELL) * per_cell
            if scale == 0:
                flops += 4 * self._layout_filters * self._grid * columns * (rows + self._grid)
        return flops + 4 * self.width


def _centred(values: Floats, axis: int) -> Floats:
    centred: Floats = values - values.mean(axis, keepdims=True)
    return centred


def _flat(maps: Floats) -> Floats:
    return maps.reshape(*maps.shape[:-2], -1)


def _pool(maps: Floats, side: int) -> Floats:
    """Means of whole blocks. Summed slices are far quicker in NumPy than short reductions."""
    height, width = (length // side * side for length in maps.shape[-2:])
    strips = reduce(np.add, (maps[..., row:height:side, :] for row in range(side)))
    blocks = reduce(np.add, (strips[..., column:width:side] for column in range(side)))
    return blocks / np.float32(side**2)


def _spans(count: int, length: int) -> Floats:
    """Rows that each average one of `count` nearly equal spans."""
    members = (np.arange(length) * count // length == np.arange(count)[:, None]).astype(np.float32)
    spans: Floats = members / members.sum(1, keepdims=True)
    return spans
