"""The modelled link against the emulated one, on the same traffic."""

import asyncio

import pytest

from flycube_hil.constellation import Constellation
from flycube_hil.link_settings import LinkSettings
from flycube_hil.modelled import ModelledNetwork

NODES = range(1, 6)


async def swap(stores, name, size, routes):
    for sender, recipients in routes:
        stores[sender].post(recipients, name, bytes(size))
    for sender, recipients in routes:
        for recipient in recipients:
            while (sender, name) not in stores[recipient].incoming(name):
                await stores[recipient].changed()


async def rounds(stores, size, count):
    """Four uploads at once, then a broadcast."""
    for number in range(count):
        await swap(stores, f"up/{number}", size, [(node, [1]) for node in NODES[1:]])
        await swap(stores, f"down/{number}", size, [(1, NODES[1:])])


async def chain(stores, size, count):
    for number in range(count):
        await swap(stores, f"hop/{number}", size, [(NODES[number % 5], [NODES[(number + 1) % 5]])])


def cost(kind, traffic, size, count, link):
    with kind(NODES, link=LinkSettings(**link)) as network:
        network.loop.run(asyncio.wait_for(traffic(network.stores, size, count), 20_000))
        return network.loop.now_s - network.ready_s, network.bytes_on_air


@pytest.mark.parametrize(
    ("traffic", "size", "count", "link", "tolerance"),
    [
        (rounds, 900, 40, {}, 0.05),
        (rounds, 20_000, 2, {}, 0.05),
        (rounds, 20_000, 3, {"loss": 0.3}, 0.1),
        (chain, 5000, 10, {}, 0.05),
        (chain, 200_000, 1, {"loss": 0.1}, 0.05),
        (chain, 50_000, 1, {"rate_cap_bytes_per_s": 500}, 0.05),
        (chain, 20_000, 5, {"rate": "sf10/125", "signal_dbm": [(0, -122.6)]}, 0.1),
        (chain, 150_000, 1, {"windows": [{"start_s": 20, "end_s": 50, "every_s": 300}]}, 0.1),
    ],
)
def test_time_and_bytes_agree_with_the_emulator(traffic, size, count, link, tolerance):
    emulated, modelled = (
        cost(kind, traffic, size, count, link) for kind in (Constellation, ModelledNetwork)
    )
    assert modelled == pytest.approx(emulated, rel=tolerance)
