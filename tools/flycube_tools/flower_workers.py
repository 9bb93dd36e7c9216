"""Processes that give a virtual-time mission's ClientApp calls a head start."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from threading import Thread

from flycube_payload.codecs import DecodingFailure
from flycube_payload.errors import InputError
from flycube_payload.flower.answering import Answerer, Answering, Done, Question
from flycube_payload.flower.app import App
from flycube_payload.flower.head_start import HEAD_START, Answered, Foresight
from flycube_payload.memory import reuse_freed_memory
from flycube_payload.own_code import code_folders, trust_plan
from flycube_payload.plan import Plan
from flycube_tools.interrupts import starting_workers


@contextmanager
def working_ahead(count: int) -> Iterator[None]:
    """For the nodes that start within it."""
    crew = _Crew(count)
    token = HEAD_START.set(crew)
    try:
        yield
    finally:
        HEAD_START.reset(token)
        crew.stop()


@dataclass
class _Job:
    question: Question
    is_done: bool = False
    answered: Answered | None = None


class _Worker:
    def __init__(self, plan: Plan) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        # Not a daemon, which could not have the processes of a DataLoader.
        self.process = context.Process(target=_work, args=(theirs, plan, code_folders(plan)))
        self._batches: list[list[_Job]] = []
        with theirs, starting_workers():
            self.process.start()

    def give(self, jobs: list[_Job]) -> None:
        self._batches.append(jobs)
        with _naming_a_loss():
            self._pipe.send([job.question for job in jobs])

    def wait(self, job: _Job) -> None:
        while not job.is_done:
            with _naming_a_loss():
                results = self._pipe.recv()
            for oldest, answered in zip(self._batches.pop(0), results, strict=True):
                oldest.answered, oldest.is_done = answered, True


class _Crew:
    """A satellite keeps to one worker, which then caches only its own satellites' data."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._workers: list[_Worker] = []
        self._rehearsals: list[_Job] = []
        self._clients: dict[int, tuple[Foresight, Collection[str]]] = {}
        #: Each satellite's latest.
        self._jobs: dict[int, _Job] = {}

    def join(self, satellite: int, foresee: Foresight, counted_types: Collection[str]) -> None:
        self._clients[satellite] = foresee, counted_types
        self._jobs.pop(satellite, None)  # A reboot may have lost the count for its type.

    def sent(
        self, plan: Plan, satellites: Collection[int], message_type: str, topic: str, data: bytes
    ) -> None:
        for worker, rehearsal in zip(self._workers, self._rehearsals, strict=True):
            worker.wait(rehearsal)
        while len(self._workers) < self._count:
            # An app loads its data in its first call. This one's result is dropped.
            self._workers.append(_Worker(plan))
            self._rehearsals.append(_Job(Question(min(satellites), topic, data, b"")))
        for worker, rehearsal in zip(self._workers, self._rehearsals, strict=True):
            if not rehearsal.is_done:
                worker.give([rehearsal])
        shares: dict[_Worker, list[_Job]] = {}
        for satellite in sorted(self._clients.keys() & satellites):
            foresee, counted_types = self._clients[satellite]
            # A count includes what the app does once in a process, so one process takes them all.
            if message_type in counted_types:
                self._jobs[satellite] = job = _Job(foresee(topic, data))
                shares.setdefault(self._workers[satellite % self._count], []).append(job)
        for worker, jobs in shares.items():
            worker.give(jobs)

    def take(self, question: Question) -> Answered | None:
        job = self._jobs.get(question.satellite)
        if job is None or job.question != question:
            return None
        del self._jobs[question.satellite]
        self._workers[question.satellite % self._count].wait(job)
        return job.answered

    def stop(self) -> None:
        for worker in self._workers:
            worker.process.kill()
        for worker in self._workers:
            worker.process.join()


@contextmanager
def _naming_a_loss() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        raise InputError(
            "A process that ran the ClientApp died, perhaps for lack of memory. "
            "flower.workers = 1 starts none."
        ) from error


def _work(pipe: Connection, plan: Plan, folders: list[Path]) -> None:
    batches: SimpleQueue[list[Question]] = SimpleQueue()

    def listen() -> None:
        """The pipe also closes if the mission is killed, so that no worker outlives it."""
        try:
            while True:
                batches.put(pipe.recv())
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=listen, daemon=True).start()
    reuse_freed_memory()
    trust_plan(plan, *folders)
    plan.flower.trust()
    answerer = Answerer(plan, App(plan))
    gc.freeze()  # Or the collector would walk through PyTorch again and again.
    while True:
        # All at once: the mission reads only when it needs a reply, and a full pipe would block.
        pipe.send([_answered(Answering(answerer, question)) for question in batches.get()])


def _answered(steps: Answering) -> Answered | None:
    try:
        message_type, outcome = steps.decode(), steps.call(counts_flops=False)
        return Answered(message_type, outcome, steps.encode() if isinstance(outcome, Done) else b"")
    except DecodingFailure:
        return None  # The satellite then meets the failure itself, at the right step.
