"""Timeouts that share a timer."""

import asyncio
import math

import pytest
import uvloop

from fuseway.actors.worker.calls.timeouts import Timeout, Timeouts


async def wait_out(timeouts, seconds, ended):
    with pytest.raises(TimeoutError), Timeout(timeouts, seconds):
        await asyncio.Event().wait()
    ended.append(seconds)


def test_each_ends_even_behind_a_longer_one_and_a_cancellation_stays_one():
    async def play():
        timeouts, ended = Timeouts(), []
        long = asyncio.create_task(wait_out(timeouts, 3600, ended))
        with Timeout(timeouts, 0.001):
            pass
        with Timeout(timeouts, 0.001) as held:
            held.due = math.inf
            await asyncio.gather(*(wait_out(timeouts, seconds, ended) for seconds in (0.1, 0.01)))
        long.cancel()
        await asyncio.wait([long])
        assert sorted(ended) == [0.01, 0.1] and long.cancelled() and not timeouts.open

    uvloop.run(asyncio.wait_for(play(), 60))
