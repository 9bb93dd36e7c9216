"""Runs a user's own algorithm."""

import inspect

import numpy as np

from flycube_payload.aggregate import Vector
from flycube_payload.errors import InputError
from flycube_payload.learners import Learner
from flycube_payload.node import Node
from flycube_payload.own_code import find_function, trust
from flycube_payload.plan import Plan


async def run(node: Node, plan: Plan, learner: Learner) -> Vector:
    name, options = plan.algorithm.name, plan.algorithm.options
    trust(name)  # To fly a mission is to run its code.
    function = find_function("algorithm.name", name)
    try:
        inspect.signature(function).bind(node, plan, learner, **options)
    except TypeError as error:
        raise InputError(
            f"algorithm.name: {name} cannot take (node, plan, learner, **options): {error}."
        ) from error
    flight = function(node, plan, learner, **options)
    if not inspect.isawaitable(flight):
        raise InputError(f"algorithm.name: {name} must be an `async def`.")
    vector = await flight
    is_model = isinstance(vector, np.ndarray) and vector.dtype == np.float32
    if not is_model or vector.shape != (learner.size,):
        raise InputError(
            f"algorithm.name: {name} must return the final model, as {learner.size:,} float32 "
            f"values in one array. On node {node.id} it did not."
        )
    return np.ascontiguousarray(vector)
