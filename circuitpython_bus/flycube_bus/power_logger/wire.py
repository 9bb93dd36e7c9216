"""The logger's one message, which travels in the envelope of serial_frames."""

VERSION = 1
READING = 16
#: Version, flags, channels, this channel, its sequence number, the ms at which the conversion
#: ended, and the current and voltage registers. The channel's name follows.
READING_HEAD = ">BBBBHIhH"
FAILED, EMULATED = 1, 2
SEQUENCE_MASK = 0xFFFF
TIME_MASK = 0xFFFFFFFF
MA_PER_STEP = 1.25
V_PER_STEP = 0.00125
