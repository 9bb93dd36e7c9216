"""The `hardware` fidelity: a `flycube payload` process for each serial port."""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from flycube_payload.errors import InputError
from flycube_payload.node import Weights
from flycube_payload.own_code import code_files
from flycube_tools.fidelities import Outcome, out_of_time
from flycube_tools.journal import Event, JournalReader, round_path
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.mission_file import mission_toml
from flycube_tools.run_folder import MISSION_FILE, MODEL_FILE
from flycube_tools.workload import Workload, load_weights

_POLL_INTERVAL_S = 0.2
_STOP_TIMEOUT_S = 10


class _NodeProcess:
    def __init__(self, node_id: int, mission: Mission, scratch: Path) -> None:
        self.id = node_id
        self.port = mission.hardware.ports[node_id]
        self.folder = scratch / str(node_id)
        self.journal = JournalReader(self.folder)
        self._log = scratch / f"{node_id}.log"
        command = [
            *(sys.executable, "-P", "-m", "flycube_tools", "payload", str(scratch / MISSION_FILE)),
            f"--port={self.port}",
            f"--keys={mission.hardware.keys}",
            f"--store={self.folder / 'store.sqlite'}",
            f"--out={self.folder}",
            "--keep-rounds",
        ]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            cause = last_line.removeprefix("Error: ") if status == 1 else f"exit status {status}."
            raise InputError(f"Node {self.id} on {self.port} stopped: {cause}")

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def fly_mission(mission: Mission, workload: Workload, logbook: Logbook) -> Outcome:
    _check_wiring(mission)
    with TemporaryDirectory(prefix="flycube-") as scratch, ExitStack() as running:
        Path(scratch, MISSION_FILE).write_text(mission_toml(mission), encoding="utf-8")
        for name, path in code_files(mission).items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(path.read_bytes())
        nodes = []
        for node_id in mission.node_ids:
            nodes.append(_NodeProcess(node_id, mission, Path(scratch)))
            running.callback(nodes[-1].stop)
        return _follow(nodes, mission, logbook)


def _check_wiring(mission: Mission) -> None:
    ports = mission.hardware.ports
    if set(ports) != set(mission.node_ids):
        raise InputError(
            f"hardware.ports needs a port for each of the nodes {list(mission.node_ids)}, and has "
            f'{sorted(ports)}. Write each as 1 = "/dev/ttyACM1" under [hardware.ports].'
        )
    if len(set(ports.values())) < len(ports):
        raise InputError("hardware.ports gives two nodes the same port. Each needs its own board.")
    if mission.hardware.keys is None:
        raise InputError("hardware.keys is missing: the folder that the boards were flashed with.")


def _follow(nodes: list[_NodeProcess], mission: Mission, logbook: Logbook) -> Outcome:
    """Copy the journals into the logbook. Mission time counts from the first node's start."""
    start_s: float | None = None
    models: dict[int, Weights] = {}
    while True:
        time.sleep(_POLL_INTERVAL_S)
        events = [(event, node) for node in nodes for event in node.journal.new_events()]
        for event, node in sorted(events, key=lambda pair: pair[0]["time_s"]):
            start_s = start_s or event["time_s"]
            _log(event, event["time_s"] - start_s, node, logbook)
            if event["event"] == "finished":
                models[node.id] = load_weights(node.folder / MODEL_FILE)
                if len(models) == len(nodes):
                    return Outcome(event["time_s"] - start_s, models)
        for node in nodes:
            node.check_alive()
        if start_s is not None:
            logbook.advance(time.time() - start_s)
            if logbook.now_s > mission.time_limit_s:
                raise out_of_time(mission, logbook, models)


def _log(event: Event, time_s: float, node: _NodeProcess, logbook: Logbook) -> None:
    match event["event"]:
        case "started" if event["node_id"] != node.id:
            raise InputError(
                f"hardware.ports.{node.id} is {node.port}, "
                f"but the board there is node {event['node_id']}."
            )
        case "computed":
            logbook.computed(node.id, event["activity"], time_s - event["duration_s"], time_s)
        case "sent":
            # Boards count airtime without dating it. A count that comes late must not be
            # laid over the one before, or that airtime would go uncharged.
            earlier = logbook.sending[node.id]
            start_s = max(time_s - event["duration_s"], earlier[-1][1] if earlier else 0)
            logbook.sent(node.id, start_s, start_s + event["duration_s"], event["size"])
        case "round":
            path = round_path(node.folder, event["number"])
            logbook.round_closed(
                event["number"], time_s, lambda: load_weights(path), event["contributors"]
            )
            path.unlink()
        case "note":
            logbook.noted(node.id, time_s, event["text"])
