"""Keeps a paused mission's objects off the air.

They come back with the same digests, so a transfer goes on from the chunks already across.
"""

import msgpack

from flycube_payload.store import Store


def park(store: Store, key: str) -> None:
    index = f"{key}/parked"
    with store.transaction():
        parked = _parked(store, index)
        for outgoing in store.outgoing():
            if outgoing.name.startswith(f"{key}/"):
                store.save(f"{index}/{len(parked)}", store.outgoing_data(outgoing.id))
                store.settle(outgoing.name, outgoing.recipients)
                parked.append((outgoing.name, outgoing.recipients))
        store.save(index, msgpack.packb(parked))


def unpark(store: Store, key: str) -> None:
    index = f"{key}/parked"
    with store.transaction():
        for number, (name, recipients) in enumerate(_parked(store, index)):
            store.post(recipients, name, store.load(f"{index}/{number}") or b"")
            store.forget(f"{index}/{number}")
        store.forget(index)


def _parked(store: Store, index: str) -> list[tuple[str, tuple[int, ...]]]:
    data = store.load(index)
    return list(msgpack.unpackb(data, use_list=False)) if data else []
