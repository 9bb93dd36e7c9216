"""How the last few tries at a link went, and FedRings' rule for trusting it."""

from collections.abc import Sequence

_TRIES = 5
_STABLE_RATIO = 0.8

#: Whether each try worked, oldest first. Tries before the first count as having worked.
History = Sequence[bool]


def extended(history: History, worked: bool) -> History:
    return [*history, worked][-_TRIES:]


def success_ratio(history: History) -> float:
    return (_TRIES - history.count(False)) / _TRIES


def is_stable(history: History) -> bool:
    return success_ratio(history) >= _STABLE_RATIO
