"""Kills and freezes a real host and its processes under load. The senders and the partner keep the books."""

import os
import random
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx

from support.books import check_books
from support.broker import Broker
from support.daemon import Daemon
from support.partner import Partner
from support.waiting import until

from .ledger import Ledger

LEASE_S = 3
SETTINGS = """
engine: {lease: %ds}
limits: {concurrent_runs: 8, runs_per_minute: 1000000, waiting_runs: 100000, max_age: 1h,
         device_commands_per_minute: 100000}
connections: {db: "sqlite:///%s"}
mqtt: {url: "%s"}
"""
# The ledger wants three calls of each run, and a count that no other run of the flow has.
COUNT = "{id: count, memory: {add: runs}}, set: {n: '{{ steps.count }}'}"
BODY = "{flow: '{{ run.flow }}', id: '{{ input.id }}', key: null, run: '{{ run.id }}', n: '{{ vars.n }}', call: %d}"
FIRST, SECOND, THIRD = (f"http: {{url: PARTNER/call, json: {BODY % call}}}" for call in (1, 2, 3))
FUNCTION = "python: {call: 'calls:post', args: {body: %s}}"
FILES = {
    "pay": f"""
        on: webhook
        steps: [{COUNT}, {FIRST},
          parallel: {{call: [{SECOND}], tell: [wait: 20ms, emit: {{event: paid, data: "{{{{ input }}}}"}}]}}, {THIRD}]
    """,
    "note": f"""
        on: {{event: paid}}
        steps: [{COUNT}, {FIRST}, {SECOND}, run_flow: {{flow: work, input: "{{{{ input }}}}", wait: true}}, {THIRD}]
    """,
    "work": f"""
        limits: {{concurrent_runs: 2}}
        steps: [{COUNT}, {FIRST}, {FUNCTION % (BODY % 2)}, {FUNCTION % (BODY % 3)}]
    """,
    "insert": f"""
        on: webhook
        steps:
          - if: input.n is not defined
            then:
              - id: row
                sql:
                  connection: db
                  query: INSERT INTO paid (message) VALUES (:id) RETURNING n
                  params: {{id: "{{{{ input.id }}}}"}}
                  once: true
              - continue_as_new: {{input: {{id: "{{{{ input.id }}}}", n: "{{{{ steps.row.rows[0].n }}}}"}}}}
          - set: {{n: "{{{{ input.n }}}}"}}
          - {FIRST}
          - {SECOND}
          - {THIRD}
    """,
    "reading": f"""
        on: {{device: {{topic: devices/+/messages}}}}
        steps: [{COUNT}, {FIRST}, publish: {{topic: echo, payload: "{{{{ input.id }}}}", ttl: 1h}}, {SECOND}, {THIRD}]
    """,
    "calls.py": """
        import json
        from http.client import HTTPConnection

        from fuseway import step

        def post(body):
            partner = HTTPConnection("PARTNER".removeprefix("http://"))
            partner.request("POST", "/call", json.dumps(body).encode(), {"Idempotency-Key": step.idempotency_key()})
            partner.getresponse().read()
            partner.close()
    """,
}
STARTED_BY = {"pay": ("pay", "note", "work"), "insert": ("insert",), "reading": ("reading",)}
# A solo process runs a function, or a run's last attempt.
TARGETS = {"host": 1, "worker": 4, "solo process": 3}
_KINDS = {"worker": "shared", "solo process": "solo"}
_SHARE_FROZEN, _SHARE_AT_ONCE = 0.1, 0.2


