"""A replicated flow goes on when its home is lost, frozen, cut off or shut down."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

from support.waiting import until

FAST = {"failover_after": "2s"}
ORDERS = """
    durability: replicated
    on: {webhook: {identity: "{{ input.id }}"}}
    key: "{{ input.customer }}"
    labels: {order: "{{ input.id }}"}
    steps:
      - {id: count, memory: {add: orders, value: 1}}
      - http: {url: PARTNER/before, query: {id: "{{ input.id }}", n: "{{ steps.count }}"}}
      - {if: input.wait, then: [wait: {signal: go}]}
      - http: {url: "PARTNER/{{ input.to }}", query: {id: "{{ input.id }}"}, retry: {attempts: 2, delay: 1ms}}
"""


def order(host, name, *, customer=None, wait=False, to="after"):
    return host.hook("orders", {"id": name, "customer": customer or name, "wait": wait, "to": to})


def ids(partner, path):
    return [call.query["id"] for call in partner.to(path)]


def home_is(host, flow, name):
    until(lambda: host.get(f"/api/flows/{flow}")["home"] == name, f"{flow} to be at {name}")


def two_hosts(fleet, settings="", via_proxies=False, **flows):
    a = fleet.add("a", settings, FAST, via_proxies, **flows)
    for flow in flows:
        home_is(a, flow, "a")
    b = fleet.add("b", settings, FAST)
    fleet.together()
    return a, b


def test_a_survivor_goes_on_with_all_that_a_lost_home_had_acknowledged(fleet, partner):
    a, b = two_hosts(fleet, orders=ORDERS)
    partner.replies["/down"] = 503
    partner.hold("/slow")
    done, failed = order(b, "done"), order(a, "failed", to="down")
    a.wait(done, "completed"), a.wait(failed, "failed")
    parked = a.wait(order(b, "parked", customer="c", wait=True), "waiting")["id"]
    behind, in_flight = order(b, "behind", customer="c"), order(b, "in flight", to="slow")
    partner.wait("/slow")
    a.kill()
    shutil.rmtree(a.data)
    partner.release("/slow")

    held = order(b, "held")  # its sender waits through the failover
    assert order(b, "done") == done
    b.wait(held, "completed"), b.wait(in_flight, "completed")
    first, again = partner.to("/slow")
    assert first.key == again.key
    assert [run["id"] for run in b.items("/api/runs", label="order:parked")] == [parked]
    assert b.run(behind)["status"] == "queued"
    b.post(f"/api/runs/{parked}/signals/go", expect=202)
    b.wait(behind, "completed")
    (letter,) = b.items("/api/dead-letters")
    del partner.replies["/down"]
    b.post(f"/api/dead-letters/{letter['id']}/replay")
    b.wait(failed, "completed")

    assert ids(partner, "/after") == ["done", "held", "parked", "behind"]
    assert sorted(int(call.query["n"]) for call in partner.to("/before")) == [1, 2, 3, 4, 5, 6]


def test_a_log_that_nats_has_turned_back_is_restored_from_the_later_copy(fleet, partner):
    a, b = two_hosts(fleet, orders=ORDERS)
    stream = "fuseway-log-default"
    a.wait(order(a, "first", wait=True), "waiting")

    async def entries(js):
        state = (await js.stream_info(stream)).state
        return [await js.get_msg(stream, sequence) for sequence in range(state.first_seq, state.last_seq + 1)]

    old = fleet.nats.manage(entries)
    assert a.post("/api/flows/orders/move", {"to": "b"})["arrived"]
    b.wait(order(b, "second"), "completed")

    async def turn_back(js):
        config = (await js.stream_info(stream)).config
        await js.delete_stream(stream)
        await js.add_stream(config)
        for entry in old:
            while (await js.stream_info(stream)).state.last_seq < entry.seq - 1:
                await js.publish(f"{entry.subject}-filler")
            await js.publish(entry.subject, entry.data)

    b.signal(signal.SIGSTOP)  # so the host that the old log names gets the first look at it
    fleet.nats.manage(turn_back)
    until(lambda: "has a later copy than NATS has" in a.log, "a to refuse the old log")
    b.signal(signal.SIGCONT)
    b.wait(order(b, "third"), "completed")
    assert [call.query["n"] for call in partner.to("/before")] == ["1", "2", "3"]
    until(lambda: "NATS had lost entries of the log of orders" in b.log, "the alert")


def test_a_new_host_takes_a_dead_ones_name_at_once_and_finds_its_approval(fleet):
    ask = "durability: replicated\nsteps: [{id: a, approval: {to: owner, text: Pay}}, return: '{{ steps.a.choice }}']"
    a = fleet.add("a", "", FAST, ask=ask)
    run = a.wait(a.trigger("ask"), "waiting")["id"]
    a.kill()
    shutil.rmtree(a.data)
    a.start()  # while the last beat of the old one is still fresh
    (asked,) = until(lambda: a.items("/api/approvals"), "the approval")
    a.post(f"/api/runs/{run}/approvals/{asked['id']}", {"choice": "approve"})
    assert (asked["run"], a.wait(run, "completed")["output"]) == (run, "approve")


def test_a_home_that_was_frozen_or_comes_back_from_an_old_disk_does_nothing_more(fleet, partner, tmp_path):
    a, b = two_hosts(fleet, orders=ORDERS)
    parked = a.wait(order(a, "parked", wait=True), "waiting")["id"]
    partner.hold("/before")
    running = order(a, "running")
    partner.wait("/before", 2)
    a.signal(signal.SIGSTOP)  # its workers go on
    shutil.copytree(a.data, tmp_path / "old", ignore=shutil.ignore_patterns("lock*"))
    home_is(b, "orders", "b")
    partner.wait("/before", 3)
    partner.release("/before")
    b.post(f"/api/runs/{parked}/signals/go", expect=202)
    b.wait(parked, "completed"), b.wait(running, "completed")

    a.signal(signal.SIGCONT)
    b.wait(order(a, "after thaw"), "completed")
    a.kill()
    shutil.rmtree(a.data)
    shutil.copytree(tmp_path / "old", a.data)
    a.start()
    b.wait(order(a, "after restore"), "completed")
    assert b.terminate() == 0
    a.wait(order(a, "back home"), "completed")
    assert sorted(ids(partner, "/after")) == ["after restore", "after thaw", "back home", "parked", "running"]
    assert partner.calls[-2].query["n"] == "5"


def test_a_home_that_is_cut_off_acknowledges_nothing_and_its_ticks_and_batches_move(fleet, partner):
    everything = """
        on: {webhook: {}, schedule: {every: 1s}}
        batch: {size: 3, within: 1h}
        steps:
          - {if: "trigger.kind == 'schedule'", then: [http: PARTNER/tick, return: tick]}
          - {id: child, run_flow: {flow: child, input: "{{ input }}", wait: true}}
          - http: {method: POST, url: PARTNER/batch, json: "{{ steps.child }}"}
    """
    child = "{durability: local, steps: [return: '{{ input }}']}"
    a = fleet.add("a", "durability: replicated", FAST, via_proxies=True, all=everything, child=child)
    home_is(a, "all", "a")
    assert "not_replicated" in [problem["code"] for problem in a.get("/api/status")["problems"]]
    b = fleet.add("b", "durability: replicated", FAST)
    fleet.together()
    a.hook("all", 1), b.hook("all", 2)
    fleet.cut("a")
    home_is(b, "all", "b")
    with ThreadPoolExecutor() as pool:
        to_old_home = pool.submit(a.client_for().post, "/hooks/all", json=4)
        b.hook("all", 3)
        assert partner.wait("/batch")[0].json == [1, 2, 3]
        partner.wait("/tick", len(partner.to("/tick")) + 1)
        assert not to_old_home.done() or to_old_home.result().status_code == 503
        fleet.mend("a")
    for number in range(4 + to_old_home.result().is_success, 7):
        a.hook("all", number)
    assert partner.wait("/batch", 2)[1].json == [4, 5, 6]


def test_durability_is_turned_on_and_off_with_nothing_lost_and_needs_a_cluster(fleet, partner, daemon):
    a, b = two_hosts(fleet, orders=ORDERS.replace("replicated", "local"))
    parked = a.wait(order(a, "parked", wait=True), "waiting")["id"]
    before = order(b, "before")
    partner.wait("/after")
    a.deploy("orders", ORDERS)
    a.wait(order(a, "replicated"), "completed")
    until(lambda: a.get("/api/flows/orders")["durability"] == b.get("/api/flows/orders")["durability"], "the deploy")
    assert a.post("/api/flows/orders/move", {"to": "b"})["arrived"]
    assert order(a, "before") == before
    b.deploy("orders", ORDERS.replace("replicated", "local"))
    order(b, "local")
    partner.wait("/after", 3)
    b.post(f"/api/runs/{parked}/signals/go", expect=202)
    b.wait(parked, "completed")
    assert [call.query["n"] for call in partner.to("/before")] == ["1", "2", "3", "4"]

    daemon.start()
    assert "needs a host that started with the setting 'cluster'" in str(daemon.deploy("orders", ORDERS, 400))


def test_why_and_status_say_what_keeps_a_flow_from_a_new_home(fleet):
    billing = "{durability: replicated, steps: [http: {url: PARTNER/bill, headers: {key: '{{ secrets.KEY }}'}}]}"
    fleet.env = {"FUSEWAY_SECRET_KEY": "only-on-a"}
    a = fleet.add("a", "", FAST, billing=billing, counter="steps: [memory: {add: n}]")
    home_is(a, "billing", "a"), home_is(a, "counter", "a")
    fleet.env = {}
    b = fleet.add("b", "", FAST)
    fleet.together()
    assert b.get("/api/status")["undelivered"] == []
    assert a.terminate() == 0

    until(lambda: "waits for its home a" in b.get("/api/flows/billing/why")["summary"], "the home to be missed")
    assert {one["flow"]: one["facts"] for one in b.get("/api/status")["undelivered"]} == {
        "billing": ["No other host takes it over: on b, the secret KEY is not set."],
        "counter": ["No other host takes it over: it is not replicated."],
    }


def test_a_run_that_has_continued_as_new_goes_on_in_its_round_with_its_signals(fleet):
    flow = """
        durability: replicated
        steps:
          - wait: {signal: go}
          - {if: input == 2, then: [{id: last, wait: {signal: early}}, return: "{{ steps.last.data }}"]}
          - continue_as_new: {input: "{{ input + 1 }}"}
    """
    a, b = two_hosts(fleet, rounds=flow)
    run = a.trigger("rounds", 0)
    for name in ("early", "go"):
        b.post(f"/api/runs/{run}/signals/{name}", "kept", 202)
    until(lambda: (now := a.run(run))["continued"] and now["status"] == "waiting")
    a.kill()
    shutil.rmtree(a.data)
    home_is(b, "rounds", "b")

    for _ in range(2):
        b.post(f"/api/runs/{run}/signals/go", expect=202)
    ended = b.wait(run, "completed")
    assert (ended["output"], ended["continued"]) == ("kept", 2)
