"""What the emulator's tests say most often."""

import asyncio
from contextlib import suppress
from random import Random

from flycube_bus.dictionary import COMMANDS

BY_NAME = {command.name: command for command in COMMANDS}


def command(bench, via, to, name, *args, **options):
    """Have host `via` command board `to`, and wait for the result."""
    declared = BY_NAME[name] if isinstance(name, str) else name
    return bench.loop.run(
        bench.hosts[via].endpoint.commander.command(to, declared, args, **options)
    )


def telemetry(bench, node_id):
    """Read over the node's own USB port."""
    result = command(bench, node_id, node_id, "telemetry")
    assert result.outcome == "done", result
    return result.values


def faults(bench, node_id):
    count = telemetry(bench, node_id)["faults"]
    entries = [command(bench, node_id, node_id, "fault", index).values for index in range(count)]
    return [(entry["fault"], entry["detail"]) for entry in entries]


def post(bench, sender, recipients, size, name="object"):
    data = Random(size).randbytes(size)
    bench.stores[sender].post(recipients, name, data)
    return data


def delivery_s(bench, sender, name="object", timeout_s=3600):
    """Run until the sender has every acknowledgement. None if that takes too long."""
    store, began_s = bench.stores[sender], bench.loop.now_s

    async def wait():
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while store.undelivered(name):
                    await store.changed()
                return bench.loop.now_s - began_s

    return bench.loop.run(wait())
