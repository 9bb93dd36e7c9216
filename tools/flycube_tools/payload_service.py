"""One node of a mission, in real time, behind a board on a serial port."""

import asyncio
from contextlib import closing
from pathlib import Path

from flycube_payload.compute import WorkerComputer
from flycube_payload.link.serial_port import open_link
from flycube_payload.node import Node
from flycube_payload.store import Store
from flycube_tools.journal import FORMAT_VERSION, Journal
from flycube_tools.mission import Mission
from flycube_tools.progress import say
from flycube_tools.run_folder import MODEL_FILE
from flycube_tools.workload import Workload

_METER_INTERVAL_S = 0.5


def serve(
    mission: Mission,
    port: str,
    keys: Path,
    store_path: Path,
    out: Path,
    exit_after_s: float | None,
    keep_rounds: bool,
) -> None:
    workload = Workload.prepare(mission)
    out.mkdir(parents=True, exist_ok=True)
    store_path.parent.mkdir(parents=True, exist_ok=True)
    journal = Journal(out, workload.save if keep_rounds else None)
    finished = False

    async def fly(store: Store) -> None:
        nonlocal finished
        async with open_link(port, keys, store) as link:
            journal.write(
                "started",
                format_version=FORMAT_VERSION,
                node_id=link.node_id,
                mission_id=workload.mission_id,
                data=workload.source,
            )
            say(f"Node {link.node_id} of mission {workload.mission_id}. Data: {workload.source}.")
            node = Node(link.node_id, workload.mission_id, store, WorkerComputer(), journal)
            flight = asyncio.create_task(workload.fly(node))
            logged_bytes, logged_s = 0, 0.0
            while not flight.done():
                await asyncio.wait([flight], timeout=_METER_INTERVAL_S)
                if link.bytes_sent > logged_bytes:
                    size, airtime_s = link.bytes_sent - logged_bytes, link.airtime_s - logged_s
                    journal.write("sent", size=size, duration_s=airtime_s)
                    logged_bytes, logged_s = link.bytes_sent, link.airtime_s
            workload.save(out / MODEL_FILE, flight.result())
            journal.write("finished")
            finished = True
            say(f"Finished: {out / MODEL_FILE}. Still serving the link.")
            # A peer whose last acknowledgement was lost will ask again.
            await (asyncio.Future() if exit_after_s is None else asyncio.sleep(exit_after_s))

    with closing(Store(store_path)) as store:
        try:
            asyncio.run(fly(store))
        except KeyboardInterrupt:
            if not finished:
                say("Stopped. The same command resumes the mission.")
                raise
