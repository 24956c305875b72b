"""A steady mixed load with deploys all along, which must leave the daemon level: `bin/bench soak [MINUTES]`.

The first quarter is for warming up. In a soak of under 5 minutes, the store is still filling after it.
"""

import asyncio
import json
import os
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from statistics import median
from urllib.parse import parse_qsl

import uvloop
from harness import Sink, cpu_seconds, megabytes, processes_of, serving, until

SETTINGS = """
limits: {runs_per_minute: 10000000, dead_letters: 200, message_size: 2MiB, failures_in_a_row: 10000000}
retention: {completed: 20s, failed: 20s, identities: 20s}
"""
TURNS = 100
# Each is a list of steps. REPORT is the start of the sink's URL, and EDITION changes with each deploy.
FLOWS = {
    "plain": """
      - set: {f: "{{ input.temp * 9 / 5 + 32 }}"}
      - http: {url: "REPORT", json: "{{ vars }}"}""",
    "large": """
      - set: {count: "{{ input.rows | length }}"}
      - http: {url: "REPORT", json: "{{ input }}"}""",
    "branches": """
      - parallel:
          call: [http: {url: "REPORT&part=call", json: "{{ input }}"}]
          child: [run_flow: {flow: child, input: "{{ input }}", wait: true}]
          rest: [memory: {set: "{{ input.id }}", value: 1, ttl: 5s}, wait: 1s]
      - http: {url: "REPORT", json: {}}
      - {if: input.id % 4 == 0, then: [fail: one in four]}""",
    "python": """
      - {id: code, python: "editions:edition"}
      - http: {url: "REPORT&code={{ steps.code }}", json: {}}""",
    "loop": f"""
      - for: range({TURNS})
        do: [wait: 200ms, http: {{url: "REPORT&part={{{{ item }}}}", json: {{}}}}]""",
}
PARTS = {"branches": ("call", ""), "loop": tuple(map(str, range(TURNS)))}
EACH_SECOND = {"plain": 20, "large": 0.3, "branches": 5, "python": 4, "loop": 0.15}
ROWS = [{"sku": f"item-{number}", "net": number / 4, "note": "x" * 400} for number in range(2000)]  # about 900 kB
DEPLOY_EVERY_S, CODE_EVERY_S = 10, 30
# How far the median of the last quarter may be above that of the second: a share of it, and an amount.
MAY_GROW = {
    "host MB": (0.05, 1),
    "all MB": (0.1, 0),
    "processes": (0, 2),
    "threads": (0.1, 2),
    "descriptors": (0.1, 4),
    "stored MB": (0.25, 0),
    "file MB": (0.25, 0),
}


class Soak:
    def __init__(self, sink):
        self.sink, self.sent, self.calls, self.wrong = sink, Counter(), 0, Counter()
        self.edition = self.code = 0
        self.awaited = {}
        """By flow, message and part: the editions of the flow and the code that were deployed when it was sent."""

    def files(self):
        files = {"editions.py": f"def edition():\n    return {self.code}\n"}
        for flow, steps in FLOWS.items():
            report = f"{self.sink.url}?flow={flow}&id={{{{ input.id }}}}&edition={self.edition}"
            files[f"{flow}.yaml"] = "on: webhook\nkey: input.id\nsteps:" + steps.replace("REPORT", report)
        return files

    async def deploy(self, daemon, second):
        self.edition += 1
        self.code += not second % CODE_EVERY_S
        for name, text in self.files().items():
            (daemon.root / "flows" / name).write_text(text)
        done = await asyncio.to_thread(daemon.api, "POST", "/api/deploy", b"")
        assert len(done["deployed"]) == len(FLOWS), done

    async def send(self, daemon, flow, due):
        """Sends what is due of one flow, spread over most of a second."""
        numbers = range(self.sent[flow], int(due))
        connection = await daemon.connect()
        for number in numbers:
            for part in PARTS.get(flow, ("",)):
                self.awaited[flow, number, part] = self.edition, self.code
            body = {"id": number, "temp": 21.5, "rows": ROWS if flow == "large" else []}
            reply = connection.post(f"/hooks/{flow}", json.dumps(body))
            status, _ = await asyncio.gather(reply, asyncio.sleep(0.7 / len(numbers)))
            assert status == 202, (flow, status)
            self.sent[flow] += 1
        connection.transport.close()

    def count_calls(self):
        """Gives how many are still awaited."""
        for url in self.sink.urls:
            call = dict(parse_qsl(url.decode().partition("?")[2]))
            self.calls += 1
            if not (least := self.awaited.pop((call["flow"], int(call["id"]), call.get("part", "")), None)):
                self.wrong["calls came twice"] += 1
            elif int(call["edition"]) < least[0] or int(call.get("code", least[1])) < least[1]:
                self.wrong["calls came from a flow or code that had been replaced"] += 1
        self.sink.urls.clear()
        self.sink.arrivals.clear()
        return len(self.awaited)


