"""A mission's fixed features: those from the seed, joined with a backbone's if it has one."""

import hashlib
from functools import cached_property

import numpy as np

from flycube_payload.closed_form import pretrained
from flycube_payload.closed_form.backbone import BackboneFeatures
from flycube_payload.closed_form.seed_features import Floats, SeedFeatures
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Pixels, Task
from flycube_payload.memory import reuse_freed_memory
from flycube_payload.node import Weights
from flycube_payload.plan import Plan

#: Raise it when the same settings would give other values.
DEFINITION_VERSION = 1
_DEFINING = {"filters", "shape_filters", "texture_mixes", "colour_mixes", "layout_grid"}
_BACKBONE_PREFIX = "backbone."
#: Sixteen EuroSAT tiles. Larger batches take more memory and are no quicker.
_BATCH_PIXELS = 16 * 64 * 64


class Features:
    def __init__(self, plan: Plan, task: Task, saved: Weights | None = None) -> None:
        """The backbone comes from `saved`, a finished model, or else from the installed file."""
        reuse_freed_memory()
        settings = plan.features
        self._definition = (
            f"{DEFINITION_VERSION}/{plan.seed}/{task.classes}/{task.shape}/"
            + settings.model_dump_json(include=_DEFINING)
        )
        self._parts: list[SeedFeatures | BackboneFeatures] = [
            SeedFeatures(settings, plan.seed, task.shape)
        ]
        tensors: Weights = {}
        if settings.backbone != "none":
            if saved is None:
                tensors = pretrained.installed(settings)
            else:
                tensors = {
                    name.removeprefix(_BACKBONE_PREFIX): tensor
                    for name, tensor in saved.items()
                    if name.startswith(_BACKBONE_PREFIX)
                }
                pretrained.check(tensors, settings.backbone_blocks, "The model's backbone")
            self._parts.append(BackboneFeatures(tensors, settings.backbone_blocks, task.shape))
        #: Saved with the classifier, so that the model needs nothing else on another machine.
        self.weights: Weights = {_BACKBONE_PREFIX + name: t for name, t in tensors.items()}
        self.width = sum(part.width for part in self._parts)
        self.tile_flops = sum(part.tile_flops for part in self._parts)
        self._batch_tiles = max(1, _BATCH_PIXELS // (task.shape[0] * task.shape[1]))

    @property
    def setup_work(self) -> Work:
        """Drawing the filters; checking, folding and hashing the backbone."""
        return Work(flops=1000 * self.width + 20 * sum(t.size for t in self.weights.values()))

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal on two nodes only if they compute the same features for the same classes."""
        digest = hashlib.sha256(self._definition.encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].tobytes())
        return digest.digest()[:8]

    def __call__(self, pixels: Pixels) -> Floats:
        values = np.empty((len(pixels), self.width), np.float32)
        for start in range(0, len(pixels), self._batch_tiles):
            batch = slice(start, start + self._batch_tiles)
            values[batch] = np.concatenate([part(pixels[batch]) for part in self._parts], axis=1)
        return values
