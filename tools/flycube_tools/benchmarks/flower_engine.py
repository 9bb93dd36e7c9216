"""Runs a Flower app in Flower's own simulation engine, with Ray kept to this computer.

It changes the environment and Ray, so it is a program: APP CLIENTS RUN_CONFIG_AS_JSON.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flycube_payload.flower  # noqa: F401  Switches Flower's reporting off.
from flycube_tools.sweeps.on_ray import NO_ACCELERATORS, private_ray


def simulate(folder: Path, clients: int, overrides: dict[str, Any], scratch: str) -> None:
    """As `flwr run` does, less its SuperLink process. Each core gets one worker."""
    from flwr.app import Context, RecordDict
    from flwr.common.config import get_fused_config_from_dir, get_project_config
    from flwr.common.constant import SUPERLINK_NODE_ID
    from flwr.simulation.run_simulation import _run_simulation
    from flwr.supercore.constant import NOOP_FEDERATION_ID
    from flwr.supercore.run import Run
    from flwr.supercore.task_identity import TaskIdentity
    from flwr.supercore.telemetry import EventType

    components = get_project_config(folder)["tool"]["flwr"]["app"]["components"]
    run = Run.create_empty(1)
    run.primary_task_id, run.federation_id, run.override_config = 1, NOOP_FEDERATION_ID, overrides
    TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, 1, SUPERLINK_NODE_ID
    run_config = get_fused_config_from_dir(folder, overrides)
    _run_simulation(
        clients,
        EventType.PYTHON_API_RUN_SIMULATION_LEAVE,
        backend_config={
            "init_args": {
                "address": "local",
                "include_dashboard": False,
                "num_cpus": os.cpu_count() or 1,
                "_temp_dir": scratch,
                **NO_ACCELERATORS,
            },
            "client_resources": {"num_cpus": 1, "num_gpus": 0},
        },
        client_app_attr=components["clientapp"],
        server_app_attr=components["serverapp"],
        server_app_context=Context(1, SUPERLINK_NODE_ID, {}, RecordDict(), run_config),
        app_dir=str(folder),
        run=run,
        is_app=True,
    )


if __name__ == "__main__":
    with private_ray(), TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as scratch:
        simulate(Path(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3]), scratch)
