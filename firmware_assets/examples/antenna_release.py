"""An extension: an antenna release that must be armed first, and a sensor that shows its state.

Install it with `flycube flash --extension`. The ground imports this file for COMMANDS and
SENSORS, so modules that only a board has are imported inside functions.
"""

from flycube_bus.dictionary import BOOT
from flycube_bus.fields import Command, Field, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flycube_bus.bus import Bus

ARM = Command(128, "antenna_arm", "Allow one antenna release in the next minute.", hazardous=True)
RELEASE = Command(
    129,
    "antenna_release",
    "Heat the burn wire.",
    args=(Field("burn_s", "B", 1, 10),),
    hazardous=True,
)
STATE = Field("antenna", choices=("idle", "armed", "burning"))
COMMANDS = (ARM, RELEASE)
SENSORS = (STATE,)


class Antenna:
    def __init__(self, bus: "Bus") -> None:
        import board
        import digitalio

        self._bus = bus
        self._armed_until_ms = 0
        self._burn_until_ms = 0
        self._lines = [digitalio.DigitalInOut(pin) for pin in (board.RELAY_A, board.BURN1)]
        for line in self._lines:
            line.switch_to_output(value=False)

    def state(self) -> str:
        if self._bus.clock.ms < self._burn_until_ms:
            return "burning"
        return "armed" if self._bus.clock.ms < self._armed_until_ms else "idle"

    def arm(self) -> None:
        if self._bus.modes.mode(self._bus.clock.ms) == BOOT:
            raise Refusal("the silence timer is still running")
        self._armed_until_ms = self._bus.clock.ms + 60000

    def release(self, burn_s: int) -> None:
        if self.state() != "armed":
            raise Refusal("send antenna_arm first")
        self._armed_until_ms = 0
        self._burn_until_ms = self._bus.clock.ms + burn_s * 1000

    def drive(self) -> None:
        for line in self._lines:
            line.value = self.state() == "burning"


def install(bus: "Bus") -> None:
    antenna = Antenna(bus)
    bus.add_command(ARM, antenna.arm)
    bus.add_command(RELEASE, antenna.release)
    bus.add_sensor(STATE, antenna.state)
    bus.add_task(250, antenna.drive)
