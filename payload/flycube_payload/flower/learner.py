"""`training.learner = "flower"`: a ClientApp trains the mission's network for our algorithms."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType, RecordDict
from flwr.common import FitIns, ndarrays_to_parameters
from flwr.compat.common.recorddict_compat import fitins_to_recorddict

from flycube_payload.aggregate import Vector
from flycube_payload.data import Task, Tiles
from flycube_payload.errors import InputError
from flycube_payload.flower import records
from flycube_payload.flower.app import App, flower_id, seeded
from flycube_payload.learners.sgd import SgdLearner
from flycube_payload.plan import Plan


class FlowerLearner(SgdLearner):
    """The first model, the buffers and the charge for a round are those of our own SGD."""

    def __init__(self, plan: Plan, task: Task, tiles: Tiles | None, node_id: int) -> None:
        super().__init__(plan, task, tiles)
        self._plan = plan
        self._node_id = node_id
        self._app = App(plan)
        self._client_app = self._app.client()

    def train_stepwise(
        self,
        model: Vector,
        steps: int,
        progress: float,
        random: np.random.Generator,
        after_step: Callable[[float], None],
    ) -> None:
        weights = self.weights(model)
        # A legacy client takes tensors by their place in the state dict.
        names = [name for name in self._network.module.state_dict() if name in weights]
        number = round(progress * self._plan.algorithm.rounds) + 1
        config = {"server-round": number, "local-steps": steps}
        is_legacy = self._client_app._call is not None
        if is_legacy:
            parameters = ndarrays_to_parameters([weights[name] for name in names])
            content = fitins_to_recorddict(FitIns(parameters, {**config}), keep_input=False)
        else:
            arrays = ArrayRecord({name: Array(weights[name]) for name in names})
            content = RecordDict({"arrays": arrays, "config": ConfigRecord({**config})})
        trained = self._call(content, random)
        if is_legacy:
            trained = dict(zip(names, trained.values(), strict=False))
        for name, tensor in self._network.parameters(model).items():
            if name not in trained or trained[name].shape != tensor.shape:
                raise InputError(
                    f"The ClientApp's reply lacks {name} of shape {tensor.shape}. "
                    "model.name must build the app's network."
                )
            tensor[...] = trained[name]

    def _call(self, content: RecordDict, random: np.random.Generator) -> dict[str, Vector]:
        message = Message(content, flower_id(self._node_id), MessageType.TRAIN)
        context = self._app.client_context(self._node_id, RecordDict())
        try:
            with seeded(random), redirect_stdout(sys.stderr):
                reply = self._client_app(message, context)
        except Exception as error:
            raise InputError(f"The ClientApp failed: {error!r}.") from error
        if reply.has_error():
            raise InputError(f"The ClientApp failed: {reply.error.reason}.")
        return dict(records.weights_of(records.model_in(reply.content) or ArrayRecord()))
