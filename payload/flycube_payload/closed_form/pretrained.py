"""Finds and reads the backbone's weights, which are installed before launch."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from flycube_payload.errors import InputError
from flycube_payload.node import Weights
from flycube_payload.plan import Plan
from flycube_payload.settings.features import FeatureSettings

HUB_MODEL = "timm/resnet18.a1_in1k"
_HUB_FILE = "model.safetensors"
STEM_CHANNELS = 64
NORM_TENSORS = ("weight", "bias", "running_mean", "running_var")


def assumptions(plan: Plan) -> list[str]:
    """What the mission takes to be on board already, for its report."""
    settings = plan.features
    if plan.training.learner != "closed-form" or settings.backbone == "none":
        return []
    origin = Path(settings.backbone_file).name or f"{HUB_MODEL}, trained on ImageNet"
    return [
        f"Every node has pretrained ResNet18 weights ({origin}) installed before launch. "
        "They are never sent, and their training is not charged."
    ]


def block_name(block: int) -> str:
    return f"layer{block // 2 + 1}.{block % 2}"


def block_channels(block: int) -> int:
    """Block -1 is the stem."""
    return STEM_CHANNELS << max(block, 0) // 2


def tensor_shapes(blocks: int) -> dict[str, tuple[int, ...]]:
    """ResNet18's tensors up to this block, under timm's and torchvision's names."""

    def convolutions() -> Iterator[tuple[str, str, int, int, int]]:
        yield "conv1", "bn1", STEM_CHANNELS, 3, 7
        for block in range(blocks):
            name, made, taken = block_name(block), block_channels(block), block_channels(block - 1)
            yield f"{name}.conv1", f"{name}.bn1", made, taken, 3
            yield f"{name}.conv2", f"{name}.bn2", made, made, 3
            if made != taken:
                yield f"{name}.downsample.0", f"{name}.downsample.1", made, taken, 1

    shapes: dict[str, tuple[int, ...]] = {}
    for convolution, norm, made, taken, side in convolutions():
        shapes[f"{convolution}.weight"] = (made, taken, side, side)
        shapes |= {f"{norm}.{tensor}": (made,) for tensor in NORM_TENSORS}
    return shapes


def check(tensors: Weights, blocks: int, origin: str) -> None:
    for name, shape in tensor_shapes(blocks).items():
        if name not in tensors or tensors[name].shape != shape:
            size = "x".join(map(str, shape))
            raise InputError(f"{origin} is not a ResNet18: it has no {name} of shape {size}.")
        if not np.isfinite(tensors[name]).all():
            raise InputError(f"{origin} has values in {name} that are not finite.")


def installed(settings: FeatureSettings) -> Weights:
    path = Path(settings.backbone_file).expanduser() if settings.backbone_file else hub_file()
    try:
        return _read(path.resolve(), path.stat().st_mtime_ns, settings.backbone_blocks)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"Cannot read the backbone {path}: {error}.") from error


@lru_cache(maxsize=1)
def _read(path: Path, modified_ns: int, blocks: int) -> Weights:
    """Cached, so that emulated satellites share one copy."""
    with safe_open(path, "numpy") as file:
        names = [name for name in tensor_shapes(blocks) if name in file.offset_keys()]
        tensors = {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
    check(tensors, blocks, f"The backbone {path}")
    return tensors


def hub_file() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # Slow to import.

    # The cache first: a satellite has no network to ask for a newer revision.
    if isinstance(cached := try_to_load_from_cache(HUB_MODEL, _HUB_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(HUB_MODEL, _HUB_FILE))
    except Exception as error:  # The client's errors, and its HTTP library's, share no base.
        raise InputError(
            f"Cannot download {HUB_MODEL} ({type(error).__name__}). Fetch its {_HUB_FILE} "
            "elsewhere, and name the copy in features.backbone_file."
        ) from error
