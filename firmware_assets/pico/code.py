"""Starts the power logger."""

import supervisor

from flycube_bus.power_logger.logger import Logger

# Otherwise any write to the drive, such as a desktop's indexing, would end a recording.
supervisor.runtime.autoreload = False
Logger().run()
