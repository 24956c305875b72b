import shutil
from collections import Counter
from datetime import datetime, timedelta

import pytest

from support.broker import Broker
from support.waiting import until

COMMAND = "steps: [command: {device: pump, name: go, topic: a/b}]"
PUBLISH = "{limits: {device_commands_per_minute: 1}, steps: [publish: {topic: relay, payload: ON}]}"


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path / "broker")
    yield broker.start()
    broker.stop()


def echo(trigger):
    return f"on: {{device: {trigger}}}\nsteps: [return: '{{{{ input }}}}']"


def connected(daemon):
    until(lambda: (daemon.get("/api/status")["mqtt"] or {}).get("connected"), "the host to connect")


def completed(hosts, flow):
    """By id, since a host may also list the runs of others."""
    return {run["id"]: host for host in hosts for run in host.items("/api/runs", flow=flow, status="completed")}


def outputs(hosts, flow, count):
    until(lambda: len(completed(hosts, flow)) >= count, f"{count} runs of {flow}")
    for host in hosts:
        host.settle()
    return Counter(str(host.run(run)["output"]) for run, host in completed(hosts, flow).items())


def test_each_publish_starts_each_flow_once_in_the_cluster_and_a_command_starts_none(fleet, broker):
    settings = f"mqtt: {{url: '{broker.url}', client_id: plant}}"
    flows = {"narrow": echo("{topic: a/b, retained: true}"), "order": COMMAND, "plain": PUBLISH}
    overlapping = {"wide": echo("{topic: 'a/#'}"), "both": echo("[{topic: a/+}, {topic: a/b}, {topic: 'a/#'}]")}
    first = fleet.add("a", settings, **flows)
    connected(first)
    device = broker.device().subscribe("a/b").publish("a/b", "early")  # the hosts' turns now differ by filter
    for name, text in overlapping.items():  # and so will the ages of their subscriptions
        first.deploy(name, text)
    hosts = [first, fleet.add("b", settings, **flows, **overlapping)]
    fleet.together()
    for host in hosts:
        connected(host)
        host.trigger("order")
    until(lambda: len(device.received) == 3, "both commands")

    for number in range(10):
        device.publish("a/b", number)
    once = Counter(map(str, range(10)))
    assert outputs(hosts, "narrow", 11) == once + Counter(["early"])
    for flow in overlapping:
        assert outputs(hosts, flow, 10) == once
    assert any("no retained ones" in alert["message"] for alert in first.items("/api/alerts"))

    hosts[0].wait(hosts[0].trigger("plain"), "completed")
    assert hosts[1].wait(hosts[1].trigger("plain"), "failed")["error"]["code"] == "limit"

    assert hosts[1].terminate() == 0
    for number in range(10, 14):
        device.publish("a/b", number)
    assert outputs([first], "wide", 7).keys() - once.keys() in ({"10", "12"}, {"11", "13"})
    hosts[1].start()
    assert outputs(hosts, "wide", 14) == Counter(map(str, range(14)))


def test_a_store_that_joins_a_cluster_and_leaves_it_keeps_its_queue_and_one_subscription(fleet, broker):
    alone = f"mqtt: {{url: '{broker.url}'}}"
    host, device = fleet.add("a", alone, both=echo("[{topic: a/b}, {topic: 'a/#'}]")), broker.device()
    sent = Counter()
    for number, settings in enumerate((alone, (host.folder / "fuseway.yaml").read_text())):
        connected(host)
        assert host.terminate() == 0
        device.publish("a/c", f"queued {number}")
        connected(host.start(fuseway=settings))
        device.publish("a/b", f"new {number}").publish("a/c", f"last {number}")
        sent.update(f"{word} {number}" for word in ("queued", "new", "last"))
        assert outputs([host], "both", sent.total()) == sent


@pytest.mark.parametrize("replaced", [False, True])
def test_a_lost_hosts_share_of_a_replicated_flows_messages_is_not_left_at_the_broker(fleet, broker, partner, replaced):
    settings = f"mqtt: {{url: '{broker.url}'}}"
    fast = {"failover_after": "1h" if replaced else "2s"}
    flow = """
        durability: replicated
        on: {device: [{topic: a/b}, {topic: 'a/#'}]}
        steps: [http: {url: PARTNER/seen, query: {n: "{{ input }}"}}]
    """
    a = fleet.add("a", settings, fast, meter=flow)
    b = fleet.add("b", settings, fast)
    connected(a), connected(b)
    heard = a.get("/api/hosts")["items"][1]["heard_at"]
    later = (datetime.fromisoformat(heard) + timedelta(seconds=0.5)).isoformat()[:23]
    until(lambda: a.get("/api/hosts")["items"][1]["heard_at"] > later, "a heartbeat that names the session")
    b.terminate() if replaced else b.kill()
    shutil.rmtree(b.data)
    device = broker.device()
    for number in range(6):
        device.publish("a/b", number)
    if replaced:
        b.start()
    partner.wait("/seen", 6)
    for number in range(6, 12):
        device.publish("a/b", number)
    partner.wait("/seen", 12)
    a.settle()
    assert sorted(int(call.query["n"]) for call in partner.to("/seen")) == list(range(12))
