"""Destroys, freezes and cuts off three real hosts under load, and kills their NATS servers."""

import json
import os
import random
import shutil
import signal
import ssl
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx

from support.fleet import Fleet
from support.nats_servers import NatsServers
from support.partner import Partner
from support.waiting import until

from .ledger import Ledger

FAILOVER_S, PATIENCE_S, KEYS = 2, 60, 4
SETTINGS = "durability: replicated\nlimits: {runs_per_minute: 1000000, waiting_runs: 100000, max_age: 1h}"


def _flow(name, head, between, key="null"):
    def call(number):
        body = f"flow: {name}, call: {number}, key: {key}, id: '{{{{ input.id }}}}', run: '{{{{ run.id }}}}'"
        return f"{{http: {{url: PARTNER/call, json: {{{body}, n: '{{{{ steps.count }}}}'}}}}}}"

    return f"{head}\nsteps: [{{id: count, memory: {{add: runs}}}}, {call(1)}, {call(2)}, {between}, {call(3)}]"


_HOOK, _KEY = "on: {webhook: {identity: '{{ input.id }}'}}", "'{{ input.key }}'"
FLOWS = {
    "pay": _flow("pay", f"{_HOOK}\nkey: {_KEY}", "{emit: {event: paid, data: '{{ input }}'}}", _KEY),
    "note": _flow("note", "on: {event: paid}", "{wait: 300ms}"),
    "park": _flow("park", _HOOK, "{wait: {signal: go}}"),
}


