"""Missions steered from the console: the station's desk, and each satellite's agent."""

from flycube_tools.steering.agent import MissionAgent
from flycube_tools.steering.desk import MissionDesk

__all__ = ["MissionAgent", "MissionDesk"]
