"""The host with much of something: `bin/bench scale [store|finding|rehearsal|flows|waits|flood] [--tenth]`."""

import asyncio
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import islice
from multiprocessing import get_context

import uvloop
from harness import BODY, RAISED_LIMITS, Daemon, Sink, cpu_seconds, flows_for, megabytes, percentile, serving, until
from msgspec.structs import replace

from fuseway.actors.state.run_ids import RunIds
from fuseway.storage.store import Store
from fuseway.storage.tables import counts, deadlines, inputs, journals, labels, retention_index, runs

PARK = "on: webhook\nsteps: [wait: 30d, return: 1]"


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


async def flows(sink, scale):
    lines = []
    for number in (1, int(1000 * scale)):
        began = time.monotonic()
        with serving({f"flow-{n}.yaml": flows_for(sink)["pipeline.yaml"] + f"# {n}" for n in range(number)}) as daemon:
            first_s = time.monotonic() - began
            await daemon.rate("flow-0", 1)
            await asyncio.sleep(2)
            cpu = cpu_seconds(daemon)
            await asyncio.sleep(20)
            idle = (cpu_seconds(daemon) - cpu) / 20
            lines.append(
                f"{number:,}: {idle:.2%} of a core, {megabytes(daemon, 'Pss'):.0f} MB PSS, up in {first_s:.1f} s"
            )
    return "; ".join(lines)


async def waits(_sink, scale):
    count = int(100_000 * scale)
    due = time.time() + 5 + count / 1800
    with serving(
        {"fuseway.yaml": RAISED_LIMITS, "park.yaml": f"on: webhook\nsteps: [wait: {{until: {due}}}]"}
    ) as daemon:
        await daemon.send("park", range(count))
        await until(lambda: daemon.runs()["waiting"] == count or time.time() > due)
        assert time.time() < due, "they were not all parked in time"
        await asyncio.sleep(due - time.time())
        answers, completed = [], 0
        while completed < count:
            began = time.monotonic()
            completed = daemon.runs()["completed"]
            answers.append((time.monotonic() - began) * 1000)
            await asyncio.sleep(0.05)
        return f"{count:,} due at once had all ended after {time.time() - due:.1f} s; the API: {spread(answers)}"


async def flood(sink, scale):
    connections = max(int(64 * scale), 1)
    with serving({"fuseway.yaml": RAISED_LIMITS, **flows_for(sink)}) as daemon:
        # In a process of its own, or the flood's own client and sink would delay what it sees.
        with ProcessPoolExecutor(1, get_context("spawn")) as aside:
            flooding = asyncio.create_task(daemon.send("pipeline", range(10**9), connections, may_be_refused=True))
            await asyncio.sleep(3)
            calls, began = len(sink.arrivals), time.time()
            acks, times = await asyncio.wrap_future(aside.submit(probe, daemon.url, daemon.token))
        flooding.cancel()
        rate = (len(sink.arrivals) - calls) / (time.time() - began)
        return (
            f"beside {connections} connections and {rate:,.0f} runs a second: ack {spread(acks)}; call {spread(times)}"
        )


def probe(url, token):
    daemon = Daemon(None, ())
    daemon.url, daemon.token = url, token

    async def one_by_one():
        sink, connection, acks, times = await Sink().start(), await daemon.connect(), [], []
        daemon.api("PUT", "/api/flows/quiet", flows_for(sink)["pipeline.yaml"].encode())
        for number in range(510):
            sent = time.time()
            assert await connection.post("/hooks/quiet", BODY % number) == 202
            acks.append((time.time() - sent) * 1000)
            await sink.wait(number + 1)
            times.append((sink.arrivals[number] - sent) * 1000)
        return acks[10:], times[10:]

    return uvloop.run(one_by_one())


def spread(times):
    return f"p50 {percentile(times, 50):.0f} ms, p99 {percentile(times, 99):.0f} ms, at most {max(times):.0f} ms"


async def main():
    cases = {case.__name__: case for case in (store, finding, rehearsal, flows, waits, flood)}
    for name in [name for name in sys.argv[1:] if name != "--tenth"] or cases:
        print(f"{name}: {await cases[name](await Sink().start(), 0.1 if '--tenth' in sys.argv else 1)}")


if __name__ == "__main__":
    uvloop.run(main())
