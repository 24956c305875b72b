"""Emptying a host, and the alerts that say beforehand why a replicated flow could not leave one."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event

import pytest

from support.broker import Broker
from support.waiting import until

CALL = "http: {url: PARTNER/call, query: {n: '{{ input }}'}}"
COUNT = "{id: n, memory: {add: n, value: 1}}, http: {url: PARTNER/count, query: {n: '{{ steps.n }}'}}"
FLOWS = {
    "anywhere": f"{{on: {{webhook: {{}}, device: {{topic: load}}}}, steps: [{CALL}]}}",
    "plain": f"{{on: webhook, steps: [{COUNT}]}}",
    "logged": f"{{on: webhook, durability: replicated, steps: [{COUNT.replace('/count', '/logged')}]}}",
    "parks": "steps: [http: {url: PARTNER/before}, wait: {signal: go}, return: woken]",
    "parent": "steps: [run_flow: {flow: parks, wait: true}]",
    "pinned": "{host: a, steps: []}",
    "secret": "steps: [memory: {add: n, value: 1}, http: {url: PARTNER/, query: {k: '{{ secrets.KEY }}'}}]",
    "ticking": "{on: {schedule: {every: 1s}}, steps: [http: {url: PARTNER/tick}]}",
}


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path / "broker")
    yield broker.start()
    broker.stop()


def homes(host):
    return {one["name"]: set(one["homes"]) for one in host.items("/api/hosts")}


def test_a_host_is_drained_under_load_and_no_request_fails_or_repeats(fleet, partner, broker):
    settings = f"mqtt: {{url: '{broker.url}'}}\nlimits: {{runs_per_minute: 100000}}"
    a = fleet.add("a", settings, **FLOWS)
    until(lambda: homes(a)["a"] == {"plain", "logged", "pinned", "secret"}, "the homes")
    assert a.post("/api/hosts/a/drain", expect=409)["error"]["code"] == "cannot_drain"
    parked, parent = (a.wait(a.trigger(flow), "waiting")["id"] for flow in ("parks", "parent"))
    b = fleet.add("b", settings)
    fleet.together()
    until(lambda: all((host.get("/api/status")["mqtt"] or {}).get("connected") for host in (a, b)), "the subscriptions")
    device, enough, numbers, down = broker.device(), Event(), count(), Event()

    def balance():
        rounds = 0
        while not enough.is_set():
            if not down.is_set() and a.client.get("/readyz").status_code == 503:
                for flow in ("anywhere", "plain", "logged"):  # a load balancer is always a little late
                    a.hook(flow, next(numbers) if flow == "anywhere" else None)
                rounds += 1
                down.set()
            host = b if down.is_set() else a
            for flow in ("anywhere", "plain", "logged"):
                host.hook(flow, next(numbers) if flow == "anywhere" else None)
            device.publish("load", next(numbers))
            rounds += 1
        return rounds

    with ThreadPoolExecutor(1) as thread:
        load = thread.submit(balance)
        try:
            partner.wait("/count", 10)
            said = b.cli("drain", "a").stdout
            assert down.wait(10) and "draining" in b.cli("hosts").stdout
            assert homes(b) == {"a": {"pinned", "secret"}, "b": {"plain", "logged"}}
            assert b.post("/api/hosts/b/drain", expect=409)["error"]["code"] == "cannot_drain"
            partner.wait("/tick", len(partner.to("/tick")) + 1)
            assert a.terminate() == 0
            partner.wait("/count", len(partner.to("/count")) + 10)
        finally:
            enough.set()
        rounds = load.result()

    assert "a is drained" in said and "pinned stays" in said and "parent stays" in said
    assert "secret stays, and waits while the host is down: on b, the secret KEY is not set" in said
    sent = next(numbers)
    assert Counter(int(call.query["n"]) for call in partner.wait("/call", sent)) == Counter(range(sent))
    for path in ("/count", "/logged"):
        assert sorted(int(call.query["n"]) for call in partner.wait(path, rounds)) == list(range(1, rounds + 1))
    child = next(run["id"] for run in b.items("/api/runs", flow="parks") if run["id"] != parked)
    for run in (parked, child):
        b.post(f"/api/runs/{run}/signals/go", expect=202)
        assert b.wait(run, "completed")["output"] == "woken"

    a.start()
    a.wait(parent, "completed")
    fleet.together()
    assert len(partner.to("/before")) == 2 and a.client.get("/readyz").status_code == 200
    assert b.post("/api/hosts/b/drain")["draining"] and b.client.get("/readyz").status_code == 503
    assert "takes work" in b.cli("drain", "b", "--end").stdout and b.client.get("/readyz").status_code == 200
    assert [entry["action"] for entry in b.items("/api/audit") if "drain" in entry["action"]] == [
        "end_drain",
        "drain",
        "drain",
    ]


def test_alerts_say_what_a_host_lacks_and_what_nats_cannot_promise(fleet):
    def told(kind):
        return " ".join(one["message"] for one in a.items("/api/alerts", kind=kind) if not one["resolved_at"])

    settings = "connections: {shop: {url: 'http://127.0.0.1:1', headers: {key: secrets.KEY}}}"
    flow = "{durability: replicated, steps: [python: 'tax:add', http: {connection: shop, url: /}]}"
    fleet.env["FUSEWAY_SECRET_KEY_FILE"] = str(key := fleet.root / "key")
    key.write_text("k")
    a = fleet.add("a", settings, plain="steps: []")
    fleet.env["FUSEWAY_SECRET_KEY_FILE"] = str(key := fleet.root / "later")
    b = fleet.add("b")
    fleet.together()
    assert not told("replication_unsafe")

    fleet.nats.manage(
        lambda js: js.add_stream(name="fuseway-log-default", subjects=["fuseway.default.log.*"], max_age=3600)
    )
    a.write("tax.py", "def add(): ...")
    a.deploy("billing", flow)
    until(lambda: "no other host could take billing" in told("cannot_take_over"), "the alert")
    for why in ("the host b could not take billing over", "no tax.py", "no 'shop' under 'connections'"):
        assert why in told("cannot_take_over")
    assert "billing" in homes(b)["a"]
    for why in ("1 of the 3 copies", "(max_age)"):
        assert why in told("replication_unsafe")

    b.write("tax.py", "def add(): ...")
    b.write("fuseway.yaml", f"{settings}\n{(fleet.root / 'b/flows/fuseway.yaml').read_text()}")
    b.cli("deploy")
    until(lambda: "over: the secret KEY cannot be used" in told("cannot_take_over"), "the connection's secret")
    key.write_text("k")
    b.cli("deploy")
    until(lambda: not told("cannot_take_over"), "the alerts to end")

    fleet.nats.edit_stream("fuseway-log-default", max_msg_size=1)
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(a.trigger, "billing")
        until(lambda: "write the log of billing: NATS says: message size" in told("link_failing"), "the alert")
        fleet.nats.edit_stream("fuseway-log-default", max_msg_size=-1)
        sending.result()
    a.api("DELETE", "/api/flows/billing")
    until(lambda: not told("replication_unsafe") + told("link_failing"), "the alerts to end")
