"""Serves an emulated satellite and its Pico on pseudo-terminals, and prints their paths.

Arguments: the folder for the key, the Pico's platform, a call sign, and a file that appears when
the payload starts to train.
"""

import asyncio
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from flycube_hil import constellation
from flycube_hil.terminals import RealTimeLoop, Terminal
from flycube_payload.compute import Work
from flycube_payload.power.profile import PAPER_BENCH
from flycube_tools.power.emulated_bench import EmulatedBench


async def follow_payload(supply, marker):
    while not marker.exists():
        await asyncio.sleep(0.05)
    await supply.run(Work(flops=1e15), lambda: None)


def main(stack, keys, platform, call_sign, marker):
    constellation._BENCH_SETTINGS["call_sign"] = call_sign
    loop = RealTimeLoop()
    bench = EmulatedBench(stack, PAPER_BENCH.draw_mw, 0, loop)
    bench.boards.hosts[1].power_off()
    bench.pico.platform = platform
    bench.pico.reset()
    loop.run_for(2)
    loop.spawn(follow_payload(bench.supply, Path(marker)))
    Path(keys, "flycube.key").write_text(bench.boards.key.file_text())
    terminals = [Terminal(bench.boards.boards[1].usb), Terminal(bench.pico.usb)]
    print(*(terminal.path for terminal in terminals), flush=True)
    loop.serve(terminals)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        main(stack, *sys.argv[1:])
