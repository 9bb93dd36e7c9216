"""A model's buffers as bytes, and several satellites' as one. Does not load PyTorch.

Tensors follow each other in the model's order, little-endian. A BatchNorm mean, or the root of a
variance, is an int8 exponent and float16 values to scale by it. Any other buffer travels exactly.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flycube_payload.models.moments import MEAN, VARIANCE, Moments, pool
from flycube_payload.node import Weights

#: A tensor's largest value is scaled to just below 2^14, which leaves the small ones most range.
_TOP_EXPONENT = 14


def _is_statistic(name: str, buffers: Weights) -> bool:
    layer = name.removesuffix(MEAN).removesuffix(VARIANCE)
    return layer != name and layer + MEAN in buffers and layer + VARIANCE in buffers


def pack(buffers: Weights) -> bytes:
    parts = []
    for name, tensor in buffers.items():
        if _is_statistic(name, buffers):
            values = np.sqrt(tensor) if name.endswith(VARIANCE) else tensor
            exponent = max(-100, int(np.frexp(np.abs(values).max())[1]) - _TOP_EXPONENT)
            parts += [
                np.int8(exponent).tobytes(),
                np.ldexp(values, -exponent).astype("<f2").tobytes(),
            ]
        else:
            parts.append(tensor.astype(tensor.dtype.newbyteorder("<")).tobytes())
    return b"".join(parts)


def unpack(data: bytes, like: Weights) -> Weights:
    """Buffers of these names, shapes and types, or ValueError. The same bits everywhere."""
    buffers, offset = {}, 0

    def take(dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        nonlocal offset
        start, offset = offset, offset + count * dtype.itemsize
        if offset > len(data):
            raise ValueError("it is too short for this model's buffers")
        return np.frombuffer(data[start:offset], dtype.newbyteorder("<"))

    for name, tensor in like.items():
        with np.errstate(all="ignore"):
            if _is_statistic(name, like):
                exponent = int(take(np.dtype(np.int8), 1)[0])
                values = np.ldexp(
                    take(np.dtype(np.float16), tensor.size).astype(np.float64), exponent
                )
                values = values * values if name.endswith(VARIANCE) else values
            else:
                values = take(tensor.dtype, tensor.size)
            buffers[name] = values.astype(tensor.dtype).reshape(tensor.shape)
        # A constant such as an attention mask may hold infinities of its own.
        own = False if _is_statistic(name, like) else buffers[name] == tensor
        if not (np.isfinite(buffers[name]) | own).all():
            raise ValueError(f"{name} is not finite")
    if offset < len(data):
        raise ValueError("it is too long for this model's buffers")
    return buffers


def merge(reports: Sequence[tuple[int, Weights]]) -> Weights:
    """Pooled statistics, and the mean of any other buffer. Each report weighs as its tiles."""
    first = reports[0][1]
    merged = {}
    for name, tensor in first.items():
        if _is_statistic(name, first):
            layer = name.removesuffix(MEAN).removesuffix(VARIANCE)
            groups = [Moments(n, part[layer + MEAN], part[layer + VARIANCE]) for n, part in reports]
            values = pool(groups).mean if name.endswith(MEAN) else pool(groups).variance
        else:
            values = _mean([(tiles, part[name]) for tiles, part in reports])
        merged[name] = np.array(values, tensor.dtype).reshape(tensor.shape)
    return merged


def _mean(tensors: Sequence[tuple[int, NDArray[Any]]]) -> Any:
    total, first = sum(tiles for tiles, _ in tensors), tensors[0][1]
    if all(np.array_equal(tensor, first) for _, tensor in tensors):
        return first
    if first.dtype.kind in "fc":
        return sum(tensor * np.float64(tiles / total) for tiles, tensor in tensors)
    # Python's integers, since a float would round a large count and int64 might overflow.
    return (sum(tiles * tensor.astype(object) for tiles, tensor in tensors) + total // 2) // total
