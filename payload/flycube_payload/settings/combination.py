"""Which algorithms, learners and codecs make sense together."""

from typing import TYPE_CHECKING

from flycube_payload.errors import InputError

if TYPE_CHECKING:
    from flycube_payload.plan import Plan


def check_combination(plan: "Plan") -> None:
    """Raise InputError, naming the settings, if they cannot work together."""
    algorithm, learner = plan.algorithm.name, plan.training.learner
    if algorithm == "merge" and learner != "closed-form":
        raise InputError(
            f'algorithm.name = "merge" adds up statistics, and training.learner = "{learner}" '
            'makes none. Use the learner "closed-form", or the algorithm "fedavg" or "quafl".'
        )
    if algorithm == "alone" and learner == "closed-form":
        raise InputError(
            'algorithm.name = "alone" exchanges nothing while it trains, and training.learner = '
            '"closed-form" starts by merging all satellites\' statistics. Use the learner "sgd".'
        )
