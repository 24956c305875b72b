"""Runs a second, latency and recovery: `bin/bench speed [WORKLOAD...]`."""

import asyncio
import statistics
import sys
import time
from collections import Counter

import uvloop
from harness import BODY, RAISED_LIMITS, Sink, cpu_seconds, flows_for, percentile, serving, until

REPEATS = 7
COUNTS = {"pipeline": 6000, "calls": 3000, "data": 6000, "python": 2000}


async def throughput(daemon, sink, flow):
    await daemon.rate(flow, COUNTS[flow] // 2)
    cpu, calls = cpu_seconds(daemon), len(sink.arrivals)
    rates = [await daemon.rate(flow, COUNTS[flow]) for _ in range(REPEATS)]
    runs = REPEATS * COUNTS[flow]
    assert len(sink.arrivals) - calls == runs * {"pipeline": 1, "calls": 3}.get(flow, 0)
    spread, cpu_ms = f"{min(rates):,.0f} to {max(rates):,.0f}", (cpu_seconds(daemon) - cpu) * 1000 / runs
    return f"{statistics.median(rates):,.0f} runs a second ({spread}), {cpu_ms:.2f} ms of CPU a run"


async def latency(daemon, sink, _name):
    connection, times = await daemon.connect(), []
    for number in range(210):
        began = time.time()
        assert await connection.post("/hooks/pipeline", BODY % number) == 202
        await sink.wait(number + 1)
        times.append((sink.arrivals[number] - began) * 1000)
    return f"p50 {percentile(times[10:], 50):.1f} ms, p99 {percentile(times[10:], 99):.1f} ms, from send to call"


async def crash(daemon, sink, _name):
    count = COUNTS["calls"]
    await daemon.send("calls", range(count))
    await sink.wait(count * 3 // 2)
    daemon.kill()
    await asyncio.sleep(0.2)
    unfinished, began = count - sum(url.endswith(b"n=3") for url in set(sink.urls)), time.time()
    await asyncio.to_thread(daemon.start)
    await until(lambda: len(set(sink.urls)) == 3 * count)
    repeated = len(sink.urls) - 3 * count
    return (
        f"all {unfinished:,} unfinished runs ended in {sink.arrivals[-1] - began:.1f} s; {repeated} calls were repeated"
    )


async def long_loop(daemon, _sink, _name):
    async def cpu_for(turns, runs):
        cpu = cpu_seconds(daemon)
        for _ in range(runs):
            completed = daemon.runs()["completed"]
            daemon.api("POST", "/hooks/loop", b"%d" % turns)
            await asyncio.sleep(turns * 0.002)
            while daemon.runs()["completed"] == completed:
                await asyncio.sleep(0.25)  # each question costs CPU too
        return (cpu_seconds(daemon) - cpu) / runs

    await cpu_for(100, 1)
    short, long = await cpu_for(300, 5), await cpu_for(3000, 1)
    return f"300 turns that wait take {short:.2f} s of CPU, and 3,000 take {long:.2f} s: {long / short:.1f} times"


async def python_waiting(daemon, sink, _name):
    sink.delay_s, seen = 3, []
    for runs in (1, 200):
        sink.arrivals.clear()
        await daemon.send("python-then-call", range(runs))
        await sink.wait(runs)
        await asyncio.sleep(1.5)  # for any process that is starting
        kinds = Counter(worker["kind"] for worker in daemon.api("GET", "/api/status")["workers"])
        seen.append(f"{runs} waiting for a partner: {kinds['solo']} function and {kinds['shared']} shared processes")
    return "; ".join(seen)


def more_flows(sink):
    return {
        "loop.yaml": "on: webhook\nlimits: {steps_per_run: 10000}\n"
        "steps: [{for: range(input), max_turns: 3000, do: [wait: 1ms, set: {a: 1}]}]",
        "python-then-call.yaml": "on: webhook\nlimits: {concurrent_runs: 200}\n"
        f"steps: [python: {{call: 'units:warmer', args: {{c: 1}}}}, http: '{sink.url}']",
    }


async def main():
    workloads = dict.fromkeys(COUNTS, throughput) | {"latency": latency, "crash": crash}
    workloads |= {"long-loop": long_loop, "python-waiting": python_waiting}
    for name in sys.argv[1:] or workloads:
        sink = await Sink().start()
        with serving({"fuseway.yaml": RAISED_LIMITS, **flows_for(sink), **more_flows(sink)}) as daemon:
            print(f"{name}: {await workloads[name](daemon, sink, name)}")


uvloop.run(main())
