"""What `durability: replicated` costs: a webhook and three calls, beside a plain flow on the same cluster.

`bin/bench replicated [RUNS] [REPEATS]`
"""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import closing
from statistics import median

import uvloop
from harness import BODY, RAISED_LIMITS, Sink, cluster, flows_for, home_of, until

CALLS = 3


async def throughput(host, flow, sink, runs):
    """Runs a second, from the first send until the last call has arrived."""
    sink.arrivals.clear(), sink.urls.clear()
    began = time.time()
    await host.send(flow, range(runs))
    await sink.wait(runs * CALLS)
    assert len(set(sink.urls)) == len(sink.urls) == runs * CALLS, "a call was repeated"
    return runs / (sink.arrivals[-1] - began)


async def latency(host, flow, sink, runs):
    """The median of the milliseconds from a send until its last call has arrived, one run at a time."""
    connection, took = await host.connect(), []
    with closing(connection.transport):
        for number in range(runs):
            sink.arrivals.clear()
            began = time.time()
            assert await connection.post(f"/hooks/{flow}", BODY % number) == 202
            await sink.wait(CALLS)
            took.append((sink.arrivals[-1] - began) * 1000)
    return median(took)


async def main(runs=3000, repeats=3):
    sink = await Sink().start()
    calls = flows_for(sink)["calls.yaml"]
    async with cluster(3, RAISED_LIMITS, plain=calls, replicated=f"durability: replicated\n{calls}") as (_, hosts):
        home = await home_of("replicated", hosts)
        ways = {
            "plain": (home, "plain"),
            "replicated, sent to its home": (home, "replicated"),
            "replicated, sent to another host": (next(host for host in hosts if host is not home), "replicated"),
        }
        rates, delays = defaultdict(list), defaultdict(list)
        for way in ways.values():
            await throughput(*way, sink, runs // 10)  # warms up
        for _ in range(repeats):
            for name, way in ways.items():
                rates[name].append(await throughput(*way, sink, runs))
                await until(lambda: not home.runs()["running"])
                await asyncio.sleep(1)
                delays[name].append(await latency(*way, sink, runs // 30))
        assert await home_of("replicated", hosts) is home, "the flow moved"
    for name, each in rates.items():
        spread, share = ", ".join(f"{rate:.0f}" for rate in each), median(each) / median(rates["plain"])
        print(f"{name}: {median(each):.0f} runs/s ({spread}), {share:.2f} of plain; p50 {median(delays[name]):.1f} ms")


uvloop.run(main(*map(int, sys.argv[1:])))
