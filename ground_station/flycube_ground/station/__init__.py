"""The station at work: its command queue, unattended passes, modem and rotator."""

from flycube_ground.station.station import Station

__all__ = ["Station"]
