"""The host with much of something: `bin/bench scale [CASE…] [--tenth]`. `main` lists the cases."""

import asyncio
import json
import re
import shutil
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from multiprocessing import get_context

import uvloop
from harness import BODY, RAISED_LIMITS, Daemon, Sink, cpu_seconds, flows_for, megabytes, percentile, serving, until
from msgspec.structs import replace

from fuseway.actors.state.run_ids import RunIds
from fuseway.storage.store import Store
from fuseway.storage.tables import counts, deadlines, inputs, journals, labels, retention_index, runs

PARK = "on: webhook\nsteps: [wait: 30d, return: 1]"
BUSY_LOOP = """
on: webhook
limits: {concurrent_runs: 2, steps_per_run: 2000}
steps:
  - for: range(1000)
    max_turns: 1000
    do: [set: {total: "{{ range(1000) | sum }}"}]
"""
HUGE_REPLY = """
on: webhook
limits: {concurrent_runs: 1}
steps:
  - {id: get, http: {url: "http://127.0.0.1:%d", max_response: 16MiB}}
  - return: "{{ steps.get.body[0].id }}"
"""
PROBES = 510


def multiply(store, original, copies, ids, labelled=False):
    """Writes a real run again and again, with the store's own functions. Sending them all would take 15 minutes."""
    with store.reading() as tx:
        given, journal = inputs.get(tx, original.id), journals.get(tx, original)
    for _ in range(copies // 1000):
        with store.writing() as tx:
            batch = [replace(original, id=ids.new(time.time()), journal_parts=0, journal_bytes=0) for _ in range(1000)]
            for run in batch:
                inputs.put(tx, run.id, given)
                journals.append(tx, run, journal)
                if labelled:
                    labels.add(tx, run, {"order": [run.id[8:16]], "shop": ["main"]})
                if run.key:
                    run.key = f"order-{run.id}"
                    runs.hold_key(tx, run)
                runs.put(tx, run, None)
                if run.wake_at:
                    deadlines.put(tx, deadlines.Deadline(run.wake_at, "wake", (run.id,)))
            counts.add(tx, ("runs", original.flow, original.status), len(batch))
            for start in range(0, len(batch) if original.ended else 0, 50):
                retention_index.put(tx, "completed", time.time(), [run.id for run in batch[start : start + 50]])


async def store(sink, scale):
    files, each = {"fuseway.yaml": RAISED_LIMITS, "park.yaml": PARK, **flows_for(sink)}, int(1_000_000 * scale)
    with serving(files) as full, serving(files) as empty:
        for flow in ("park", "pipeline"):
            await full.send(flow, [0])
        await until(lambda: full.runs()["completed"] == full.runs()["waiting"] == 1)
        full.kill()
        with closing(Store(full.root / "data")) as stored:
            with stored.reading() as tx:
                originals = [runs.get(tx, run) for run in runs.newest_ids(tx)]
            ids = RunIds(stored.tag, originals[0].id)
            for original in originals:
                multiply(stored, original, each, ids)
        starts = []
        for _ in range(3):
            full.kill()
            began = time.monotonic()
            full.start()
            await until(lambda: full.api("GET", "/api/status")["workers"])
            starts.append(time.monotonic() - began)
        assert full.runs()["waiting"] == full.runs()["completed"] == each + 1
        pairs = [[await daemon.rate("pipeline", 6000) for daemon in (full, empty)] for _ in range(8)][1:]
        rates = [statistics.median(column) for column in zip(*pairs, strict=True)]
        return (
            f"{each:,} parked and {each:,} finished ({full.file_megabytes():,.0f} MB): ready in "
            f"{statistics.median(starts):.2f} s, {megabytes(full, 'Pss_Anon'):.0f} MB not mapped file, "
            f"{rates[0]:,.0f} runs a second against {rates[1]:,.0f} with an empty store"
        )


async def finding(_sink, scale):
    each = int(1_000_000 * scale)
    with serving({"order.yaml": "on: webhook\nsteps: [return: 1]"}) as daemon:
        await daemon.send("order", [0])
        await until(lambda: daemon.runs()["completed"] == 1)
        daemon.kill()
        with closing(Store(daemon.root / "data")) as stored:
            with stored.reading() as tx:
                original = runs.get(tx, next(runs.newest_ids(tx)))
            multiply(stored, original, each, RunIds(stored.tag, original.id), labelled=True)
            with stored.reading() as tx:
                orders = [run[8:16] for run in islice(runs.newest_ids(tx), 0, each, each // 100)]
        daemon.start()
        await until(lambda: daemon.api("GET", "/api/status")["workers"])
        lines = []
        for query, tries in (("label=order:{}", 100), ("label=shop:main&label=order:{}", 100), ("q={}", 10)):
            times = []
            for order in orders[:tries]:
                began = time.monotonic()
                assert daemon.api("GET", f"/api/runs?{query.format(order)}")["items"]
                times.append((time.monotonic() - began) * 1000)
            lines.append(f"?{query.format('N')} {spread(times)}")
        return f"among {each:,} runs: {'; '.join(lines)}"


async def rehearsal(sink, scale):
    count, text = int(1000 * scale), flows_for(sink)["calls.yaml"]
    with serving({"fuseway.yaml": RAISED_LIMITS, "calls.yaml": text}) as daemon:
        await daemon.rate("calls", count)
        lines = []
        for name, draft in (("same", text), ("different", text.replace("n=2", "n=20"))):
            began = time.monotonic()
            report = daemon.api("POST", f"/api/flows/calls/rehearse?last={count}", draft.encode())
            assert report[name] == count, report
            lines.append(f"{count:,} {name} in {time.monotonic() - began:.1f} s")
        return "; ".join(lines)


def own_flow(sink, number):
    """One of three shapes, with names, numbers and expressions that no other flow has."""
    shape = flows_for(sink)[("pipeline.yaml", "calls.yaml", "data.yaml")[number % 3]]
    text = re.sub(r"\b(temp|device|id|level|out)\b", rf"\1_{number}", shape).replace("20", str(number))
    return f"description: Handles what customer {number} sends.\n{text}"


async def start(sink, scale):
    number = int(1000 * scale)
    with serving({}) as daemon:
        daemon.kill()
        shutil.rmtree(daemon.root / "data")
        for n in range(number):
            (daemon.root / "flows" / f"flow-{n}.yaml").write_text(own_flow(sink, n))
        lines = []
        for name in ("first start", "restart"):
            began = time.monotonic()
            daemon.start()
            await daemon.send(f"flow-{number - 1}", [0], 1)
            lines.append(f"{name} {time.monotonic() - began:.2f} s ({cpu_seconds(daemon):.2f} s of CPU)")
            assert (daemon.root / "log").read_text().count(f"serving {number} flows") == len(lines)
            daemon.kill()
        return f"{number:,} flows, until the last acknowledges a message: {', '.join(lines)}"


async def flows(sink, scale):
    lines = []
    for number in (1, int(1000 * scale)):
        with serving({f"flow-{n}.yaml": own_flow(sink, n) for n in range(number)}) as daemon:
            await daemon.send("flow-0", [0], 1)
            await asyncio.sleep(2)
            cpu = cpu_seconds(daemon)
            await asyncio.sleep(20)
            idle = (cpu_seconds(daemon) - cpu) / 20
            lines.append(f"{number:,}: {idle:.2%} of a core, {megabytes(daemon, 'Pss'):.0f} MB PSS")
    return "; ".join(lines)


async def keys(_sink, scale):
    count, flow = int(1_000_000 * scale), f"key: input.id\n{PARK}"
    with serving({"fuseway.yaml": RAISED_LIMITS, "park.yaml": flow}) as daemon:

        async def restarted(number):
            daemon.kill()
            daemon.start()
            await daemon.send("park", [number], 1)
            await until(lambda: not daemon.runs()["queued"] + daemon.runs()["running"])
            return megabytes(daemon, "Pss_Anon", only_host=True)

        before = await restarted("first")
        daemon.kill()
        with closing(Store(daemon.root / "data")) as stored:
            with stored.reading() as tx:
                original = runs.get(tx, next(runs.newest_ids(tx)))
            multiply(stored, original, count, RunIds(stored.tag, original.id))
        after = await restarted("last")
        await daemon.send("park", ["first"], 1)
        await asyncio.sleep(0.5)
        assert (daemon.runs()["waiting"], daemon.runs()["queued"]) == (count + 2, 1), "a held key was not obeyed"
        return f"{count:,} parked runs, each with its own key, add {after - before:.1f} MB that is not mapped file"


async def waits(_sink, scale):
    count, step = int(100_000 * scale), "set: {n: '{{ input.id }}'}"
    with serving({"fuseway.yaml": RAISED_LIMITS, "new.yaml": f"on: webhook\nsteps: [{step}]"}) as daemon:
        await daemon.rate("new", 100)
        cpu = cpu_seconds(daemon)
        new_s = count / await daemon.rate("new", count)
        new_cpu = cpu_seconds(daemon) - cpu
    due = time.time() + 4 + new_s * 1.7
    flow = f"on: webhook\nsteps: [wait: {{until: {due}}}, {step}]"
    with serving({"fuseway.yaml": RAISED_LIMITS, "park.yaml": flow}) as daemon:
        await daemon.send("park", range(count))
        await until(lambda: daemon.runs()["waiting"] == count or time.time() > due)
        assert time.time() < due, "they were not all parked in time"
        cpu = cpu_seconds(daemon)
        await asyncio.sleep(due - time.time())
        answers, completed = [], 0
        while completed < count:
            await asyncio.sleep(0.03)
            began = time.monotonic()
            completed = daemon.runs()["completed"]
            answers.append((time.monotonic() - began) * 1000)
        due_s = time.time() - due
        return (
            f"{count:,} due at once ended in {due_s:.1f} s ({cpu_seconds(daemon) - cpu:.1f} s of CPU), "
            f"{due_s / new_s:.2f} times the {new_s:.1f} s ({new_cpu:.1f}) of as many new runs; "
            f"the API: {spread(answers)}"
        )


async def beside(files, load):
    """What a quiet flow sees while `load(daemon)` keeps the flow `loud` at work."""
    with serving({"fuseway.yaml": RAISED_LIMITS, **files}) as daemon:
        # In a process of its own, or the load's own client and sink would delay what it sees.
        with ProcessPoolExecutor(1, get_context("spawn")) as aside:
            loading = asyncio.create_task(load(daemon))
            await asyncio.sleep(3)
            before, began = daemon.runs()["completed"], time.time()
            acks, times = await asyncio.wrap_future(aside.submit(probe, daemon.url, daemon.token))
        assert not loading.done(), loading.exception()
        loading.cancel()
        counted = daemon.runs()
        assert not counted["failed"], daemon.api("GET", "/api/runs?status=failed&limit=1")
        rate = (counted["completed"] - before - PROBES) / (time.time() - began)
        return f"beside {rate:,.1f} runs a second: ack {spread(acks)}; call {spread(times)}"


async def keep_running(count, daemon):
    """As many again wait in the queue, so that the flow never rests."""
    while True:
        counted = await asyncio.to_thread(daemon.runs)
        await daemon.send("loud", range(2 * count + 1 - counted["running"] - counted["queued"]), 1)
        await asyncio.sleep(0.1)


async def flood(sink, scale):
    def load(daemon):
        return daemon.send("loud", range(10**9), max(int(64 * scale), 1), may_be_refused=True)

    return await beside({"loud.yaml": flows_for(sink)["pipeline.yaml"]}, load)


async def loop(_sink, _scale):
    return await beside({"loud.yaml": BUSY_LOOP}, partial(keep_running, 2))


async def reply(_sink, scale):
    """JSON with nearly as many parts as a value may have."""
    body = json.dumps([{"id": n, "name": f"item {n}", "tags": ["a", "b"]} for n in range(int(160_000 * scale))])
    answer = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    class Partner(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport = transport

        def data_received(self, _request):
            self.transport.write(answer)

    with closing(await asyncio.get_running_loop().create_server(Partner, "127.0.0.1", 0)) as server:
        flow = HUGE_REPLY % server.sockets[0].getsockname()[1]
        return f"{len(body) / 1e6:.1f} MB each, {await beside({'loud.yaml': flow}, partial(keep_running, 1))}"


def probe(url, token):
    daemon = Daemon(None, ())
    daemon.url, daemon.token = url, token

    async def one_by_one():
        sink, connection, acks, times = await Sink().start(), await daemon.connect(), [], []
        daemon.api("PUT", "/api/flows/quiet", flows_for(sink)["pipeline.yaml"].encode())
        for number in range(PROBES):
            sent = time.time()
            assert await connection.post("/hooks/quiet", BODY % number) == 202
            acks.append((time.time() - sent) * 1000)
            await sink.wait(number + 1)
            times.append((sink.arrivals[number] - sent) * 1000)
            await asyncio.sleep(0.005)
        return acks[10:], times[10:]

    return uvloop.run(one_by_one())


def spread(times):
    return f"p50 {percentile(times, 50):.0f} ms, p99 {percentile(times, 99):.0f} ms, at most {max(times):.0f} ms"


async def main():
    cases = {case.__name__: case for case in (store, finding, rehearsal, start, flows, keys, waits, flood, loop, reply)}
    for name in [name for name in sys.argv[1:] if name != "--tenth"] or cases:
        print(f"{name}: {await cases[name](await Sink().start(), 0.1 if '--tenth' in sys.argv else 1)}")


if __name__ == "__main__":
    uvloop.run(main())
