"""Workers that are Ray actors, on this computer or on a cluster."""

import os
import socket
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any
from unittest.mock import patch

from flycube_payload.errors import InputError
from flycube_tools.sweeps.cells import Cell
from flycube_tools.sweeps.flying import fly_cell
from flycube_tools.sweeps.outcomes import Outcome
from flycube_tools.sweeps.workers import Crew

#: A count that is given is not detected. Finding a TPU would query a metadata service.
NO_ACCELERATORS: dict[str, Any] = {"num_gpus": 0, "resources": {"TPU": 0}}
_CONNECT_TIMEOUT_S = 10


@contextmanager
def private_ray(loopback: bool = True) -> Iterator[Any]:
    """The `ray` module, set to contact nobody. It reads these variables when first imported."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"] = "0"  # Or Ray warns of a change to come.
    # On Linux too, 0 makes Ray take 127.0.0.1, and not look for its route to a public DNS server.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0" if loopback else "1"
    try:
        import ray
        from ray._private.node import Node
    except ModuleNotFoundError as error:
        raise InputError("Ray is missing. In FLyCube's clone: pip install -e '.[ray]'") from error

    def start_no_api_server(node: Any, **_: Any) -> None:
        node._webui_url = ""

    # Even with no dashboard and reporting off, that server queries three clouds' metadata
    # addresses as it starts (UsageStatsHead.run). Ray has no setting for it.
    with patch.object(Node, "start_api_server", start_no_api_server):
        yield ray


@contextmanager
def ray_crew(address: str, jobs: int | None, local_cores: int) -> Iterator[Crew]:
    """`address` is HOST:PORT, or "local" for a Ray that lasts as long as the block."""
    if address == "local":
        own_ip, options = "127.0.0.1", {"num_cpus": jobs or local_cores, **NO_ACCELERATORS}
    else:
        own_ip, options = _own_ip_towards(address), {}
    with private_ray(ip_address(own_ip).is_loopback) as ray:
        try:
            ray.init(
                address,
                include_dashboard=False,
                log_to_driver=False,
                logging_level="error",
                _node_ip_address=own_ip,
                **options,
            )
        except (OSError, RuntimeError) as error:
            raise InputError(f"Cannot use Ray at {address}: {error}") from error
        try:
            cores = int(ray.cluster_resources().get("CPU", 0))
            if not cores:
                raise InputError(f"The Ray cluster at {address} has no CPUs.")
            actors = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(SweepActor)
            yield Crew(min(jobs or cores, cores), lambda: _RayWorker(ray, actors.remote()))
        finally:
            ray.shutdown()


def _own_ip_towards(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"--ray takes the head's HOST:PORT, such as head:6379, not {address}.")
    try:
        # Ray itself would keep trying for minutes.
        with socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_S) as link:
            return str(link.getsockname()[0])
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from error


class SweepActor:
    def fly(self, cell: Cell) -> Outcome:
        return fly_cell(cell)


class _RayWorker:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray = ray
        self._actor = actor

    def fly(self, cell: Cell) -> Future[Outcome]:
        future: Future[Outcome] = self._actor.fly.remote(cell).future()
        return future

    def stop(self) -> None:
        self._ray.kill(self._actor)
