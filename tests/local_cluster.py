"""A head and two workers of two logical GPUs, on loopback. Each input line kills a worker."""

import json
import sys

from ray.cluster_utils import Cluster

if __name__ == "__main__":
    head = {"num_cpus": 0, "include_dashboard": True, "dashboard_port": int(sys.argv[1])}
    cluster = Cluster(initialize_head=True, head_node_args=head | {"object_store_memory": 10**8})
    workers = [
        cluster.add_node(num_cpus=4, num_gpus=2, object_store_memory=10**8) for _ in range(2)
    ]
    print(json.dumps(cluster.address), flush=True)
    for _ in sys.stdin:
        cluster.remove_node(workers.pop(), allow_graceful=False)
    cluster.shutdown()
