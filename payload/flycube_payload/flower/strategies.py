"""What is replaced in Flower while a ServerApp runs. The strategies themselves are untouched.

A legacy server asks each client from a thread of a small pool, and gathers the results in a set.
Here it asks all at once and keeps their order, so that one seed gives one result.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from inspect import signature
from typing import Any, NoReturn
from unittest.mock import patch

from flwr.app import ArrayRecord, Message, MessageType, RecordDict
from flwr.common import Code, Parameters
from flwr.compat.common import recorddict_compat as compat
from flwr.server import SimpleClientManager, server
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy, strategy_utils

from flycube_payload.errors import InputError
from flycube_payload.flower.rounds import Rounds

_CONVERSIONS: dict[str, tuple[Callable[..., RecordDict], Callable[[RecordDict], Any]]] = {
    MessageType.TRAIN: (
        compat.fitins_to_recorddict,
        partial(compat.recorddict_to_fitres, keep_input=False),
    ),
    MessageType.EVALUATE: (compat.evaluateins_to_recorddict, compat.recorddict_to_evaluateres),
}


@contextmanager
def adapted(grid: Grid, rounds: Rounds) -> Iterator[None]:
    satellites = len(list(grid.get_node_ids()))

    def too_few(*_: object) -> NoReturn:
        raise InputError(
            f"The app's strategy waits for more clients than the mission's {satellites} satellites."
        )

    def wait_for(_: object, num_clients: int, timeout: int = 0) -> bool:
        return num_clients <= satellites or too_few()

    with ExitStack() as stack:
        for owner, name, replacement in (
            (server, "fit_clients", partial(_ask_all, grid, MessageType.TRAIN)),
            (server, "evaluate_clients", partial(_ask_all, grid, MessageType.EVALUATE)),
            (server.Server, "fit", _watched_fit(rounds)),
            (Strategy, "start", _watched_start(rounds)),
            (SimpleClientManager, "wait_for", wait_for),
            (strategy_utils, "sleep", too_few),
        ):
            stack.enter_context(patch.object(owner, name, replacement))
        yield


def _ask_all(
    grid: Grid,
    kind: str,
    client_instructions: list[tuple[Any, Any]],
    max_workers: int | None,
    timeout: float | None,
    group_id: int,
) -> tuple[list[Any], list[Any]]:
    to_content, to_result = _CONVERSIONS[kind]
    distinct = {id(instruction): instruction for _, instruction in client_instructions}
    contents = {key: to_content(one, keep_input=True) for key, one in distinct.items()}
    messages = [
        Message(contents[id(instruction)], proxy.node_id, kind, ttl=timeout, group_id=str(group_id))
        for proxy, instruction in client_instructions
    ]
    results: list[Any] = []
    failures: list[Any] = []
    for (proxy, _), reply in zip(client_instructions, grid.send_and_receive(messages), strict=True):
        if reply.has_error():
            failures.append(ValueError(f"Message contains an Error ({reply.error.reason})."))
        else:
            result = to_result(reply.content)
            (results if result.status.code == Code.OK else failures).append((proxy, result))
    return results, failures


def _watched_start(rounds: Rounds) -> Callable[..., Any]:
    """A strategy's last model is in no message, but is offered for evaluation."""
    start = Strategy.start

    def watched(*arguments: Any, **options: Any) -> Any:
        call = signature(start).bind(*arguments, **options)
        own = call.arguments.get("evaluate_fn")

        def evaluate(number: int, model: ArrayRecord) -> Any:
            metrics = own(number, model) if own else None
            rounds.evaluated(model, metrics or {})
            return metrics

        call.arguments["evaluate_fn"] = evaluate
        return start(*call.args, **call.kwargs)

    return watched


def _watched_fit(rounds: Rounds) -> Callable[..., Any]:
    fit = server.Server.fit

    def watched(self: server.Server, *arguments: Any, **options: Any) -> Any:
        own = self.strategy.evaluate

        def evaluate(number: int, parameters: Parameters) -> Any:
            result = own(number, parameters)
            model = compat.parameters_to_arrayrecord(parameters, keep_input=True)
            rounds.evaluated(model, result[1] if result else {})
            return result

        with patch.object(self.strategy, "evaluate", evaluate):
            return fit(self, *arguments, **options)

    return watched