def measure(daemon):
    """Memory is anonymous, so it leaves out the store's mapped file."""
    processes = processes_of(daemon)

    def entries(folder):
        total = 0
        for pid in processes:
            with suppress(OSError):
                total += len(os.listdir(f"/proc/{pid}/{folder}"))
        return total

    return {
        "host MB": megabytes(daemon, "Pss_Anon", only_host=True),
        "all MB": megabytes(daemon, "Pss_Anon"),
        "processes": len(processes),
        "threads": entries("task"),
        "descriptors": entries("fd"),
        "stored MB": daemon.api("GET", "/api/status")["store_bytes"] / 1e6,
        "file MB": daemon.file_megabytes(),
    }


def grown(samples):
    for name, (share, amount) in MAY_GROW.items():
        quarter = max(len(samples[name]) // 4, 1)
        early, late = median(samples[name][quarter : 2 * quarter]), median(samples[name][-quarter:])
        limit = early * (1 + share) + amount
        print(f"{name}: {early:,.1f} in the second quarter, {late:,.1f} in the last; the limit is {limit:,.1f}")
        if late > limit:
            yield f"{name} grew"


async def main(seconds):
    soak, samples, row_s = Soak(await Sink().start()), defaultdict(list), min(max(seconds // 10, 1), 180)
    fixed = {"fuseway.yaml": SETTINGS, "child.yaml": "steps: [return: '{{ input.id }}']"}
    with serving(fixed | soak.files()) as daemon:
        print(f"Each row is the median of {row_s} s. Threads and descriptors are those of all processes.")
        print(*(f"{name:>11}" for name in ("minute", "messages", "calls", *MAY_GROW)))
        began, cpu = time.monotonic(), cpu_seconds(daemon)
        for second in range(1, seconds + 1):
            await asyncio.gather(*(soak.send(daemon, flow, second * each) for flow, each in EACH_SECOND.items()))
            soak.count_calls()
            for name, figure in (await asyncio.to_thread(measure, daemon)).items():
                samples[name].append(figure)
            if not second % row_s:
                row = (soak.sent.total(), soak.calls, *(median(samples[name][-row_s:]) for name in MAY_GROW))
                print(f"{(time.monotonic() - began) / 60:11.1f}", *(f"{one:11,.0f}" for one in row), flush=True)
            if not second % DEPLOY_EVERY_S:
                await soak.deploy(daemon, second)
            await asyncio.sleep(began + second - time.monotonic())
        took = time.monotonic() - began
        cores = (cpu_seconds(daemon) - cpu) / took
        with suppress(TimeoutError):
            await until(lambda: not soak.count_calls())
        soak.wrong["calls never came"] = len(soak.awaited)
        soak.wrong["tracebacks are in the log"] = (daemon.root / "log").read_text().count("Traceback")
    print(f"{soak.sent.total():,} messages, {soak.calls:,} calls at the sink and {soak.edition} deploys", end=" ")
    print(f"({soak.code} with changed Python) in {took / 60:.1f} minutes, on {cores:.2f} of a core")
    faults = [*grown(samples), *(f"{count:,} {what}" for what, count in soak.wrong.items() if count)]
    if took > seconds * 1.1:
        faults.append("the load fell behind its pace")
    print(f"FAILED: {'; '.join(faults)}" if faults else "PASSED: all is level, and each call came once")
    return bool(faults)


sys.exit(uvloop.run(main(int(float(sys.argv[1] if sys.argv[1:] else 20) * 60))))
