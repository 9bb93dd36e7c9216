"""Labels a satellite's new tiles on board, and reports their summary to the server."""

import asyncio
import hashlib
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from flycube_payload.classifier import Classifier, make_classifier
from flycube_payload.compute import Work
from flycube_payload.data.dataset import Task
from flycube_payload.data.files import File, loose_files
from flycube_payload.data.pictures import is_image
from flycube_payload.errors import InputError
from flycube_payload.node import Checkpoint, Node, Weights
from flycube_payload.plan import Plan
from flycube_payload.predictions import batches, predict_batch
from flycube_payload.tile_summary import MAX_NAME_CHARACTERS, Doubt, Summary
from flycube_payload.trained import BATCH_TILES

_SUMMARY = "tile-summary/"
_UNSENT = "new-tiles/unsent"
_SENT_COUNT = "new-tiles/sent"

#: A file's size and time of change. A camera may use a name again, or still be writing.
_Mark = list[int]


def new_tiles_folder(plan: Plan, node_id: int) -> Path:
    return Path(str(plan.data.new_tiles).replace("{id}", str(node_id)))


class OnBoardLabeller:
    """One node's part. Its state is in the checkpoint, so it can be made anew after a reboot.

    `publish` is given each satellite's totals, on the server, whenever they may have changed.
    """

    def __init__(
        self,
        node: Node,
        plan: Plan,
        task: Task,
        weights: Weights,
        publish: Callable[[Mapping[int, Summary]], None],
    ) -> None:
        self._node = node
        self._plan = plan
        self._task = task
        self._weights = weights
        self._publish = publish
        self._serves = node.id == plan.server_id
        self._nothing = Summary((0,) * len(task.classes))

    async def report_once(self) -> None:
        """Label the tiles at hand. Return when the first summaries are in, or the wait ends."""
        await self._label_new_tiles()
        node, timeout_s = self._node, self._plan.data.summary_timeout_s
        try:
            async with asyncio.timeout(timeout_s):
                await self._send_summary()
                if self._serves:
                    self._publish(self._totals())
                    while self._silent_satellites() or node.peek(_SUMMARY):
                        await self._receive_summary()
                else:
                    await node.delivered(self._last_summary_name())
        except TimeoutError:
            silent = self._silent_satellites() if self._serves else [node.id]
            node.note(
                f"After {timeout_s:g} s the server still lacks a summary of new tiles from "
                f"these satellites: {', '.join(map(str, silent))}."
            )

    async def keep_reporting(self) -> None:
        """Go on until cancelled, as tiles and summaries arrive."""
        while True:
            await self._label_new_tiles()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._plan.data.scan_interval_s):
                    await self._send_summary()
                    if self._serves:
                        self._publish(self._totals())
                        while True:
                            await self._receive_summary()
                    await asyncio.sleep(math.inf)

    @cached_property
    def _classifier(self) -> Classifier:
        return make_classifier(self._plan, self._task, self._weights)

    async def _label_new_tiles(self) -> None:
        folder = new_tiles_folder(self._plan, self._node.id)
        # The camera may not have made the folder yet.
        if self._node.id not in self._plan.satellite_ids or not folder.is_dir():
            return
        marks: dict[File, _Mark] = {}
        try:
            for files in batches(filter(is_image, loose_files(folder))):
                marks |= self._unlabelled(files)
                await asyncio.sleep(0)  # A long listing must not starve the link.
                if len(marks) >= BATCH_TILES:
                    await self._label({f: marks.pop(f) for f in list(marks)[:BATCH_TILES]})
        except OSError as error:
            self._node.note(f"Cannot list all new tiles in {folder}: {error.strerror}.")
        if marks:
            await self._label(marks)

    def _unlabelled(self, files: list[File]) -> dict[File, _Mark]:
        """Those that are new, or have changed since they were last read."""
        marks = {}
        for file in files:
            with suppress(OSError):  # Deleted since it was listed.
                status = (file.container.path / file.member).stat()
                mark = [status.st_size, status.st_mtime_ns]
                if mark != self._node.restore(_mark_name(file)):
                    marks[file] = mark
        return marks

    async def _label(self, marks: dict[File, _Mark]) -> None:
        node, files, tile_work = self._node, list(marks), self._classifier.tile_work
        work = Work(tile_work.flops * len(files), tile_work.samples * len(files))
        job = partial(predict_batch, self._classifier, self._task.shape, files)
        results = await node.compute("inference", work, job)
        counts, doubts, faults = list(self._nothing.counts), [], []
        with node.checkpoint() as step:
            for file, result in zip(files, results, strict=True):
                step.save(_mark_name(file), marks[file])
                if isinstance(result, InputError):
                    faults.append(str(result))
                    continue
                counts[result.label] += 1
                name = file.member.encode(errors="replace").decode()[-MAX_NAME_CHARACTERS:]
                doubts.append(Doubt(round(100 * result.confidence), name, result.label))
            self._add(step, _UNSENT, Summary(tuple(counts), len(faults), tuple(doubts)))
        for fault in faults:
            node.note(fault)

    async def _send_summary(self) -> None:
        """One at a time, so that a long wait for contact fills no queue."""
        node = self._node
        if node.id not in self._plan.satellite_ids:
            return
        await node.delivered(self._last_summary_name())
        summary, sent = self._restore(_UNSENT) or self._nothing, node.restore(_SENT_COUNT, 0)
        # The first goes even if it is empty, because the server waits for it.
        if sent and summary.is_empty:
            return
        with node.checkpoint() as step:
            if self._serves:
                self._add(step, _total_name(node.id), summary)
            else:
                step.send([self._plan.server_id], f"{_SUMMARY}{sent + 1}", summary.encode())
            step.save(_SENT_COUNT, sent + 1)
            step.forget(_UNSENT)
        if self._serves:
            self._show(node.id, summary)

    async def _receive_summary(self) -> None:
        node = self._node
        message = await node.receive(_SUMMARY)
        try:
            if message.sender not in self._plan.satellite_ids:
                raise ValueError("it is no satellite of this mission")
            summary = Summary.decode(message.data, len(self._task.classes))
            with node.checkpoint() as step:
                self._add(step, _total_name(message.sender), summary)
                step.discard(message)
        except (ValueError, OverflowError) as error:
            with node.checkpoint() as step:
                step.discard(message)
            node.note(f"Refused a summary of new tiles from node {message.sender}: {error}.")
            return
        self._publish(self._totals())
        self._show(message.sender, summary)

    def _show(self, satellite: int, summary: Summary) -> None:
        self._node.note(f"New tiles on satellite {satellite}: {summary.text(self._task.classes)}")

    def _last_summary_name(self) -> str:
        return f"{_SUMMARY}{self._node.restore(_SENT_COUNT, 0)}"

    def _totals(self) -> dict[int, Summary]:
        held = {number: self._restore(_total_name(number)) for number in self._plan.satellite_ids}
        return {number: total for number, total in held.items() if total}

    def _silent_satellites(self) -> list[int]:
        return sorted(set(self._plan.satellite_ids) - set(self._totals()))

    def _restore(self, name: str) -> Summary | None:
        data = self._node.restore_bytes(name)
        return None if data is None else Summary.decode(data, len(self._task.classes))

    def _add(self, step: Checkpoint, name: str, summary: Summary) -> None:
        held = self._restore(name) or self._nothing
        step.save_bytes(name, held.merged(summary, self._plan.data.doubtful_tiles).encode())


def _total_name(satellite: int) -> str:
    return f"new-tiles/total/{satellite}"


def _mark_name(file: File) -> str:
    return "new-tiles/seen/" + hashlib.sha256(ascii(file.member).encode()).hexdigest()[:24]
