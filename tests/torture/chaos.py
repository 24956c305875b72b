"""Kills and freezes a real host and its workers under load, then checks the books from outside."""

import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import httpx

from support.books import check_books
from support.daemon import Daemon
from support.partner import Partner
from support.waiting import until

FILES = {
    "fuseway": """
        engine: {lease: 1s}
        limits: {concurrent_runs: 8, runs_per_minute: 1000000, waiting_runs: 100000, max_age: 1h}
    """,
    "pay": """
        on: webhook
        steps:
          - {id: count, memory: {add: runs}}
          - {id: first, http: {url: PARTNER/first, json: "{{ input }}"}}
          - parallel:
              call: [{id: second, http: {url: PARTNER/second, json: "{{ input }}"}}]
              tell: [wait: 20ms, emit: {event: paid, data: "{{ input }}"}]
          - return: "{{ steps.count }}"
    """,
    "note": """
        on: {event: paid}
        limits: {concurrent_runs: 2}
        steps: [{id: count, memory: {add: runs}}, {if: input % 8 == 0, then: [run_flow: {flow: slow, wait: true}]}]
    """,
    "slow": "limits: {concurrent_runs: 1}\nsteps: [python: 'naps:nap']",
    "naps.py": "import time\n\ndef nap():\n    time.sleep(0.01)",
}


class Chaos:
    def __init__(self, daemon, partner, seed):
        self.daemon, self.partner, self.random = daemon, partner, random.Random(seed)
        self.acknowledged, self.arrivals, self.faults = {}, defaultdict(list), Counter()
        self._numbers, self._over = count(), threading.Event()
        partner.replies = dict.fromkeys(("/first", "/second"), self._answer)

    def _answer(self, call):
        self.arrivals[call.json, call.path[1:]].append((time.time(), call.key))
        time.sleep(0.01)
        return 200

    def _send(self):
        """As a careful sender: again, with the same key, until it is acknowledged."""
        with self.daemon.client_for() as client:
            while not self._over.wait(0.04):
                number = next(self._numbers)
                while number not in self.acknowledged:
                    with suppress(httpx.TransportError):
                        reply = client.post("/hooks/pay", json=number, headers={"Idempotency-Key": str(number)})
                        if reply.status_code == 202:
                            self.acknowledged[number] = reply.json()["run"]
                    time.sleep(0.02 * (number not in self.acknowledged))

    def _strike(self):
        daemon, choose = self.daemon, self.random.choice
        target, fault = choose(("worker", "worker", "host")), choose(("killed", "frozen"))
        workers = daemon.workers()
        pid = (
            daemon.process.pid
            if target == "host"
            else choose([one for one in workers if one["runs"]] or workers)["pid"]
        )
        self.faults[f"{target} {fault}"] += 1
        if (target, fault) == ("host", "killed"):
            daemon.restart("--workers", "2")
            return
        with suppress(ProcessLookupError):  # the host ends a worker that stays frozen past its lease
            os.kill(pid, signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
            if fault == "frozen":
                time.sleep(choose((0.1, 0.4, 1.3)))
                os.kill(pid, signal.SIGCONT)

    def run(self, faults):
        self.daemon.start("--workers", "2", **FILES)
        senders = [threading.Thread(target=self._send, daemon=True) for _ in range(2)]
        for sender in senders:
            sender.start()
        for _ in range(faults):
            time.sleep(self.random.uniform(0.05, 0.5))
            self._strike()
        self._over.set()
        for sender in senders:
            sender.join(60)
        return self._audit(self._replay_what_died())

    def _replay_what_died(self):
        """A run that is hit three times becomes a dead letter, and its parent fails. Nothing else may fail."""
        daemon, replayed = self.daemon, 0
        while True:
            until(lambda: not any(daemon.counts()[status] for status in ("queued", "running", "waiting")), "rest", 300)
            check_books(daemon)
            if not (failed := daemon.items("/api/runs", status="failed")):
                return replayed
            assert {run["error"]["code"] for run in failed} <= {"run_died", "child_failed"}, failed
            replayed += len(failed)
            daemon.post("/api/runs/retry", {})

    def _audit(self, replayed):
        daemon, total = self.daemon, len(self.acknowledged)
        runs = daemon.items("/api/runs")
        expected = {"pay": total, "note": total, "slow": sum(number % 8 == 0 for number in self.acknowledged)}
        assert Counter(run["flow"] for run in runs if run["status"] == "completed") == expected
        check_books(daemon, accepted=sum(expected.values()))
        assert sorted(run["output"] for run in runs if run["flow"] == "pay") == list(range(1, total + 1))
        assert [daemon.items(f"/api/flows/{flow}/memory")[0]["value"] for flow in ("pay", "note")] == [total] * 2
        for number, run in self.acknowledged.items():
            steps = {step["id"]: step for step in daemon.run(run)["steps"]}
            for name in ("first", "second"):
                times, keys = zip(*self.arrivals[number, name], strict=True)
                assert len(set(keys)) == 1, f"the run {run} called with two keys"
                ended_at = datetime.fromisoformat(steps[name]["started_at"]).timestamp() + steps[name]["seconds"]
                assert sum(at > ended_at + 0.002 for at in times) == 0, f"the run {run} repeated a journaled call"
        assert "Traceback" not in daemon.log
        repeated = len(self.partner.calls) - 2 * total
        return (
            f"{total:,} messages each ended once; {repeated} calls were cut and repeated; {replayed} runs were retried"
        )


def main(faults=200, seed=None):
    seed = random.randrange(10**6) if seed is None else seed
    print(f"{faults} faults, seed {seed}")
    with (
        tempfile.TemporaryDirectory(prefix="fuseway-chaos-") as root,
        closing(Partner()) as partner,
        closing(Daemon(Path(root), partner.url)) as daemon,
    ):
        chaos = Chaos(daemon, partner, seed)
        print(chaos.run(faults))
        print(", ".join(f"{number} {fault}" for fault, number in sorted(chaos.faults.items())))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
