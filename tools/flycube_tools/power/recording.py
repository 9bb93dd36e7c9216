"""`flycube power record`."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from flycube_payload.errors import InputError
from flycube_payload.power.profile import PAPER_BENCH
from flycube_tools.power.emulated_bench import EmulatedBench
from flycube_tools.power.live_display import show_live
from flycube_tools.power.recorder import Recorder
from flycube_tools.power.serial_bench import open_logger, while_logging
from flycube_tools.power.stepping import transmit

_EMULATED_S = 60.0
_SEND_EVERY_S, _SEND_FOR_S = 5.0, 1.0


@contextmanager
def recording_to(path: Path) -> Iterator[Recorder]:
    with closing(Recorder(path)) as recorder, show_live(recorder):
        try:
            yield recorder
        except InputError as error:
            kept = f" The log so far is in {path}." if recorder.rows else ""
            raise InputError(f"{error}{kept}") from None


def record_port(path: Path, port: str | None, duration_s: float | None) -> Recorder:
    with recording_to(path) as recorder, open_logger(port) as device, suppress(KeyboardInterrupt):
        asyncio.run(while_logging(device, recorder, lambda: recorder.wait(duration_s or math.inf)))
    return recorder


def record_emulated(path: Path, duration_s: float | None, seed: int) -> Recorder:
    """A satellite with the paper's draws, which transmits now and then."""
    with recording_to(path) as recorder, suppress(KeyboardInterrupt), ExitStack() as stack:
        bench = EmulatedBench(stack, PAPER_BENCH.draw_mw, seed)

        async def send() -> None:
            while True:
                await asyncio.sleep(_SEND_EVERY_S - _SEND_FOR_S)
                await transmit(bench.subject, _SEND_FOR_S)

        bench.boards.loop.spawn(send())
        bench.run(recorder, lambda: recorder.wait(duration_s or _EMULATED_S))
    return recorder
