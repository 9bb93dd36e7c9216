"""Every command and telemetry value, declared once for the board and the ground."""

from flycube_bus.fields import Command, Field
from flycube_bus.rates import LADDER

MODES = ("boot", "nominal", "low_power", "safe")
BOOT, NOMINAL, LOW_POWER, SAFE = range(4)
#: Low power ends this far above where it began.
HYSTERESIS_MV = 600
NO_YES = ("no", "yes")
RATE_NAMES = tuple(["sf%d/%d" % rate for rate in LADDER])
FAULTS = (
    "none", "exception", "core_safe_mode", "reset_loop", "nvm_lost", "radio",
    "sensor", "low_battery", "host_silent", "command_loss", "timed_command", "extension",
)  # fmt: skip

FREQUENCY_KHZ = Field("frequency_khz", "I", 410000, 525000)
TX_POWER_DBM = Field("tx_power_dbm", "B", 5, 23)
RATE = Field("rate", choices=RATE_NAMES)
UTC_S = Field("utc_s", "I", 1600000000)

TELEMETRY = (
    Field("mode", choices=MODES),
    Field("resets"),
    Field("uptime_s", "I"),
    Field("utc_s", "I"),
    Field("battery_mv", "H"),
    Field("bus_mv", "H"),
    Field("bus_ma", "H"),
    Field("payload_mv", "H"),
    Field("payload_ma", "h"),
    Field("radio", choices=("unconfigured", "ok", "failed")),
    Field("host", choices=("silent", "alive")),
    Field("inhibit_min", "H"),
    Field("faults"),
    Field("timed_commands"),
    Field("frames_sent", "H"),
    Field("frames_heard", "H"),
    Field("frames_rejected", "H"),
)
FAULT_ENTRY = (
    Field("fault", choices=FAULTS),
    Field("resets"),
    Field("uptime_s", "I"),
    Field("repeats", "H"),
    Field("detail", "32s"),
)
MAX_FAULTS = 12

COMMANDS = (
    Command(1, "ping", "Answer, and do nothing else."),
    Command(2, "telemetry", "Read every value.", reply=TELEMETRY),
    Command(
        3, "fault", "Read the fault log; 0 is the newest entry.",
        args=(Field("index", high=MAX_FAULTS - 1),), reply=FAULT_ENTRY,
    ),
    Command(4, "clear_faults", "Empty the fault log."),
    Command(5, "set_time", "Set the UTC clock.", args=(UTC_S,)),
    Command(6, "clear_timed", "Drop every timed command."),
    Command(
        7, "set_mode", "Enter or leave safe mode.",
        args=(Field("mode", choices=("nominal", "safe")),),
    ),
    Command(8, "reset", "Restart the board.", hazardous=True),
    # Always timed: a satellite that loses its uplink must speak again unaided.
    Command(
        9, "tx_inhibit", "Keep the transmitter off, across resets.",
        args=(Field("duration_min", "H", 1, 43200),), hazardous=True,
    ),
    Command(10, "tx_resume", "End a transmit inhibit."),
    Command(
        11, "radio_try", "Use other radio settings for a trial.",
        args=(FREQUENCY_KHZ, TX_POWER_DBM, RATE, Field("trial_s", "H", 5, 600)), hazardous=True,
    ),
    Command(
        12, "radio_confirm", "Keep the settings on trial for longer.",
        args=(Field("duration_min", "H", 1, 10080),),
    ),
    Command(
        13, "deployed", "Say whether resets may skip the silence timer.",
        args=(Field("in_orbit", choices=NO_YES),), hazardous=True,
    ),
    Command(
        14, "doppler", "For 30 s, listen this much higher and send this much lower.",
        args=(Field("shift_hz", "h"),),
    ),
)  # fmt: skip
FIRST_EXTENSION_OPCODE = 128
