"""Flower's FedAvg, with every client in every round."""

import torch
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from femnist_app.task import make_network

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    torch.manual_seed(config["seed"])
    result = FedAvg(fraction_evaluate=config["fraction-evaluate"]).start(
        grid, ArrayRecord(make_network().state_dict()), num_rounds=config["num-server-rounds"]
    )
    if config["model-path"]:
        torch.save(result.arrays.to_torch_state_dict(), config["model-path"])
