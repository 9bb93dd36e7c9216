"""Flower's FedAvg, with every client in every round."""

from collections.abc import Iterable

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from femnist_app.task import make_network

app = ServerApp()


class OrderedFedAvg(FedAvg):
    """FedAvg sums replies as they arrive. A fixed order makes it round alike in every run."""

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        return super().aggregate_train(server_round, sorted(replies, key=_partition))


def _partition(reply: Message) -> int:
    return reply.content["client"]["partition-id"] if reply.has_content() else -1


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    torch.manual_seed(config["seed"])
    result = OrderedFedAvg(fraction_evaluate=config["fraction-evaluate"]).start(
        grid, ArrayRecord(make_network().state_dict()), num_rounds=config["num-server-rounds"]
    )
    if config["model-path"]:
        torch.save(result.arrays.to_torch_state_dict(), config["model-path"])
