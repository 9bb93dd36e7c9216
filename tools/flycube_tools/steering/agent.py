"""A satellite's side of steering: it does as node 0 orders, and reports."""

from functools import partial

import numpy as np
import safetensors.numpy

from flycube_payload.classifier import make_classifier
from flycube_payload.compute import Work
from flycube_payload.errors import InputError
from flycube_payload.node import Weights
from flycube_payload.plan import GROUND_ID
from flycube_payload.store import StoreFull
from flycube_tools.journal import Journal
from flycube_tools.run_folder import MODEL_FILE
from flycube_tools.steering.fitting import fitted
from flycube_tools.steering.orders import (
    ORDERS,
    REPORTS,
    WHOLE_MISSION,
    Order,
    Report,
    held,
    reason_of,
)
from flycube_tools.steering.pilot import Pilot
from flycube_tools.workload import Workload

_MODEL_IN_USE = "steering-model"
_REPORTS_SENT = "steering-reports-sent"


def _usable_weights(workload: Workload, model: bytes) -> Weights:
    """Label one blank tile, so that a model which does not fit raises before it is adopted."""
    weights, task = safetensors.numpy.load(model), workload.dataset.task
    make_classifier(workload.mission, task, weights).logits(np.zeros((1, *task.shape), np.uint8))
    return weights


class MissionAgent(Pilot):
    """With `out`, the model in use and the journal are written there."""

    def noted(self, node_id: int, text: str) -> None:
        if self._out:
            Journal(self._out, None).noted(node_id, text)

    async def _read_inbox(self) -> None:
        for sender, name, data in held(self._store, ORDERS):
            report = await self._take(data) if sender == GROUND_ID else None
            with self._store.transaction():
                self._store.discard(sender, name)
                if report:
                    self._report(report)

    async def _take(self, data: bytes) -> Report | None:
        """None for an order that a later one has overtaken."""
        try:
            order = Order.unpack(data)
        except InputError as error:
            return Report(trouble=reason_of(error))
        latest = self._standing.in_use if order.action == "adopt" else self._standing.flight
        # An order that is in force comes again if the power failed before its report.
        if latest and order.action != "check" and order.serial < latest.serial:
            return None
        try:
            await self._carry_out(order)
        except StoreFull:
            raise
        except Exception as error:
            return Report(key=order.key, action=order.action, trouble=reason_of(error))
        return Report(key=order.key, action=order.action)

    async def _carry_out(self, order: Order) -> None:
        if order.action == "adopt":
            workload = await self._workload(order.key, order.settings)
            job = partial(_usable_weights, workload, order.model)
            self._use(order, workload, await self._computer.run(Work(), job))
            return
        if order.action in WHOLE_MISSION:
            fitted(self._base, order.settings)
        if order.action != "check":
            self._obey(order)

    def _use(self, order: Order, workload: Workload, weights: Weights) -> None:
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in weights.items()}
        with self._store.transaction():
            self._store.save(_MODEL_IN_USE, safetensors.numpy.save(tensors))
            self._put_in_use(order)
            if self._out:
                workload.save(self._out / MODEL_FILE, weights)

    def _weights_in_use(self) -> Weights:
        return safetensors.numpy.load(self._store.load(_MODEL_IN_USE) or b"")

    def _finished(self, order: Order, workload: Workload, weights: Weights) -> None:
        if order.result_replaces(self._standing.in_use):
            self._use(order, workload, weights)
        self.noted(self._node_id, f"Finished mission {order.key}.")

    def _failed(self, order: Order, reason: str) -> None:
        self._report(Report(key=order.key, action=order.action, trouble=reason))

    def _report(self, report: Report) -> None:
        store = self._store
        number = int(store.load(_REPORTS_SENT) or 0) + 1
        store.save(_REPORTS_SENT, str(number).encode())
        # The station drops a name that it has had, and a new store would count from 1 again.
        store.post([GROUND_ID], f"{REPORTS}{store.salt.hex()}/{number}", report.pack())
        if report.trouble:
            self.noted(self._node_id, report.trouble)