class Chaos:
    def __init__(self, daemon, partner, broker, seed):
        self.daemon, self.broker, self.random = daemon, broker, random.Random(seed)
        self.ledger, self.kills, self.freezes = Ledger(), Counter(), Counter()
        self._database, self._over = daemon.root / "shop.db", threading.Event()
        self._device = broker.device().subscribe("echo")
        self._silent, self._log_read, self._striking = 0, 0, threading.Lock()
        partner.replies["/call"] = self._answer

    def _answer(self, call):
        """On a crowded machine, a worker can miss its lease unfrozen. The host then kills it, which is a fault too."""
        if self._striking.acquire(blocking=False):
            try:
                with open(self.daemon.root / "log", "rb") as log:
                    log.seek(self._log_read)
                    silent, self._log_read = log.read().count(b"(lease_expired)"), log.tell()
                if silent:
                    self._silent += silent
                    self.ledger.fault_ends()
            finally:
                self._striking.release()
        return self.ledger.answer(call)

    def _post(self, flow):
        """As a careful sender: again, with the same key, until it is acknowledged."""
        with self.daemon.client_for() as client:
            for number in self._numbers():
                while True:
                    with suppress(httpx.TransportError):
                        key = {"Idempotency-Key": str(number)}
                        if (reply := client.post(f"/hooks/{flow}", json={"id": number}, headers=key)).is_success:
                            break
                    time.sleep(0.05)
                for started in STARTED_BY[flow]:
                    self.ledger.acknowledge(started, number, reply.json()["run"] if started == flow else None)

    def _publish(self, flow):
        for number in self._numbers():
            self._device.publish(f"devices/d{number % 5}/messages", {"id": number, "message_id": number})
            self.ledger.acknowledge(flow, number)

    def _numbers(self):
        for number in count():
            yield number
            if self._over.wait(0.35):
                return

    def _victim(self, target):
        """A busy one if there is one. The host may still list a process that has died."""
        host = self.daemon.process.pid
        if target == "host":
            return host
        found = [one for one in self.daemon.workers() if one["kind"] == _KINDS[target] and _is_child(one["pid"], host)]
        time.sleep(0 if found else 0.1)  # the status is costly to ask for
        return found and self.random.choice([one for one in found if one["runs"]] or found)["pid"]

    def _strike(self):
        (target,) = self.random.choices(list(TARGETS), list(TARGETS.values()))
        freezes, host = self.random.random() < _SHARE_FROZEN, self.daemon.process.pid
        pid = until(lambda: self._victim(target), f"a {target}")
        with self._fault(), suppress(ProcessLookupError):  # the host ends a worker that stays frozen past its lease
            if freezes:
                os.kill(pid, signal.SIGSTOP)
                self.freezes[target] += 1
                time.sleep(self.random.choice((0.1, 0.4, LEASE_S + 0.3)))
                os.kill(pid, signal.SIGCONT)
            elif target == "host":
                self.daemon.restart("--workers", "2")
                self.kills[target] += 1
            else:
                os.kill(pid, signal.SIGKILL)
                self.kills[target] += 1
                until(lambda: not _is_child(pid, host), f"the {target} to die")

    @contextmanager
    def _fault(self):
        with self._striking:
            self.ledger.fault_begins()
            yield
            time.sleep(0.15)  # for the partner to read what the victim had sent
            self.ledger.fault_ends()

    def _wait_for_work(self):
        """Each fault meets a daemon that is making calls. Most let it catch up first, or its queues would only grow."""

        def has_caught_up():
            time.sleep(0.1)
            counts = self.daemon.counts()
            return counts["queued"] + counts["running"] <= 6

        if self.random.random() > _SHARE_AT_ONCE:
            until(has_caught_up, "the daemon to catch up", 120)
        goal = len(self.ledger.arrivals) + self.random.randint(1, 10)
        until(lambda: len(self.ledger.arrivals) >= goal, "the calls to go on")

    def run(self, kills):
        daemon = self.daemon
        self._query("CREATE TABLE paid (n INTEGER PRIMARY KEY, message INT)")
        daemon.start("--workers", "2", fuseway=SETTINGS % (LEASE_S, self._database, self.broker.url), **FILES)
        until(lambda: (daemon.get("/api/status")["mqtt"] or {}).get("connected"), "the subscription")
        jobs = {"pay": self._post, "insert": self._post, "reading": self._publish}
        senders = [threading.Thread(target=job, args=(flow,), daemon=True) for flow, job in jobs.items()]
        for sender in senders:
            sender.start()
        while (before := self.kills.total()) < kills:
            self._wait_for_work()
            self._strike()
            assert not self.ledger.violations, self.ledger.violations
            if self.kills.total() // 100 > before // 100:
                print(f"{self.kills.total()} kills, {len(self.ledger.arrivals):,} calls", flush=True)
        assert all(sender.is_alive() for sender in senders), "a sender gave up"
        self._over.set()
        until(lambda: not any(sender.is_alive() for sender in senders), "the last acknowledgements")
        return self._audit(self._finish())

    def _finish(self):
        """A run that is hit three times fails, with its parent, and a person retries it. Nothing else may fail."""
        daemon, ledger, retried = self.daemon, self.ledger, []

        def left():
            counts = daemon.counts()
            busy = {status: counts[status] for status in ("queued", "running", "waiting") if counts[status]}
            if not busy and (failed := daemon.items("/api/runs", status="failed")):
                assert {run["error"]["code"] for run in failed} <= {"run_died", "child_failed"}, failed
                retried.extend(failed)
                daemon.post("/api/runs/retry", {})
                busy = {"retried": len(retried)}
            unfinished = {flow: ledger.unfinished(flow, sent) for flow, sent in ledger.acknowledged.items()}
            return busy | {flow: messages for flow, messages in unfinished.items() if messages}

        while now := left():
            until(lambda now=now: left() != now, f"these runs and messages to move: {now}")
        return len(retried)

    def _audit(self, retried):
        ledger = self.ledger
        assert not ledger.violations, ledger.violations
        runs = {flow: ledger.close(flow) for flows in STARTED_BY.values() for flow in flows}
        rows = {(body["n"], body["id"]) for *_, body in ledger.arrivals if body["flow"] == "insert"}
        assert self._query("SELECT n, message FROM paid ORDER BY n") == sorted(rows), "the table has other rows"
        readings = set(ledger.acknowledged["reading"])
        until(lambda: {int(echo.payload) for echo in self._device.received} == readings, "an echo of each reading")
        check_books(self.daemon, accepted=sum(runs.values()))  # Fuseway's own counts must agree with ours
        assert "Traceback" not in self.daemon.log, self.daemon.log
        return (
            f"{_listed(self.kills, 'kills')}\n{_listed(self.freezes, 'freezes')}\n"
            f"{self._silent} workers, frozen or not, were ended by the host for missing their lease\n"
            f"{_listed(Counter(runs), 'runs, each made once')}\n"
            f"{ledger.repeats:,} calls were cut and repeated with their keys; {retried} runs needed a Retry"
        )

    def _query(self, sql):
        with closing(sqlite3.connect(self._database)) as database:
            return database.execute(sql).fetchall()


def _is_child(pid, parent):
    with suppress(OSError):
        state, its_parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[:2]
        return state != "Z" and int(its_parent) == parent
    return False


def _listed(counts, what):
    return f"{counts.total():,} {what}: " + ", ".join(f"{name} {number:,}" for name, number in sorted(counts.items()))


def main(kills=1000, seed=None):
    seed = random.randrange(10**6) if seed is None else seed
    print(f"{kills} kills, seed {seed}", flush=True)
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="fuseway-chaos-") as root,
        closing(Partner()) as partner,
        closing(Daemon(Path(root), partner.url)) as daemon,
    ):
        # Without cached bytecode, most of the time would go to compiling at each start.
        daemon.env.pop("PYTHONDONTWRITEBYTECODE", None)
        broker = Broker(Path(root, "broker"))
        try:
            print(Chaos(daemon, partner, broker.start(), seed).run(kills))
        except BaseException:
            print(f"The daemon's log ends:\n{daemon.log[-4000:]}", file=sys.stderr)
            raise
        finally:
            broker.stop()
    print(f"It took {(time.monotonic() - began) / 60:.1f} minutes")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
