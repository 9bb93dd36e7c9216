"""The extension on a campaign's boards: a command whose every run shows on the console."""

from flycube_bus.fields import Command, Field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flycube_bus.bus import Bus

MARK = Command(128, "mark", "Print a serial number.", args=(Field("serial", "H"),))
COMMANDS = (MARK,)


def console_line(serial: int) -> str:
    return f"mark {serial}"


def install(bus: "Bus") -> None:
    bus.add_command(MARK, lambda serial: print(console_line(serial)))
