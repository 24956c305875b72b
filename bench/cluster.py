"""Three hosts on three NATS servers: how fast a stop spreads, how slow calls scale, and the traffic that it takes."""

import asyncio
import signal
import time

import uvloop
from harness import Sink, cluster

SLOW_CALL_S = 0.25
SLOW_RUNS = 1500
TRAFFIC_RUNS = 1000
IDLE_S = 20


async def stops():
    sink = await Sink(0.02).start()
    flow = f"on: webhook\nsteps: [{{for: range(100), do: [http: {{url: '{sink.url}', json: 1}}]}}]"
    async with cluster(3, calls=flow) as (_, hosts):
        await asyncio.gather(*(host.send("calls", range(2000)) for host in hosts))

        async def stop(host):
            await sink.wait(len(sink.arrivals) + 1000)
            signalled = time.time()
            host.process.send_signal(signal.SIGUSR1)
            await asyncio.sleep(1.5)
            return (sink.arrivals[-1] - signalled) * 1000

        delays = []
        for host in hosts * 3:
            delays.append(await stop(host))
            await asyncio.to_thread(host.api, "DELETE", "/api/stop")
        print(f"stop: last call on any host after {', '.join(f'{delay:.0f}' for delay in delays)} ms")

        hosts[2].kill()
        delay, calls = await stop(hosts[0]), len(sink.arrivals)
        hosts[2].start()
        await asyncio.sleep(5)
        queued = hosts[2].runs()["queued"]
        print(f"with a host down: {delay:.0f} ms; started with {queued} queued, it made {len(sink.arrivals) - calls}")


async def slow_calls(size):
    """Runs a second: for webhooks sent to every host, and for events that all start on the first."""
    sink = await Sink(SLOW_CALL_S).start()
    slow = f"on: {{webhook: {{}}, event: work}}\nsteps: [http: {{url: '{sink.url}', json: 1}}]"
    async with cluster(size, slow=slow, door="on: webhook\nsteps: [emit: {event: work}]") as (_, hosts):
        rates = []
        for flow, doors in (("slow", hosts), ("door", hosts[:1])):
            began, before = time.time(), len(sink.arrivals)
            await asyncio.gather(*(host.send(flow, range(SLOW_RUNS // len(doors))) for host in doors))
            await sink.wait(before + SLOW_RUNS)
            rates.append(SLOW_RUNS / (sink.arrivals[-1] + SLOW_CALL_S - began))
        return rates


async def traffic(size):
    sink = await Sink().start()
    call = f"steps: [http: {{url: '{sink.url}', json: 1}}]"
    flows = {
        "plain": f"on: webhook\n{call}",
        "identity": f"on: {{webhook: {{identity: input.id}}}}\n{call}",
        "event": "on: webhook\nsteps: [emit: {event: work, data: '{{ input }}'}]",
        "hearer": f"on: {{event: work}}\n{call}",
        "homed": f"on: webhook\nhost: {'abc'[size - 1]}\n{call}",
    }
    async with cluster(size, **flows) as (nats, hosts):

        async def per_second(work):
            before, began = nats.traffic(), time.monotonic()
            await work
            seconds = time.monotonic() - began
            return seconds, {count: (number - before[count]) / seconds for count, number in nats.traffic().items()}

        async def runs(flow):
            count = len(sink.arrivals) + TRAFFIC_RUNS
            await hosts[0].send(flow, range(TRAFFIC_RUNS))
            await sink.wait(count)
            await asyncio.sleep(1)

        await asyncio.sleep(3)
        _, idle = await per_second(asyncio.sleep(IDLE_S))
        print(f"{size} idle hosts, each a second:", {count: round(rate / size, 1) for count, rate in idle.items()})
        for flow in ("plain", "identity", "event", "homed") if size == 3 else ():
            seconds, busy = await per_second(runs(flow))
            extra = {count: round((rate - idle[count]) * seconds / TRAFFIC_RUNS, 1) for count, rate in busy.items()}
            print(f"one {flow} run:", extra)


async def main():
    await stops()
    for way, one, three in zip(("webhooks", "events"), await slow_calls(1), await slow_calls(3), strict=True):
        print(f"slow calls, {way}: {one:.0f} runs/s on one host, {three:.0f} on three: {three / one:.2f} times")
    for size in (1, 2, 3):
        await traffic(size)


uvloop.run(main())
