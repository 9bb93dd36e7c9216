"""`flycube campaign`: shares seeds among processes, and totals what they found."""

import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from flycube_ground.keys import new_key
from flycube_hil.campaign.storm import FAULTS
from flycube_hil.campaign.trial import Drives, Trial, Verdict, flash_drives
from flycube_hil.capture import write_capture
from flycube_payload.link.keys import read_key
from flycube_tools.interrupts import starting_workers
from flycube_tools.progress import say

_SEEDS_PER_PROGRESS_LINE = 500
_SEEDS_PER_BATCH = 10


def _try_seed(drives: Drives, keys: Path, seed: int) -> Verdict:
    return Trial(seed, drives, read_key(keys)).run()


def _work_in(folder: str) -> None:
    """A worker that is stopped cannot remove its own temporary files."""
    tempfile.tempdir = folder


def _verdicts(seeds: range, jobs: int, keys: Path | None) -> Generator[Verdict, None, None]:
    with tempfile.TemporaryDirectory(prefix="flycube-campaign-") as folder:
        # Only the tags depend on the key, so a seed replays under any.
        keys = keys or new_key(Path(folder, "keys")).parent
        try_seed = partial(_try_seed, flash_drives(Path(folder), read_key(keys)), keys)
        if jobs == 1:
            yield from map(try_seed, seeds)
        else:
            with ExitStack() as stack:
                with starting_workers():
                    pool = stack.enter_context(get_context("spawn").Pool(jobs, _work_in, [folder]))
                yield from pool.imap(try_seed, seeds, _SEEDS_PER_BATCH)


def _record_failure(verdict: Verdict, promise: str, detail: str, out: Path) -> dict[str, Any]:
    replay = f"flycube campaign --seeds 1 --first {verdict.seed}"
    capture = out / f"campaign-{verdict.seed}.frames"
    write_capture(capture, f"{replay} ({verdict.mission}) broke: {promise}", verdict.frames)
    say(f"Seed {verdict.seed} broke a promise: {promise}.")
    return {
        "seed": verdict.seed,
        "mission": verdict.mission,
        "promise": promise,
        "detail": detail,
        "faults": dict(verdict.fired),
        "replay": replay,
        "capture": str(capture),
    }


def run_campaign(seeds: range, jobs: int, out: Path, keys: Path | None) -> dict[str, Any]:
    """After Ctrl-C, the report is of the seeds that had ended."""
    began_s = time.monotonic()
    fired, outcomes = Counter[str](), Counter[str]()
    frames, virtual_time_s, failures = 0, 0.0, []
    done = 0
    with suppress(KeyboardInterrupt), closing(_verdicts(seeds, jobs, keys)) as verdicts:
        for done, verdict in enumerate(verdicts, 1):
            fired += verdict.fired
            outcomes += verdict.command_outcomes
            frames += len(verdict.frames)
            virtual_time_s += verdict.virtual_time_s
            if verdict.breach:
                failures.append(_record_failure(verdict, *verdict.breach, out))
            if done % _SEEDS_PER_PROGRESS_LINE == 0:
                say(f"{done:,} of {len(seeds):,} seeds run, {len(failures)} failed.")
    if done < len(seeds):
        rest = seeds[done:]
        say(f"Stopped. For the other seeds, give --first {rest.start} --seeds {len(rest)}.")
    return {
        "fidelity": "emulated",
        "first_seed": seeds.start,
        "seeds": done,
        "frames": frames,
        "virtual_time_s": virtual_time_s,
        "wall_time_s": time.monotonic() - began_s,
        "faults": {fault: fired[fault] for fault in FAULTS},
        "commands": dict(outcomes.most_common()),
        "failures": failures,
    }


def describe(report: dict[str, Any]) -> str:
    def totals(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"

    lines = [f"Faults: {totals(report['faults'])}", f"Commands: {totals(report['commands'])}"]
    for failure in report["failures"]:
        lines += [
            f"Seed {failure['seed']} ({failure['mission']}) broke: {failure['promise']}",
            f"  Cause:  {failure['detail']}",
            f"  Faults: {totals(failure['faults'])}",
            f"  Replay: {failure['replay']}",
            f"  Frames: flycube frames {shlex.quote(failure['capture'])}",
        ]
    kept = report["seeds"] - len(report["failures"])
    lines.append(
        f"{kept:,} of {report['seeds']:,} seeds kept every promise ({report['fidelity']}: "
        f"{report['frames']:,} frames, {report['virtual_time_s']:,.0f} virtual s, "
        f"{report['wall_time_s']:.0f} s here)."
    )
    return "\n".join(lines)
