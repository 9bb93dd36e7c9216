"""Fixed features: any tile, the same everywhere, and a backbone equal to PyTorch's."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from flycube_payload import closed_form
from flycube_payload.closed_form import pretrained
from flycube_payload.closed_form.features import Features
from flycube_payload.data import Task
from flycube_payload.errors import InputError
from flycube_payload.plan import Plan

TASK = Task(("a", "b"), (64, 64, 3))
BACKBONE_ONLY = {"backbone": "resnet18", "filters": 0, "colour_mixes": 0}


def plan_with(seed=0, **features):
    return Plan(
        seed=seed,
        training={"learner": "closed-form"},
        algorithm={"name": "merge"},
        features=features,
    )


def tiles_of(shape, count=3):
    return np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8)


def random_backbone(path, number=0, blocks=3):
    random = np.random.default_rng(number)
    shapes = pretrained.tensor_shapes(blocks)
    save_file({n: random.uniform(0, 0.01, s).astype("f4") for n, s in shapes.items()}, path)
    return {"backbone": "resnet18", "backbone_file": str(path), "backbone_blocks": blocks}


@pytest.mark.parametrize("shape", [(1, 1, 1), (28, 28, 1), (32, 32, 3), (17, 70, 4), (64, 64, 13)])
def test_any_tile_gives_finite_features_whatever_its_batch(shape, tmp_path):
    plan = plan_with(layout_grid=6, **random_backbone(tmp_path / "w"))
    features = Features(plan, Task(TASK.classes, shape))
    pixels = tiles_of(shape)
    pixels[0], pixels[1] = 0, 255
    values = features(pixels)
    assert np.isfinite(values).all()
    assert np.allclose(features(pixels[2:]), values[2:], rtol=1e-3, atol=1e-3)


def test_the_pretrained_backbone_equals_pytorchs_resnet18():
    import torch
    from safetensors.torch import load_file

    from flycube_payload.models.resnet import ResNet18

    plan = plan_with(**BACKBONE_ONLY)
    features = Features(plan, TASK)
    network = ResNet18(Task(tuple(map(str, range(1000))), TASK.shape)).eval()
    network.load_state_dict(load_file(pretrained.hub_file()))
    pixels = tiles_of(TASK.shape)
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    inputs = torch.tensor((pixels / 255 - mean) / deviation).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        stages = [torch.max_pool2d(network.bn1(network.conv1(inputs)).relu(), 3, 2, 1)]
        for layer in (network.layer1, network.layer2, network.layer3):
            stages.append(layer(stages[-1]))
    expected = torch.cat([stage.mean((2, 3)) for stage in stages], 1).numpy()
    assert np.allclose(features(pixels) ** 2, expected, atol=1e-3)
    # The products alone: 19.3 MFLOP in the stem, 75.5 in layer1 and 67.1 in each after it.
    assert 229e6 < features.tile_flops < 235e6
    assert "timm/resnet18.a1_in1k" in closed_form.assumptions(plan)[0]
    assert closed_form.assumptions(plan_with()) == []


def test_the_fingerprint_follows_seed_settings_and_weights_but_not_paths(tmp_path):
    plans = [
        plan_with(),
        plan_with(seed=1),
        plan_with(filters=9),
        plan_with(**random_backbone(tmp_path / "a")),
        plan_with(**random_backbone(tmp_path / "b", number=1)),
    ]
    fingerprints = [Features(plan, TASK).fingerprint for plan in plans]
    assert len(set(fingerprints)) == len(plans)
    copy = plan_with(pass_number=2, **random_backbone(tmp_path / "copy"))
    assert Features(copy, TASK).fingerprint == fingerprints[3]


def test_a_model_carries_its_backbone(tmp_path):
    plan = plan_with(**random_backbone(tmp_path / "w"))
    features = Features(plan, TASK)
    head = {"head.weight": np.ones((2, features.width), "f4"), "head.bias": np.zeros(2, "f4")}
    (tmp_path / "w").unlink()
    classifier = closed_form.LinearClassifier(plan, TASK, features.weights | head)
    pixels = tiles_of(TASK.shape)
    assert classifier.logits(pixels)[:, 0] == pytest.approx(features(pixels).sum(1), rel=1e-4)
    with pytest.raises(InputError, match="backbone is not a ResNet18"):
        closed_form.LinearClassifier(plan, TASK, head)
    with pytest.raises(InputError, match=r"head\.weight"):
        closed_form.LinearClassifier(plan_with(), TASK, head)


def test_a_bad_backbone_file_is_named(tmp_path):
    settings = random_backbone(tmp_path / "short")
    with pytest.raises(InputError, match=r"short is not a ResNet18: it has no layer2\.1"):
        Features(plan_with(**settings | {"backbone_blocks": 4}), TASK)
    (tmp_path / "text").write_text("not weights")
    for name in ("text", "absent"):
        with pytest.raises(InputError, match=f"Cannot read the backbone .*{name}"):
            Features(plan_with(**settings | {"backbone_file": str(tmp_path / name)}), TASK)


def test_the_package_loads_neither_pytorch_nor_the_hub():
    script = "import sys, flycube_payload.closed_form; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"torch", "huggingface_hub"}.isdisjoint(modules)
