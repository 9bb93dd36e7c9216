"""What a conftest.py may define to change the bench."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flycube_hil.constellation import Constellation


def pytest_flycube_emulated(constellation: "Constellation") -> None:
    """Called before the emulated boards boot, to fit parts or plant faults."""
