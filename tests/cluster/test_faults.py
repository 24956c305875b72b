import itertools
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from datetime import datetime

import httpx

from support.waiting import until

HOSTS = "abc"
SETTINGS = "limits: {runs_per_minute: 1000000, waiting_runs: 100000}"
PACE_S = 0.15


def calling(path, value="input"):
    return f"{{http: {{url: PARTNER/{path}, json: '{{{{ {value} }}}}'}}}}"


def tally(home):
    return f"on: {{event: taken}}\nhost: {home}\nsteps: [memory: {{add: count}}, {calling(f'tally-{home}')}]"


FLOWS = {
    "door": f"on: webhook\nsteps: [{calling('door')}, emit: {{event: taken, data: '{{{{ input }}}}'}}]",
    "anywhere": f"on: {{event: taken}}\nsteps: [{calling('anywhere')}]",
    "tally-b": tally("b"),
    "tally-c": tally("c"),
}
CLOCK = f"on: {{schedule: {{every: 1s}}}}\nsteps: [{calling('clock', 'trigger.time')}]"


@contextmanager
def load(fleet):
    """Gives the acknowledged messages. Every third has an identity, and is sent to the next host as well."""
    acknowledged, done = set(), threading.Event()

    def send(name, neighbour):
        with fleet[name].client_for() as own, fleet[neighbour].client_for() as other:
            for number in itertools.count():
                message = f"{name}-{number}"
                headers = {} if number % 3 else {"Idempotency-Key": message}
                for client in (own, other) if headers else (own,):
                    with suppress(httpx.TransportError):
                        if client.post("/hooks/door", json={"id": message}, headers=headers).status_code == 202:
                            acknowledged.add(message)
                if done.wait(PACE_S):
                    return

    senders = [threading.Thread(target=send, args=pair) for pair in zip(HOSTS, "bca", strict=True)]
    for sender in senders:
        sender.start()
    try:
        yield acknowledged
    finally:
        done.set()
        for sender in senders:
            sender.join()


def seconds(time):
    return round(datetime.fromisoformat(time).timestamp())


def clock(host):
    return host.get("/api/flows/clock")["schedules"][0]


def sees(host, other, state):
    return {item["name"]: item["state"] for item in host.get("/api/hosts")["items"]}[other] == state


def test_nothing_is_lost_or_run_twice_when_a_host_dies_the_nats_leader_dies_and_a_host_is_cut_off(big_fleet, partner):
    fleet, nats = big_fleet, big_fleet.nats
    a = fleet.add("a", SETTINGS, clock=CLOCK, **FLOWS)
    began = until(lambda: (now := clock(a))["last"] and now, "the first tick")
    b, c = fleet.add("b", SETTINGS, **FLOWS), fleet.add("c", SETTINGS, via_proxies=True, **FLOWS)
    fleet.together()

    def go_on(*flows):
        for flow, count in [(flow, len(partner.to(f"/{flow}"))) for flow in flows]:
            partner.wait(f"/{flow}", count + (1 if flow == "clock" else 5))

    def keys(flow):
        """For each message, the idempotency keys of its calls: one for each run that it had."""
        found = defaultdict(set)
        for call in partner.to(f"/{flow}"):
            found[call.json if flow == "clock" else call.json["id"]].add(call.key)
        return found

    with load(fleet) as acknowledged:
        go_on(*FLOWS, "clock")
        partner.hold("/tally-b")  # so that it dies with a run unfinished
        partner.wait("/tally-b", len(partner.to("/tally-b")) + 1)
        b.kill()
        partner.release("/tally-b")
        go_on("anywhere", "tally-c", "clock")
        until(lambda: not sees(a, "b", "up"), "b to be missed")
        b.start()
        go_on(*FLOWS, "clock")

        nats.kill(leader := until(lambda: [node] if (node := nats.leaders()["meta"]) is not None else None)[0])
        until(lambda: None not in [(now := nats.leaders())["meta"], *now["streams"].values()], "new leaders")
        fleet.together()
        go_on(*FLOWS, "clock")
        nats.start(leader)

        fleet.cut("c")
        until(lambda: not c.get("/api/hosts")["cluster"]["in_touch"] and not sees(a, "c", "up"), "c to be cut off")
        go_on("anywhere", "tally-b", "clock")
        fleet.mend("c")
        fleet.together()
        go_on(*FLOWS, "clock")

    def drained():
        hosts = [item for host in (a, b, c) for item in host.get("/api/hosts")["items"] if item["this"]]
        taken = acknowledged | keys("door").keys()
        return not any(host["unsent"] for host in hosts) and all(keys(flow).keys() == taken for flow in FLOWS)

    until(drained, "every acknowledged message to pass through every flow")
    for host in (a, b, c):
        host.settle()
    messages = len(keys("door"))
    for flow in (*FLOWS, "clock"):
        assert not {message: runs for message, runs in keys(flow).items() if len(runs) > 1}, flow
    assert len(partner.to("/tally-b")) > messages, "the call that b died in was made again"
    completed = {
        name: Counter(run["flow"] for run in fleet[name].items("/api/runs", status="completed", host=name))
        for name in HOSTS
    }
    for flow in FLOWS:
        assert sum(counts[flow] for counts in completed.values()) == messages, flow
    assert all(counts["anywhere"] for counts in completed.values())
    for home in "bc":
        assert [item["value"] for item in a.items(f"/api/flows/tally-{home}/memory")] == [messages]

    def accounts_for_every_second(host):
        now = clock(host)
        first, last = seconds(began["last"]), seconds(now["last"])
        fired = sum(first < seconds(time) <= last for time in keys("clock"))
        return fired + now["skipped"] - began["skipped"] == last - first

    for host in (a, b, c):
        until(lambda host=host: accounts_for_every_second(host), "each second to be fired or counted as skipped")
        assert "Traceback" not in host.log
