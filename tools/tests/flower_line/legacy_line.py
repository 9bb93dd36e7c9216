"""A legacy Flower app. Client k adds (k + 1) / 10 to every weight, and has k + 1 examples."""

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import FitIns, ndarrays_to_parameters
from flwr.compat.common.recorddict_compat import fitins_to_recorddict
from flwr.server import ServerAppComponents, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.serverapp import ServerApp


class Client(NumPyClient):
    def __init__(self, context):
        self.context, self.partition = context, context.node_config["partition-id"]

    def fit(self, parameters, config):
        print("An app may print.")
        if self.partition == self.context.run_config["raises"]:
            raise RuntimeError("out of film")
        self.context.state.setdefault("fits", ConfigRecord({"count": 0}))["count"] += 1
        step = np.float32((self.partition + 1) / 10)
        moved = [one + step if one.dtype == np.float32 else one for one in parameters]
        return moved, self.partition + 1, {}

    def evaluate(self, parameters, config):
        fits = self.context.state["fits"]["count"] if "fits" in self.context.state else 0
        return 0.0, 1, {"accuracy": fits / 10}


def first_model(config):
    return [np.linspace(-1, 1, config["size"], dtype=np.float32), np.array([2**40 + 1])]


def components(context):
    config = context.run_config
    strategy = FedAvg(
        fraction_fit=config["fraction"],
        min_fit_clients=1,
        min_evaluate_clients=1,
        min_available_clients=config["min-clients"],
        initial_parameters=ndarrays_to_parameters(first_model(config)),
        inplace=False,
    )
    rounds = ServerConfig(config["num-server-rounds"], config["timeout"] or None)
    return ServerAppComponents(strategy=strategy, config=rounds)


client = ClientApp(lambda context: Client(context).to_client())
with_strategy = ServerApp(server_fn=components)
server = ServerApp()


@server.main()
def main(grid, context):
    if not context.run_config["polls"]:
        return with_strategy(grid, context)
    order = FitIns(ndarrays_to_parameters(first_model(context.run_config)), {})
    content = fitins_to_recorddict(order, keep_input=True)
    ids = grid.push_messages([Message(content, max(grid.get_node_ids()), "train")])
    while not (replies := list(grid.pull_messages(ids))):
        pass
    context.state["model"] = ArrayRecord(dict(replies[0].content["fitres.parameters"]))
    return None
