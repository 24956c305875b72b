"""How long each page takes with 100,000 stored runs, and what an open console costs a flow's throughput."""

import asyncio
import statistics
import time
import urllib.request

import uvloop
from harness import Sink, serving, until

STORED = 100_000
BATCH = 2500  # under one refresh long, so that the machine's own drift hits both sides alike
PAIRS = 18
REFRESH_S = 2  # as live.js does
SETTINGS = (
    "limits: {runs_per_minute: 10000000, concurrent_runs: 128, waiting_runs: 1000000, failures_in_a_row: 1000000}"
)
CALLS = "{on: webhook, steps: [set: {id: '{{ input.id }}'}, http: {url: 'SINK', json: '{{ vars }}'}]}"
OTHERS = {
    "fails.yaml": "{on: webhook, steps: [lookup: {map: codes, key: '{{ input.id }}'}]}",
    "overflows.yaml": "{on: webhook, rate: 1/h, limits: {waiting_runs: 1}, steps: []}",
    "stores.yaml": "{on: webhook, steps: [store: {device: d17, values: {temp: '{{ input.temp }}'}}]}",
}


def page_ms(daemon, path):
    request = urllib.request.Request(daemon.url + path, headers={"Authorization": f"Bearer {daemon.token}"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    began = time.perf_counter()
    opener.open(request).read()
    return (time.perf_counter() - began) * 1000


async def keep_open(daemon):
    while True:
        await asyncio.to_thread(page_ms, daemon, "/flows/calls")
        await asyncio.sleep(REFRESH_S)


async def runs_a_second(daemon, sink, *, watched):
    watching = asyncio.create_task(keep_open(daemon)) if watched else None
    before, began = len(sink.arrivals), time.time()
    await daemon.send("calls", range(BATCH))
    await sink.wait(before + BATCH)
    if watching:
        watching.cancel()
    return BATCH / (sink.arrivals[-1] - began)


async def main():
    sink = await Sink().start()
    calls = CALLS.replace("SINK", sink.url)
    with serving({"fuseway.yaml": SETTINGS, "calls.yaml": calls, **OTHERS}) as daemon:
        for name in OTHERS:
            await daemon.send(name.removesuffix(".yaml"), range((STORED - 2 * PAIRS * BATCH) // len(OTHERS) + 1))
        await until(lambda: daemon.api("GET", "/api/status")["runs"]["queued"] <= 1)
        rates = {False: [], True: []}
        for pair in range(PAIRS):
            for watched in (pair % 2 == 0, pair % 2 == 1):
                rates[watched].append(await runs_a_second(daemon, sink, watched=watched))
        closed, opened = (statistics.harmonic_mean(rates[watched]) for watched in (False, True))
        print(f"{closed:.0f} runs a second with the console closed, {opened:.0f} open: {opened / closed - 1:+.1%}")
        run = daemon.api("GET", "/api/runs?status=failed&limit=1")["items"][0]["id"]
        letter = daemon.api("GET", "/api/dead-letters?limit=1")["items"][0]["id"]
        print(f"{sum(daemon.api('GET', '/api/status')['runs'].values()):,} runs stored")
        for path in (
            *("/", "/flows/calls", "/flows/fails", "/runs", "/runs?flow=fails&status=failed", f"/runs/{run}"),
            *("/dead-letters", f"/dead-letters/{letter}", "/alerts", "/usage", "/inbox", "/audit"),
            *("/devices", "/devices/d17", "/maps", "/maps/codes"),
        ):
            times = [page_ms(daemon, path) for _ in range(10)]
            print(f"{path:45} median {statistics.median(times):5.1f} ms, slowest {max(times):5.1f} ms")


uvloop.run(main())
