"""The one switch for all transmission: the host's frames, and the modem's own."""

import asyncio
from contextlib import suppress

from flycube_ground.station.catalogue import BUILT_IN
from flycube_ground.station.ledger import Ledger
from flycube_payload.link.endpoint import Endpoint

#: A board's inhibit is always timed, so the longest is asked for and renewed.
_INHIBIT_MIN = BUILT_IN["tx_inhibit"].args[0].high
_RENEW_S = 86_400.0
_USB_ANSWER_S = 3.0
_RETRY_S = 1.0


class TransmitSwitch:
    """Its position is on, off, or resuming: on, with the modem still to be told."""

    def __init__(self, endpoint: Endpoint, ledger: Ledger) -> None:
        self._endpoint = endpoint
        self._ledger = ledger
        self._position: str = ledger.note("transmit", "on")
        endpoint.port.mute(not self.enabled)

    @property
    def enabled(self) -> bool:
        return self._position != "off"

    def set(self, enabled: bool) -> None:
        # Silence comes before the disk, which may be slow or full.
        self._position = "resuming" if enabled else "off"
        self._endpoint.port.mute(not enabled)
        self._ledger.set_note("transmit", self._position)

    async def run(self) -> None:
        port = self._endpoint.port
        while True:
            await port.ready()
            if self._position == "resuming":
                if await self._tell_modem("tx_resume") and self._position == "resuming":
                    self._position = "on"
                    self._ledger.set_note("transmit", "on")
            elif self._position == "on":
                await port.changed()
            elif await self._tell_modem("tx_inhibit", _INHIBIT_MIN):
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RENEW_S):
                        await self._while_inhibit_holds()

    async def _while_inhibit_holds(self) -> None:
        """A modem that comes back may have lost its memory, or be a spare."""
        port = self._endpoint.port
        while self._position == "off" and port.connected:
            await port.changed()
            if port.state and port.state.may_relay:
                return

    async def _tell_modem(self, name: str, *args: int) -> bool:
        endpoint = self._endpoint
        result = await endpoint.commander.command(
            endpoint.node_id, BUILT_IN[name], args, timeout_s=_USB_ANSWER_S
        )
        if result.outcome != "done":
            await asyncio.sleep(_RETRY_S)
        return result.outcome == "done"
