"""AutoFLSat's exchange: a sum within each plane and between planes, spread back to all."""

from flycube_payload.algorithms.hierarchy.messages import Decision
from flycube_payload.algorithms.hierarchy.rounds import Rounds
from flycube_payload.algorithms.hierarchy.summand import Summand

__all__ = ["Decision", "Rounds", "Summand"]
