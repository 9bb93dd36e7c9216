"""Runs once after a hard reset, before USB starts."""

import microcontroller
import usb_cdc

import flycube_slots as slots

usb_cdc.enable(console=True, data=True)

# Only for this boot: code.py clears the request, so any reset gives the drive back to the host.
if bytes(microcontroller.nvm[slots.REQUEST_AT : slots.REQUEST_END])[:4] in (slots.OPEN, slots.TRY):
    import storage

    storage.remount("/", readonly=False)
