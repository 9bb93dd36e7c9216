"""A client trains for one epoch on its writer, or scores the model on that writer."""

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from torch import Tensor, nn

from femnist_app.task import load_partition, make_network

app = ClientApp()


def _prepare(
    message: Message, context: Context, held_out: bool
) -> tuple[nn.Module, Tensor, Tensor]:
    network = make_network()
    network.load_state_dict(message.content["arrays"].to_torch_state_dict())
    path, partition = context.run_config["data-path"], context.node_config["partition-id"]
    return network, *load_partition(path, partition, held_out)


@app.train()
def train(message: Message, context: Context) -> Message:
    network, images, labels = _prepare(message, context, held_out=False)
    optimizer = torch.optim.SGD(network.parameters(), lr=context.run_config["learning-rate"])
    shuffler = torch.Generator().manual_seed(message.content["config"]["server-round"])
    order = torch.randperm(len(labels), generator=shuffler)
    for batch in order.split(context.run_config["batch-size"]):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimizer.step()
    metrics = MetricRecord({"num-examples": len(labels)})
    content = RecordDict({"arrays": ArrayRecord(network.state_dict()), "metrics": metrics})
    content["client"] = ConfigRecord({"partition-id": context.node_config["partition-id"]})
    return Message(content, reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    network, images, labels = _prepare(message, context, held_out=True)
    with torch.no_grad():
        accuracy = (network(images).argmax(1) == labels).float().mean().item()
    metrics = MetricRecord({"accuracy": accuracy, "num-examples": len(labels)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
