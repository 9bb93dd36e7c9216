"""FedProx's term on the real learner."""

import numpy as np

from flycube_payload.data import open_dataset, split
from flycube_payload.learners import make_learner
from flycube_payload.learners.proximal import Proximal
from flycube_payload.plan import Plan

PLAN = Plan(satellites=1, data={"synthetic_tiles": 200, "tile_px": 16}, training={"batch_size": 8})


def test_a_larger_mu_keeps_the_model_nearer_to_its_anchor():
    dataset = open_dataset(None, PLAN)
    learner = make_learner(PLAN, dataset.task, split(dataset, PLAN).shares[1])
    anchor = learner.first_model()

    def drift(trainer):
        model = anchor.copy()
        trainer.train(model, 20, 0.0, np.random.default_rng(0))
        return np.linalg.norm(model - anchor)

    free = drift(learner)
    none, weak, strong = (drift(Proximal(learner, anchor, mu)) for mu in (0, 1, 1000))
    assert none == free
    assert 0 < 100 * strong < weak < free / 2
