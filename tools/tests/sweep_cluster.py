"""Runs a two-node Ray cluster on loopback, prints its address, and stops when its input closes."""

import os
import sys
import traceback
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from flycube_tools.sweeps.on_ray import NO_ACCELERATORS, private_ray

# A loaded machine must not be taken for a dead one.
PATIENCE = {
    "RAY_health_check_failure_threshold": "100",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_memory_monitor_refresh_ms": "0",
}
# Ray gives a node 30 s to start, and has no setting for that.
ATTEMPTS = 3


def start(stack, scratch):
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    stack.callback(cluster.shutdown)
    for _ in range(2):
        cluster.add_node(
            num_cpus=1,
            include_dashboard=False,
            dashboard_agent_listen_port=0,  # The only port that is fixed by default.
            plasma_directory=scratch,  # /dev/shm may be small.
            **NO_ACCELERATORS,
        )
    return cluster.address


if __name__ == "__main__":
    # Not in TMPDIR, since a socket's path may have only 107 bytes. No other Ray looks here.
    with TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        os.environ.update(PATIENCE, RAY_TMPDIR=scratch)
        with private_ray():
            for _ in range(ATTEMPTS):
                with ExitStack() as stack:
                    try:
                        address = start(stack, scratch)
                    except Exception:  # Which is what Ray raises.
                        traceback.print_exc()
                        continue
                    print(address, flush=True)
                    sys.stdin.read()
                    break
