"""The power log's format: a signature line, then CSV with one triple of columns a channel."""

SIGNATURE = "# flycube-power-log"
VERSION = 1
#: The END of the interval that the row averages.
TIME_COLUMN = "time_s"
#: Goes up by one a row; a jump is a gap.
SEQUENCE_COLUMN = "sequence"
CHANNEL_UNITS = ("v", "ma", "mw")
#: The cells of a sensor that failed.
MISSING = "nan"