class ClusterChaos:
    def __init__(self, fleet, partner, seed):
        self.fleet, self.random, self.ledger, self.faults = fleet, random.Random(seed), Ledger(), Counter()
        self._numbers, self._names, self._over = count(), (f"h{number}" for number in count()), threading.Event()
        self._hosts, self._signalled = {}, set()
        self._client = httpx.Client(timeout=3, trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        partner.replies["/call"] = self.ledger.answer

    # The load

    def _post(self, path, body, key=None):
        """As a careful sender behind a load balancer: to any host, faulty or not, until one acknowledges it."""
        give_up_at, last = time.monotonic() + PATIENCE_S, None
        while time.monotonic() < give_up_at:
            host = random.choice(list(self._hosts.values()))
            headers = {"Authorization": f"Bearer {host.token}", "Idempotency-Key": key} if key else {}
            with suppress(httpx.TransportError):
                last = self._client.post(host.url + path, json=body, headers=headers)
                if last.status_code == 202:
                    return last.json()
                assert last.status_code == 503, f"{path} got {last.status_code} {last.text}"
            time.sleep(0.05)
        raise AssertionError(f"{path} was not acknowledged in {PATIENCE_S} s; the last answer: {last and last.text}")

    def _send(self, flow, key):
        """A key has one sender, so its messages are acknowledged in the order of their numbers."""
        try:
            while not self._over.wait(0.25):
                number = next(self._numbers)
                self.ledger.acknowledge(flow, number, self._post(f"/hooks/{flow}", {"id": number, "key": key})["run"])
                if flow == "pay":
                    self.ledger.acknowledge("note", number)
        except Exception as error:
            self.ledger.violations.append(str(error))

    def _signal(self, messages):
        for message in sorted(set(messages) - self._signalled):
            self._post(f"/api/runs/{self.ledger.acknowledged['park'][message]}/signals/go", None, key=str(message))
            self._signalled.add(message)

    def _until(self, condition, what):
        until(lambda: self.ledger.violations or condition(), what, PATIENCE_S)
        assert not self.ledger.violations, self.ledger.violations[0]

    def _finish(self, flow, messages):
        try:
            self._until(lambda: not self.ledger.unfinished(flow, messages), f"the runs of {flow}")
        except AssertionError as error:
            raise AssertionError(f"{error}; unfinished in {flow}: {self.ledger.unfinished(flow, messages)}") from None

    def _see_work_go_on(self):
        """Each flow must acknowledge a message that is sent from now on, and all that is not parked must end."""
        mark = next(self._numbers)
        self._until(lambda: all(max(self.ledger.messages(flow), default=0) > mark for flow in FLOWS), "new messages")
        for flow, messages in [(flow, self.ledger.messages(flow)) for flow in ("pay", "note")]:
            self._finish(flow, messages)

    # The faults. Each lasts until the others have been seen to work without it.

    def _add(self, name):
        cluster = {"failover_after": f"{FAILOVER_S}s"}
        self._hosts[name] = self.fleet.add(name, SETTINGS, cluster, via_proxies=True, **FLOWS)

    def _victim(self):
        homes = [flow["home"] for flow in next(iter(self._hosts.values())).get("/api/flows")["items"]]
        homes = [home for home in homes if home in self._hosts]
        return self.random.choice(homes if homes and self.random.random() < 0.9 else sorted(self._hosts))

    @contextmanager
    def _host_lost(self):
        host = self._hosts[name := self._victim()]
        _signal_all([host.process.pid, *(worker["pid"] for worker in host.workers())], signal.SIGKILL)
        host.process.wait()
        shutil.rmtree(host.data)
        yield name
        if self.random.random() < 0.7:
            host.start()
        else:
            del self._hosts[name]
            self._add(next(self._names))

    @contextmanager
    def _host_frozen(self):
        host = self._hosts[name := self._victim()]
        workers = [worker["pid"] for worker in host.workers()] * self.random.randrange(2)
        _signal_all([host.process.pid, *workers], signal.SIGSTOP)
        try:
            time.sleep(FAILOVER_S)
            yield name + " with its workers" * bool(workers)
        finally:
            _signal_all([host.process.pid, *workers], signal.SIGCONT)

    @contextmanager
    def _host_cut_off(self):
        self.fleet.cut(name := self._victim())
        time.sleep(FAILOVER_S)
        yield name
        self.fleet.mend(name)

    @contextmanager
    def _server_killed(self):
        nats = self.fleet.nats
        leader = nats.leaders()["streams"].get("fuseway-log-default")
        node = leader if leader is not None and self.random.random() < 0.7 else self.random.randrange(3)
        if stuck := nats.unhealthy():  # to kill another would leave no majority
            node = stuck[0]
        nats.kill(node)
        yield f"n{node}" + ", the leader of the logs" * (node == leader) + ", which was not healthy" * bool(stuck)
        nats.start(node)

    def _round(self, fault):
        parked, began = self.ledger.messages("park"), time.monotonic()
        self.ledger.fault_begins()
        with fault() as victim:
            self._see_work_go_on()
            seconds = time.monotonic() - began
        self._signal(parked)
        self._finish("park", parked)
        self.fleet.together()
        self._see_work_go_on()
        self.ledger.fault_ends()
        self.faults[name := fault.__name__.replace("_", " ").strip()] += 1
        return f"{name} ({victim}), caught up after {seconds:.1f} s"

    def run(self, rounds):
        for _ in range(3):
            self._add(next(self._names))
        self.fleet.together()
        loads = [("park", None), *(("pay", f"k{key}") for key in range(KEYS))]
        senders = [threading.Thread(target=self._send, args=load, daemon=True) for load in loads]
        for sender in senders:
            sender.start()
        faults, due = (self._host_lost, self._host_frozen, self._host_cut_off, self._server_killed), []
        try:
            self._see_work_go_on()
            for number in range(1, rounds + 1):
                due = due or self.random.sample(faults, len(faults))
                time.sleep(self.random.uniform(0, 0.5))
                print(f"{time.strftime('%X')} round {number}: ", end="", flush=True)
                print(f"{self._round(due.pop())}; {self.ledger.repeats} calls repeated so far", flush=True)
        finally:
            self._over.set()
        for sender in senders:
            sender.join()
        return self._audit()

    def _audit(self):
        ledger, totals = self.ledger, {}
        self._signal(ledger.messages("park"))
        for flow in FLOWS:
            self._finish(flow, ledger.messages(flow))
        hosts = list(self._hosts.values())
        self._until(
            lambda: not any(host.counts()[s] for host in hosts for s in ("queued", "running", "waiting")), "rest"
        )
        for flow in FLOWS:
            totals[flow] = ledger.close(flow)
            assert hosts[0].items(f"/api/flows/{flow}/memory")[0]["value"] == totals[flow], f"the counter of {flow}"
        for name, host in self.fleet.daemons.items():
            assert "Traceback" not in host.log, f"the log of {name} has a traceback"
        self._client.close()
        return f"each message ran once ({totals}); {ledger.repeats} calls in flight were repeated with their keys"


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def main(rounds=100, seed=None):
    seed = random.randrange(10**6) if seed is None else seed
    root = Path(tempfile.mkdtemp(prefix="fuseway-chaos-"))
    print(f"{rounds} rounds, seed {seed}; {root} is kept if a check fails", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(Partner()) as partner, closing(NatsServers(root / "nats", 3, synced=True)) as nats:
        print(f"NATS {nats.version}", flush=True)
        chaos = ClusterChaos(fleet := Fleet(root, partner.url, nats), partner, seed)
        try:
            print(chaos.run(rounds))
        finally:
            for host in fleet.daemons.values():
                host.close()
            (root / "calls").write_text("".join(f"{json.dumps(one)}\n" for one in chaos.ledger.arrivals[:]))
    print(", ".join(f"{number} {fault}" for fault, number in sorted(chaos.faults.items())))
    shutil.rmtree(root)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
