"""How long after SIGUSR1 the last call arrives, with a flooded queue, input still coming, and a frozen worker."""

import asyncio
import os
import signal
import time

import uvloop
from harness import Sink, serving, until

QUEUED = 100_000
REPEATS = 5
SETTINGS = (
    "limits: {runs_per_minute: 10000000, concurrent_runs: 128, waiting_runs: 1000000, backlog: 1000000, max_age: 1h}"
)


async def one_stop(daemon, sink, send_signal):
    before = len(sink.arrivals)
    flood = asyncio.create_task(daemon.send("calls", range(10**6)))
    await sink.wait(before + 200)
    status = await asyncio.to_thread(daemon.api, "GET", "/api/status")
    frozen = status["workers"][0]["pid"]
    os.kill(frozen, signal.SIGSTOP)
    await sink.wait(len(sink.arrivals) + 200)
    signalled = time.time()
    send_signal(daemon.process.pid, signal.SIGUSR1)
    await asyncio.sleep(1)
    flood.cancel()
    last = sink.arrivals[-1]
    arrived = len(sink.arrivals)
    os.kill(frozen, signal.SIGCONT)
    await asyncio.sleep(1)
    thawed = len(sink.arrivals) - arrived
    await asyncio.to_thread(daemon.api, "DELETE", "/api/stop")
    return status["runs"]["queued"], (last - signalled) * 1000, thawed


async def main():
    sink = await Sink().start()
    # Long runs keep the live worker calling after the frozen one has been given its share of the slots.
    flow = f"on: webhook\nsteps: [{{for: range(100), do: [http: {{url: '{sink.url}', json: 1}}]}}]"
    with serving({"fuseway.yaml": SETTINGS, "calls.yaml": flow}, "--workers", "2") as daemon:
        await until(lambda: len(daemon.api("GET", "/api/status")["workers"]) == 2)
        daemon.api("POST", "/api/flows/calls/pause")
        await daemon.send("calls", range(QUEUED + 1000))
        daemon.api("POST", "/api/flows/calls/resume")
        for target, send_signal in (("host", os.kill), ("process group", os.killpg)):
            queued, delays, thawed = zip(
                *[await one_stop(daemon, sink, send_signal) for _ in range(REPEATS)], strict=True
            )
            print(
                f"SIGUSR1 to the {target}, at least {min(queued):,} queued: last call after "
                f"{', '.join(f'{delay:.1f}' for delay in delays)} ms; {sum(thawed)} more when the frozen worker went on"
            )


uvloop.run(main())
