"""Runs a two-node Ray cluster on loopback, prints its address, and stops when its input closes."""

import sys

from flycube_tools.sweeps.on_ray import NO_ACCELERATORS, private_ray

if __name__ == "__main__":
    with private_ray():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(num_cpus=1, include_dashboard=False, **NO_ACCELERATORS)
            print(cluster.address, flush=True)
            sys.stdin.read()
        finally:
            cluster.shutdown()
