"""Builds a network from its name."""

from collections.abc import Callable

import torch
from torch import nn

from flycube_payload.data.dataset import Task
from flycube_payload.errors import InputError
from flycube_payload.models.densenet import DenseNet121
from flycube_payload.models.lenet5 import LeNet5
from flycube_payload.models.mobilenet import MobileNetV2
from flycube_payload.models.pi_cnn import PiCnn
from flycube_payload.models.resnet import ResNet18
from flycube_payload.models.texture_cnn import TextureCnn
from flycube_payload.own_code import find_function

ARCHITECTURES: dict[str, Callable[[Task], nn.Module]] = {
    "lenet5": LeNet5,
    "pi-cnn": PiCnn,
    "texture-cnn": TextureCnn,
    "mobilenetv2": MobileNetV2,
    "resnet18": ResNet18,
    "densenet121": DenseNet121,
}


def build(name: str, task: Task) -> nn.Module:
    return ARCHITECTURES[name](task) if name in ARCHITECTURES else _build_custom(name, task)


def _build_custom(name: str, task: Task) -> nn.Module:
    builder = find_function("model.name", name)
    try:
        module = builder(task)
    except Exception as error:
        raise InputError(f"model.name: calling {name}(task) failed: {error!r}.") from error
    if not isinstance(module, nn.Module):
        raise InputError(
            f"model.name: {name} must return a torch.nn.Module, not {type(module).__name__}."
        )
    _try_out(name, module, task)
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"model.name: {name} has no parameters to train.")
    for key, parameter in module.named_parameters():
        if parameter.dtype != torch.float32:
            raise InputError(f"model.name: {key} of {name} is {parameter.dtype}, not float32.")
    return module


def _try_out(name: str, module: nn.Module, task: Task) -> None:
    """Also gives lazy layers their shapes."""
    height, width, channels = task.shape
    tiles, expected = torch.zeros(2, channels, height, width), (2, len(task.classes))
    try:
        with torch.no_grad():
            scores = module.eval()(tiles)
    except Exception as error:
        raise InputError(
            f"model.name: {name} fails on a batch of shape {tuple(tiles.shape)}: {error!r}."
        ) from error
    found = tuple(scores.shape) if isinstance(scores, torch.Tensor) else type(scores).__name__
    if found != expected:
        raise InputError(
            f"model.name: for 2 tiles in {expected[1]} classes {name} must return scores of "
            f"shape {expected}, not {found}."
        )
