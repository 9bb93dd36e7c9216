"""The SGD step. It is written out because torch.optim takes seconds and 100 MiB to import."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from flycube_payload.settings.training import TrainingSettings

#: Above this many parameters, all gradients together would take too much of the Pi's memory.
LARGE_MODEL_PARAMETERS = 4_000_000


def step_flops(settings: TrainingSettings) -> int:
    """For each parameter: two for the norm, two for the step, and what momentum and decay add."""
    return 4 + 3 * bool(settings.momentum) + 2 * bool(settings.weight_decay)


class Stepper:
    """Heavy-ball SGD for one stint. `losses` are a batch's micro-batches, each with its share."""

    def __init__(
        self, parameters: Sequence[Tensor], settings: TrainingSettings, rate: float
    ) -> None:
        self._parameters = parameters
        self._settings = settings
        self._rate = rate
        self._velocities: dict[Tensor, Tensor] = {}

    def step(self, losses: Iterable[tuple[Tensor, float]]) -> None:
        """One step along the whole batch's gradient, clipped as a whole."""
        for loss, share in losses:
            torch.autograd.backward(loss * share)
        gradients = {part: part.grad for part in self._parameters if part.grad is not None}
        scale = self._clipping(gradients.values())
        for parameter in gradients:
            self._move(parameter, scale, 1.0)

    def step_tensor_by_tensor(self, losses: Iterable[tuple[Tensor, float]]) -> None:
        """A part of a step for each micro-batch. Each gradient is clipped, used and freed alone."""
        share = 1.0

        def arrived(parameter: Tensor) -> None:
            assert parameter.grad is not None
            self._move(parameter, self._clipping([parameter.grad]), share)

        hooks = [
            part.register_post_accumulate_grad_hook(arrived)  # type: ignore[no-untyped-call]
            for part in self._parameters
        ]
        try:
            for loss, share in losses:  # noqa: B007 (`arrived` reads the share.)
                torch.autograd.backward(loss)
        finally:
            for hook in hooks:
                hook.remove()

    def _clipping(self, gradients: Iterable[Tensor]) -> float:
        limit = self._settings.max_gradient_norm
        norm = math.hypot(*(float(torch.linalg.vector_norm(part)) for part in gradients))
        return limit / max(limit, norm)

    def _move(self, parameter: Tensor, scale: float, share: float) -> None:
        direction, parameter.grad = parameter.grad, None
        assert direction is not None
        settings, values = self._settings, parameter.data
        if settings.weight_decay and values.ndim > 1:
            values.mul_(1 - share * self._rate * settings.weight_decay)
        if settings.momentum:
            if parameter not in self._velocities:
                self._velocities[parameter] = torch.zeros_like(values)
            velocity = self._velocities[parameter]
            direction, scale = velocity.mul_(settings.momentum).add_(direction, alpha=scale), 1.0
        values.sub_(direction, alpha=share * self._rate * scale)
