"""Closing a virtual loop after its tasks have failed."""

import asyncio

import pytest

from flycube_hil.clock import VirtualLoop


def test_every_task_unwinds_though_several_fail_at_once():
    async def fail():
        raise ValueError

    loop = VirtualLoop()
    for _ in range(3):
        loop.spawn(fail())
    waiting = asyncio.Event().wait()
    with pytest.raises(ValueError):
        loop.run(asyncio.wait_for(waiting, 1))
    with pytest.raises(ValueError):
        loop.close()
    # Left unstarted, it would be reported as never awaited.
    assert waiting.cr_frame is None
