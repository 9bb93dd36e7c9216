"""Tells an observer of an app's rounds. One ends when the next training is ordered."""

from collections.abc import Mapping, Sequence

import numpy as np
from flwr.app import ArrayRecord, Message, MessageType

from flycube_payload.flower import ACCURACY, records
from flycube_payload.flower.answering import is_training
from flycube_payload.flower.app import satellite_id
from flycube_payload.node import Node, Weights


class Rounds:
    def __init__(self, node: Node, accuracy_metric: str) -> None:
        self._node = node
        self._metric = accuracy_metric
        self._number = 0
        self._is_open = False
        self._contributors: list[int] = []
        self._model = ArrayRecord()
        self._central: float | None = None
        #: Each evaluating client's accuracy and examples.
        self._scores: list[tuple[float, int]] = []
        #: Whether the server's model has been seen since the last training.
        self.is_model_current = True

    def evaluated(self, model: ArrayRecord, metrics: Mapping[str, object]) -> None:
        """The strategy's model, with the result of the server's own evaluation, if any."""
        accuracy = metrics.get(self._metric)
        self._model, self.is_model_current = model, True
        self._central = accuracy if isinstance(accuracy, int | float) else None

    def sending(self, messages: Sequence[Message]) -> None:
        if messages and (model := records.model_in(messages[0].content)):
            self._model, self.is_model_current = model, True
        if any(is_training(message.metadata.message_type) for message in messages):
            self.close()
            self._is_open, self._central, self._scores = True, None, []

    def received(self, replies: Sequence[Message]) -> None:
        for reply in filter(Message.has_content, replies):
            kind, accuracy = (
                reply.metadata.message_type,
                records.metric(reply.content, self._metric),
            )
            if is_training(kind):
                self._contributors.append(satellite_id(reply.metadata.src_node_id))
                self.is_model_current = False
            elif kind.startswith(MessageType.EVALUATE) and accuracy is not None:
                self._scores.append((accuracy, records.examples(reply.content) or 1))

    def close(self) -> None:
        if self._is_open:
            self._number += 1
            self._node.close_round(self._number, self.weights, sorted(self._contributors))
        self._is_open, self._contributors = False, []

    def weights(self) -> Weights:
        accuracy = self._central
        if accuracy is None and self._scores:
            values, examples = zip(*self._scores, strict=True)
            accuracy = float(np.average(values, weights=examples))
        scored = {} if accuracy is None else {ACCURACY: np.array([accuracy], np.float64)}
        return {**records.weights_of(self._model), **scored}
