"""LeNet5, its training step, and the saved model."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from torch.utils.flop_counter import FlopCounterMode

from flycube_payload.data import Dataset, Task, Tiles, open_dataset, split
from flycube_payload.errors import InputError
from flycube_payload.learners import make_learner
from flycube_payload.models.network import Network
from flycube_payload.plan import Plan
from flycube_payload.trained import accuracy, load_model, save_model, score

EUROSAT = Task(tuple("abcdefghij"), (64, 64, 3))
PLAN = Plan(seed=100, satellites=1, data={"synthetic_tiles": 900})


@pytest.fixture(scope="module")
def dataset():
    return open_dataset(None, PLAN)


@pytest.fixture(scope="module")
def weights(dataset):
    learner = make_learner(PLAN, dataset.task, split(dataset, PLAN).shares[1])
    model = learner.first_model()
    learner.train(model, 250, 0.0, np.random.default_rng(0))
    return learner.weights(model)


def test_lenet5_has_the_papers_size():
    assert Network(PLAN, EUROSAT).size == 338_486


def test_small_tiles_are_refused():
    with pytest.raises(InputError, match="at least 16 pixels"):
        Network(PLAN, Task(("a", "b"), (15, 15, 1)))


def test_charged_products_match_torchs_own_count():
    network = Network(PLAN, EUROSAT)
    with FlopCounterMode(display=False) as counter:
        network.scores(np.zeros((1, 64, 64, 3), np.uint8)).sum().backward()
    assert (
        network.tile_cost.forward.products + network.tile_cost.backward.products
        == counter.get_total_flops()
    )


def test_steps_match_torch_optim(dataset):
    plan = Plan(training={"augment": False, "max_gradient_norm": 1.0})
    tiles = Tiles(dataset, np.arange(8))  # Fewer than a batch, so every step sees them all.
    learner, reference = make_learner(plan, dataset.task, tiles), Network(plan, dataset.task)
    model, expected = learner.first_model(), learner.first_model()
    learner.train(model, 3, 0.5, np.random.default_rng(0))

    reference.bind(reference.weights(expected))
    optimiser = torch.optim.SGD(reference.module.parameters(), lr=0.011, momentum=0.9)
    pixels, labels = tiles.batch(slice(None))
    for _ in range(3):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(reference.scores(pixels), torch.tensor(labels)).backward()
        torch.nn.utils.clip_grad_norm_(reference.module.parameters(), 1.0)
        optimiser.step()
    assert np.abs(model - learner.first_model()).max() > 1e-3
    np.testing.assert_allclose(model, expected, atol=1e-6)
    assert learner.training_work(3).samples == 24


def test_divergence_is_reported(dataset):
    plan = Plan(training={"learning_rate": 10, "max_gradient_norm": 1e30})
    learner = make_learner(plan, dataset.task, Tiles(dataset, np.arange(32)))
    with pytest.raises(InputError, match=r"training\.learning_rate"):
        learner.train(learner.first_model() * 1e10, 3, 0.0, np.random.default_rng(0))


def test_it_learns_unseen_tiles(dataset, weights):
    assert accuracy(PLAN, dataset.task, weights, split(dataset, PLAN).test) > 0.6  # Chance: 1/6.


_SHARED_STATE = """
import hashlib, numpy as np
from flycube_payload.aggregate import mix_into
from flycube_payload.codecs import make_codec
from flycube_payload.data import Task
from flycube_payload.learners import make_learner
from flycube_payload.plan import Plan
model = make_learner(Plan(), Task(("a", "b"), (16, 16, 1)), None).first_model()
codec = make_codec(Plan(), len(model))
mix_into(model, codec.decode(codec.publish(model), np.zeros_like(model)), 0.3)
"""


def test_shared_state_has_the_same_bits_without_vector_instructions():
    found = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    plain = {"ATEN_CPU_CAPABILITY": "default", "NPY_DISABLE_CPU_FEATURES": found}
    script = _SHARED_STATE + "print(hashlib.sha256(model).hexdigest())"
    there = subprocess.check_output([sys.executable, "-c", script], env=os.environ | plain)
    here = {}
    exec(_SHARED_STATE, here)
    assert there.decode().strip() == hashlib.sha256(here["model"]).hexdigest()


@pytest.fixture
def saved(tmp_path, dataset, weights):
    class Mission(Plan):
        name: str = "extra"

    path = tmp_path / "model.safetensors"
    save_model(path, weights, Mission(**dict(PLAN)), dataset.task, synthetic=True)
    return path


def test_a_saved_model_matches_classes_by_name(saved, dataset, weights):
    model = load_model(saved)
    assert (model.plan, model.task, model.synthetic) == (PLAN, dataset.task, True)
    chosen = np.flatnonzero(dataset.labels >= 4)
    other = Dataset(dataset.classes[:3:-1], dataset.read(chosen), 5 - dataset.labels[chosen])
    assert score(model, other) == accuracy(PLAN, dataset.task, weights, Tiles(dataset, chosen))


def test_unfit_data_is_explained(saved):
    model, label = load_model(saved), np.zeros(1, np.int64)
    with pytest.raises(InputError, match="does not know the classes Forest"):
        score(model, Dataset(("Forest",), np.zeros((1, 32, 32, 3), "u1"), label))
    with pytest.raises(InputError, match=r"32x32x3.*32x32x1"):
        score(model, Dataset(("dots",), np.zeros((1, 32, 32, 1), "u1"), label))


def test_unfit_model_files_are_explained(saved):
    tensors = {"w": np.zeros(1)}
    for spoil, cause in [
        (lambda: saved.write_bytes(saved.read_bytes()[:-1]), "Cannot read"),
        (lambda: save_file(tensors, saved), "lacks the description"),
        (lambda: save_file(tensors, saved, {"flycube": '{"format": 2}'}), "format 2"),
        (saved.unlink, "Cannot read"),
    ]:
        spoil()
        with pytest.raises(InputError, match=cause):
            load_model(saved)
