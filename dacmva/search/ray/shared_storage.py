"""Checking, before the first trial, that every machine sees the same storage."""

import uuid

import numpy as np
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dacmva.errors import InputError
from dacmva.search.storage import Storage


def check_from_every_node(storage: Storage) -> None:
    """Each node that can run trials must read the driver's file, and the driver its answer."""
    name = f"checks/{uuid.uuid4().hex}"
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    answers = [f"{name}-{number}" for number in range(len(nodes))]
    place = "this machine"
    try:
        storage.write(name, {"probe": np.zeros(1)})
        replies = [
            ray.remote(_answer)
            .options(
                num_cpus=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            )
            .remote(storage, name, answer)
            for node, answer in zip(nodes, answers, strict=True)
        ]
        for node, reply, answer in zip(nodes, replies, answers, strict=True):
            place = f"the node {node['NodeManagerHostname']}"
            ray.get(reply)
            storage.read(answer)
            storage.delete(answer)
        storage.delete(name)
    except (OSError, ray.exceptions.RayError) as error:
        cause = str(getattr(error, "cause", error)).strip().splitlines()[-1]
        raise InputError(
            f"The check of {storage.root} failed on {place}: {cause} Every node needs dacmva "
            "installed, and --out or --storage must be a shared folder or an s3:// address."
        ) from None


def _answer(storage: Storage, name: str, answer: str) -> None:
    storage.write(answer, storage.read(name))
