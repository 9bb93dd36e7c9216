"""The files that make a Pico a power logger."""

import json
from importlib import resources
from typing import Any

from flycube_bus.power_logger import settings as logger_settings
from flycube_ground.firmware_image import Image, installed_file, sources
from flycube_payload.errors import InputError

_SHARED_WITH_THE_BUS = ("__init__.py", "clock.py", "host_port.py", "serial_frames.py")
#: A Pico has adafruit_bus_device built in, but unlike a PyCubed, nothing frozen.
_REGISTER_FILES = ("__init__.py", "i2c_bit.py", "i2c_bits.py", "i2c_struct.py")


def logger_files(settings: dict[str, Any]) -> Image:
    """A flashed drive. code.py is last, since the board reloads after every write."""
    try:
        resolved = logger_settings.resolve(settings)
    except ValueError as error:
        raise InputError(f"Bad logger setting: {error}.") from None
    bus = resources.files("flycube_bus")
    library = {
        "adafruit_ina260.py": installed_file("adafruit-circuitpython-ina260", "adafruit_ina260.py")
    }
    for name in (f"adafruit_register/{name}" for name in _REGISTER_FILES):
        library[name] = installed_file("adafruit-circuitpython-register", name)
    library |= {f"flycube_bus/{name}": (bus / name).read_bytes() for name in _SHARED_WITH_THE_BUS}
    library |= {
        f"flycube_bus/power_logger/{n}": s for n, s in sources(bus / "power_logger").items()
    }
    return (
        {logger_settings.SETTINGS_FILE: json.dumps(resolved, indent=2).encode()}
        | {f"lib/{name}": source for name, source in library.items()}
        | sources(resources.files("firmware_assets") / "pico")
    )
