import numpy as np
import pytest

from flycube_payload import trained
from flycube_payload.closed_form.features import Features
from flycube_tools import closed_form_scorer
from flycube_tools.mission_file import load_mission
from flycube_tools.workload import Workload


@pytest.mark.parametrize("kept_batches", [0, 1, 1000])
def test_kept_features_give_the_plain_score_and_are_computed_once(mocker, kept_batches):
    workload = Workload.prepare(load_mission("fast"))
    mission, task, tiles = workload.mission, workload.dataset.task, workload.held_out
    width, random = Features(mission, task).width, np.random.default_rng(0)
    models = [
        {
            "head.weight": random.standard_normal((len(task.classes), width), np.float32),
            "head.bias": np.zeros(len(task.classes), np.float32),
        }
        for _ in range(2)
    ]
    plain = [trained.accuracy(mission, task, model, tiles) for model in models]
    kept_tiles = kept_batches * trained.BATCH_TILES
    mocker.patch.object(closed_form_scorer, "KEPT_BYTES", 4 * width * kept_tiles)
    computing = mocker.spy(Features, "__call__")
    assert [workload.score(model) for model in models] == plain
    computed = sum(len(call.args[1]) for call in computing.call_args_list)
    assert computed == len(tiles) + max(0, len(tiles) - kept_tiles)
