"""Where a node's arithmetic runs, and what it is charged in virtual time."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

from flycube_payload.memory import return_freed_memory, return_library_pages, reuse_freed_memory

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Work:
    """The size of a job. Array work other than products counts one operation an element."""

    flops: float = 0
    samples: int = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(self.flops + other.flops, self.samples + other.samples)


@dataclass(frozen=True)
class ComputeProfile:
    """How fast a payload computer is taken to be."""

    name: str
    gflops: float
    ms_per_sample: float
    measured: bool

    def duration_s(self, work: Work) -> float:
        return work.flops / (self.gflops * 1e9) + work.samples * self.ms_per_sample / 1000


PI_ZERO_2W = ComputeProfile("pi-zero-2w", gflops=1.0, ms_per_sample=2.0, measured=False)


class Computer(Protocol):
    async def run(self, work: Work, job: Callable[[], Result]) -> Result: ...


class WorkerComputer:
    """Real time: the job runs in a thread, so that the link is served meanwhile."""

    def __init__(self) -> None:
        reuse_freed_memory()
        # Always the same thread, because PyTorch's libraries keep buffers for each that they meet.
        self._worker = ThreadPoolExecutor(1)
        self._modules = 0

    async def run(self, work: Work, job: Callable[[], Result]) -> Result:
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            return_library_pages()
        return_freed_memory()
        try:
            return await asyncio.wrap_future(self._worker.submit(job))
        finally:
            return_freed_memory()


@dataclass(frozen=True)
class ChargedComputer:
    """Virtual time: the job takes as long as the profile says."""

    profile: ComputeProfile = PI_ZERO_2W

    async def run(self, work: Work, job: Callable[[], Result]) -> Result:
        await asyncio.sleep(self.profile.duration_s(work))
        return job()
