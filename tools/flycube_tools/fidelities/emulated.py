"""The `emulated` fidelity: each node behind its own emulated board."""

from flycube_hil.constellation import Constellation
from flycube_tools.fidelities import Outcome
from flycube_tools.fidelities.virtual_time import fly_in_virtual_time
from flycube_tools.logbook import Logbook
from flycube_tools.mission import Mission
from flycube_tools.workload import Workload


def fly_mission(mission: Mission, workload: Workload, logbook: Logbook) -> Outcome:
    stations = [node_id for node_id in mission.node_ids if node_id not in mission.satellite_ids]
    with Constellation(mission.satellite_ids, stations, mission.link, mission.seed) as network:
        return fly_in_virtual_time(mission, workload, logbook, network)
