"""Every frame, value, event and pass that a ground station has seen."""

from flycube_ground.archive.archive import Archive, Frame, Sample

__all__ = ["Archive", "Frame", "Sample"]
