"""Flies unmodified Flower apps. This package's modules load Flower, whose version is pinned."""

import os

from flycube_payload.plan import Plan

# Flower reads these as it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

#: In a model's weights, the accuracy that the app gave for it.
ACCURACY = "flycube.app_accuracy"


def assumptions(plan: Plan) -> list[str]:
    if plan.algorithm.name != "flower":
        return [
            "A ClientApp trained on its own data. Each call is charged as training.local_steps "
            "batches, and weighted by the satellite's share of the mission's tiles."
        ]
    return [
        f"Any accuracy is the app's own metric {plan.flower.accuracy_metric!r}, from its server's "
        "evaluation or else its clients'. FLyCube has not checked it on held-out data.",
        "A ClientApp is charged the operations counted in its first call of each type, scaled by "
        "the examples that it reports. The server's own evaluation is not charged.",
    ]
