"""The supply of a whole emulated satellite, which follows its radio and its payload computer."""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise, takewhile

from flycube_hil.air import Air
from flycube_hil.chips.power_monitors import Step
from flycube_payload.compute import ChargedComputer, Result, Work
from flycube_payload.power.profile import MODES

# A bench supply and its leads, so that the voltage sags under load. Assumptions.
_SOURCE_V = 5.1
_LEADS_OHM = 0.15


class SatelliteSupply:
    """It is also the satellite's `Computer`, which is how it knows when jobs run."""

    def __init__(self, air: Air, node_id: int, draw_mw: Mapping[str, float]) -> None:
        self._air = air
        self._node_id = node_id
        self._draw_mw = draw_mw
        self._jobs_s: list[list[float]] = []

    async def run(self, work: Work, job: Callable[[], Result]) -> Result:
        loop = asyncio.get_running_loop()
        span_s = [loop.time(), math.inf]
        self._jobs_s.append(span_s)
        try:
            return await ChargedComputer().run(work, job)
        finally:
            span_s[1] = loop.time()

    def __call__(self, start_s: float, end_s: float) -> list[Step]:
        def recent(latest_first: Iterable[list[float]]) -> list[list[float]]:
            return list(takewhile(lambda span: span[1] > start_s, latest_first))

        sent = reversed(self._air.transmissions)
        frames = recent([one.start_s, one.end_s] for one in sent if one.sender == self._node_id)
        jobs = recent(reversed(self._jobs_s))
        edges_s = {edge for span in frames + jobs for edge in span if start_s < edge < end_s}
        steps = []
        for from_s, to_s in pairwise(sorted({start_s, end_s, *edges_s})):
            sends, computes = (any(a <= from_s < b for a, b in spans) for spans in (frames, jobs))
            watts = self._draw_mw[MODES[sends + 2 * computes]] / 1000
            # Past the most that the leads can carry, the voltage stays at half.
            volts = (_SOURCE_V + math.sqrt(max(0, _SOURCE_V**2 - 4 * _LEADS_OHM * watts))) / 2
            steps.append(Step(from_s, to_s, volts, watts / volts))
        return steps
