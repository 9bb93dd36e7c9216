"""Runs once after a hard reset, before USB starts."""

import usb_cdc

usb_cdc.enable(console=True, data=True)
