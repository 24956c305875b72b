"""Steady mixed load with short retention, sampled as it goes: `bin/bench soak [MINUTES]`."""

import asyncio
import os
import sys
import time

import uvloop
from harness import Sink, flows_for, megabytes, processes_of, serving

SETTINGS = "limits: {runs_per_minute: 10000000, dead_letters: 200}\nretention: {completed: 20s, failed: 20s}"
MIXED = """
on: webhook
key: input.id
limits: {failures_in_a_row: 10000000}
steps:
  - memory: {set: "{{ input.id }}", value: 1, ttl: 5s}
  - run_flow: {flow: data, input: "{{ input }}", wait: true}
  - wait: 1s
  - {if: "input.id | int % 4 == 0", then: [fail: one in four]}
"""
EACH_SECOND = {"pipeline": 200, "calls": 30, "mixed": 40, "python": 10}


async def main():
    seconds = int(float(sys.argv[1] if sys.argv[1:] else 20) * 60)
    sink = await Sink().start()
    with serving({"fuseway.yaml": SETTINGS, "mixed.yaml": MIXED, **flows_for(sink)}) as daemon:
        print("minute  accepted  host MB  all MB  processes  descriptors  threads  file MB")
        began, host = time.monotonic(), f"/proc/{daemon.process.pid}"
        for second in range(1, seconds + 1):
            for flow, each in EACH_SECOND.items():
                await daemon.send(flow, range(second * each, (second + 1) * each), connections=8)
            sink.arrivals.clear()
            sink.urls.clear()
            await asyncio.sleep(began + second - time.monotonic())
            if not second % (seconds // 10):
                row = (
                    daemon.api("GET", "/api/usage")["messages"]["accepted"],
                    megabytes(daemon, "Pss_Anon", only_host=True),
                    megabytes(daemon, "Pss_Anon"),
                    len(processes_of(daemon)),
                    len(os.listdir(f"{host}/fd")),
                    len(os.listdir(f"{host}/task")),
                    daemon.file_megabytes(),
                )
                print(f"{(time.monotonic() - began) / 60:6.1f}", *(f"{figure:9,.0f}" for figure in row), flush=True)


uvloop.run(main())
