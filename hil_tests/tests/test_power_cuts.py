"""Cuts each write of a mission, link included, short on a real SQLite file."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

from flycube_hil.campaign.missions import MISSIONS, TracingLearner
from flycube_hil.constellation import Constellation
from flycube_payload.algorithms import fly_learner
from flycube_payload.compute import ChargedComputer
from flycube_payload.node import Node
from flycube_payload.store import Store


def log_of(path):
    return Path(f"{path}-wal")


def contents(database):
    return list(database.iterdump())


class FilmedStore(Store):
    """Keeps the files as each commit left them, and what they held before and after."""

    def __init__(self, path):
        self.path, self.takes, self._last = path, [], None
        super().__init__(path)

    def _commit(self):
        log = log_of(self.path)
        start = log.stat().st_size if log.exists() else 0
        main = self.path.read_bytes()
        super()._commit()
        before, self._last = self._last, contents(self._db)
        if log.stat().st_size > start:
            self.takes.append((main, log.read_bytes(), start, before, self._last))


def recovered(path, main, log):
    path.write_bytes(main)
    log_of(path).write_bytes(log)
    Store(path).close()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return contents(database)


def test_a_torn_write_leaves_the_step_before_it(tmp_path):
    plan, stints = MISSIONS[0].plan, {}

    async def fly(node_id, store):
        node = Node(node_id, "tiny", store, ChargedComputer())
        await fly_learner(node, plan, TracingLearner(node_id, stints))

    bench = Constellation(plan.satellite_ids, [0])
    for node_id, host in bench.hosts.items():
        host.store.close()
        host.store = FilmedStore(tmp_path / str(node_id))
    with bench:
        bench.stores[1].post([2], "several bursts", Random(0).randbytes(20_000))
        flights = [bench.loop.spawn(fly(*item)) for item in bench.stores.items()]
        bench.loop.run_for(60)
        assert all(flight.done() for flight in flights)
        assert not bench.stores[1].outgoing()

    takes = [take for store in bench.stores.values() for take in store.takes]
    assert any('INTO "chunks"' in line for *_, after in takes for line in after)
    random = Random(0)
    for main, log, start, before, after in takes:
        recover = partial(recovered, tmp_path / "cut", main)
        assert recover(log) == after
        cut = random.randrange(start, len(log) - 16)
        garbled = log[:cut] + random.randbytes(len(log) - cut)
        # A card may also write a step's sectors out of order.
        holed = log[:cut] + random.randbytes(16) + log[cut + 16 :]
        for torn in (log[:cut], log[:-1], garbled, holed):
            found = recover(torn)
            # A store cut as it was made starts anew, with another salt.
            assert found == before if before else len(found) == len(after)
