"""The station's transfers as the operator sees them, with the passes that they still need."""

import math
from collections import Counter

from flycube_ground import views
from flycube_payload.contacts import Schedule
from flycube_payload.link.progress import Progress
from flycube_payload.plan import GROUND_ID


def _passes_needed(schedule: Schedule | None, node_id: int, size_bytes: int) -> int | None:
    """An open pass counts. None on a bench, or if the plan ends first."""
    if schedule is None:
        return None
    plan, time_s = schedule.contacts, schedule.now_s()
    arrival_s = plan.arrival_s(GROUND_ID, node_id, time_s, size_bytes)
    if arrival_s == math.inf:
        return None
    count, last_end_s = 0, -math.inf
    for contact in plan.between(GROUND_ID, node_id, time_s):
        count += contact.start_s > last_end_s  # A pass is a run of contacts.
        last_end_s = contact.end_s
        if arrival_s <= contact.end_s + contact.latency_s:
            break
    return count


def transfer_views(
    transfers: list[Progress], schedule: Schedule | None
) -> list[views.TransferView]:
    # A satellite's transfers take turns, so each may last as long as all together.
    left_bytes: Counter[int] = Counter()
    for transfer in transfers:
        left_bytes[transfer.peer] += transfer.total_bytes - transfer.done_bytes
    return [
        views.TransferView(
            node_id=transfer.peer,
            direction="up" if transfer.is_outgoing else "down",
            name=transfer.name,
            bytes_done=transfer.done_bytes,
            bytes_total=transfer.total_bytes,
            passes_left=_passes_needed(schedule, transfer.peer, left_bytes[transfer.peer]),
        )
        for transfer in transfers
    ]
