"""The loss of whole objects, which papers assume where a radio would lose frames."""

from random import Random

#: How long a sender waits for the acknowledgement of a lost object. An assumption.
LOSS_TIMEOUT_S = 5.0


class MessageLoss:
    """One sender's luck, in a stream of its own so that it shifts no other draw."""

    def __init__(self, chance: float, seed: int, node_id: int) -> None:
        self._chance = chance
        self._random = Random(f"message loss {seed} {node_id}") if chance else None

    def strikes(self) -> bool:
        return self._random is not None and self._random.random() < self._chance
