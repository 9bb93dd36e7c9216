"""Counts a network's operations by watching PyTorch's functions, so users' layers count too."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

#: Forward operations for each element: the mean, the variance, and scaling and shifting.
_NORM_FLOPS = 5
_NORMS = {"batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"}
_WEIGHTED = {"conv1d", "conv2d", "conv3d", "linear"}
_TRANSPOSED = {"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}
_MATRIX_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm"}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}


@dataclass
class Flops:
    """Operations in convolutions and matrix products, and in all other array work."""

    products: int = 0
    others: int = 0

    @property
    def total(self) -> int:
        return self.products + self.others


class FlopCounter(TorchFunctionMode):
    """Within it, a forward pass adds to `forward`, and what its gradients would cost to `backward`.

    PyTorch's own counter loads its compiler, which takes seconds and more memory than the Pi has.
    """

    def __init__(self) -> None:
        super().__init__()
        self.forward, self.backward = Flops(), Flops()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        output = result[0] if isinstance(result, tuple) and result else result
        operands = _tensors([*args, *(kwargs or {}).values()])
        if isinstance(output, Tensor) and operands:
            self._count(func.__name__, operands, output)
        return result

    def _count(self, name: str, operands: list[Tensor], output: Tensor) -> None:
        products = 2 * _multiplications(name, operands, output)
        if products:
            others = output.numel() * (len(operands) > 2)  # The bias.
        elif output._is_view() and not name.endswith("_"):
            others = 0
        else:
            elements = max(operands[0].numel(), output.numel())
            others = elements * (_NORM_FLOPS if name in _NORMS else 1)
        self.forward.products += products
        self.forward.others += others
        if output.requires_grad:
            # Each factor's gradient is a product of the same size. The tiles need none.
            factors = (operands[0], operands[min(1, len(operands) - 1)])
            self.backward.products += products * sum(part.requires_grad for part in factors)
            self.backward.others += others * (2 if name in _NORMS else 1)


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    nested = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [part for parts in nested for part in parts if isinstance(part, Tensor)]


def _multiplications(name: str, operands: list[Tensor], output: Tensor) -> int:
    first = operands[0]
    if name in _WEIGHTED:  # A grouped convolution's weight has only its group's inputs.
        return output.numel() * math.prod(operands[1].shape[1:])
    if name in _TRANSPOSED:
        return first.numel() * math.prod(operands[1].shape[1:])
    if name in _MATRIX_PRODUCTS:
        return output.numel() * first.shape[-1]
    if name in ("addmm", "baddbmm"):
        return output.numel() * operands[1].shape[-1]
    if name == "einsum" and len(operands) == 2:
        # Each index is in two of the three tensors; one that is in all is counted a little high.
        return math.isqrt(first.numel() * operands[1].numel() * output.numel())
    if name == "scaled_dot_product_attention":
        return (first.numel() + output.numel()) * operands[1].shape[-2]
    if name == "multi_head_attention_forward":
        width, key = first.shape[-1], operands[1]
        return 2 * width * (first.numel() + key.numel()) + 2 * first.numel() * key.shape[0]
    if name in _RECURRENT:
        matrices = sum(part.numel() for part in operands[1:] if part.ndim == 2)
        return first.numel() // first.shape[-1] * matrices
    return 0
