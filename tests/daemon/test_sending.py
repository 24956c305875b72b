from collections import Counter

from support.books import check_books
from support.metrics import metric
from support.waiting import until

ECHO = "steps: [{return: '{{ input }}'}]"
LISTENER = "{on: {event: ping}, steps: [{return: ['{{ input }}', '{{ trigger.name }}', '{{ run.hops }}']}]}"


def sender(step, before=""):
    return f"steps: [{before}{{id: send, {step}}}, {{return: '{{{{ steps.send }}}}'}}]"


def finish(daemon, flow, body=None, status="completed"):
    return daemon.wait(daemon.trigger(flow, body), status)


def assert_dropped(daemon, flow, guard):
    """Gives the flow's event."""
    assert daemon.get(f"/api/flows/{flow}")["guard_hits"] == {guard: 1}
    assert metric(daemon, "guard_hits_total", flow=flow, guard=guard) == 1
    assert [alert["kind"] for alert in daemon.items("/api/alerts") if alert["flow"] == flow] == ["messages_dropped"]
    (event,) = (event for event in daemon.items(f"/api/flows/{flow}/events") if event["kind"] == "messages_dropped")
    return event


def test_an_event_starts_every_listener_whether_emitted_or_posted(daemon):
    picky = "{on: {event: ping}, key: input.id, steps: [{return: 1}]}"
    daemon.start(a=LISTENER, b=LISTENER, source=sender("emit: {event: ping, data: '{{ input }}'}"))
    parent = finish(daemon, "source", 7)
    assert parent["output"] == {"sent": 1, "dropped": 0}
    daemon.settle()
    for flow in "ab":
        (child,) = daemon.items("/api/runs", flow=flow)
        assert (child["output"], child["parent"]) == ([7, "ping", 1], parent["id"])
    posted = daemon.post("/api/events/ping", 8, 202)["runs"]
    assert [daemon.wait(run, "completed")["output"] for run in posted] == [[8, "ping", 0]] * 2
    assert "ping" in daemon.post("/api/events/pign", 8, 404)["error"]["message"]
    daemon.deploy("picky", picky)
    assert len(daemon.post("/api/events/ping", {}, 202)["runs"]) == 3
    assert [(letter["flow"], letter["reason"]) for letter in daemon.items("/api/dead-letters")] == [
        ("picky", "rejected")
    ]
    daemon.settle()
    check_books(daemon, accepted=8)


def test_a_parent_waits_for_its_children_and_its_retry_retries_only_the_failed_one(daemon, partner):
    partner.replies["/item"] = lambda call: 400 if call.json == 2 else 200
    daemon.start(
        echo=ECHO,
        child="steps: [{http: {url: PARTNER/item, json: '{{ input }}'}}, {return: '{{ input * 10 }}'}]",
        one=sender("run_flow: {flow: '{{ input }}', input: hello, wait: true}"),
        many=sender("run_flow: {flow: child, each: '{{ input }}', wait: true}"),
    )
    assert finish(daemon, "one", "echo")["output"] == "hello"
    assert finish(daemon, "one", "nobody", "failed")["error"]["code"] == "flow_not_found"
    assert finish(daemon, "many", [])["output"] == []
    parent = finish(daemon, "many", [1, 2, 3], "failed")
    assert (parent["error"]["code"], parent["error"]["details"]["code"]) == ("child_failed", "http_status")
    partner.replies["/item"] = 200
    daemon.post(f"/api/runs/{parent['id']}/retry")
    assert daemon.wait(parent["id"], "completed")["output"] == [10, 20, 30]
    calls = Counter((call.json, call.key) for call in partner.to("/item"))
    assert sorted((item, times) for (item, _), times in calls.items()) == [(1, 1), (2, 2), (3, 1)]

    daemon.deploy("brief", ECHO)
    daemon.post("/api/flows/brief/pause")
    waiting = daemon.wait(daemon.trigger("one", "brief"), "waiting")["id"]
    daemon.api("DELETE", "/api/flows/brief")
    assert daemon.wait(waiting, "failed")["error"]["details"]["code"] == "rejected"
    daemon.deploy("brief", ECHO)
    daemon.post("/api/flows/brief/resume")
    daemon.post(f"/api/runs/{waiting}/retry")
    assert daemon.wait(waiting, "completed")["output"] == "hello"
    assert check_books(daemon)["dead_letters"] == 0


def test_fan_out_and_hops_drop_the_excess_and_say_so(daemon):
    daemon.start(
        echo=ECHO,
        wide=sender("run_flow: {flow: echo, each: '{{ input }}'}"),
        strict=sender("run_flow: {flow: echo, each: '{{ input }}'}, overflow: fail"),
        parked="""
            limits: {fan_out: 2}
            steps: [{for: '{{ input }}', do: [{run_flow: echo}, {wait: 20ms}]}]
        """,
        loop="{on: {event: again}, steps: [{emit: again}]}",
    )
    assert finish(daemon, "wide", list(range(103)))["output"] == {"sent": 100, "dropped": 3}
    assert "did not send 3" in assert_dropped(daemon, "wide", "fan_out")["message"]
    assert finish(daemon, "strict", list(range(101)), "failed")["error"]["code"] == "limit"
    assert len(daemon.items("/api/runs", flow="echo")) == 100
    finish(daemon, "parked", [1, 2, 3])
    assert_dropped(daemon, "parked", "fan_out")
    assert len(daemon.items("/api/runs", flow="echo")) == 102
    daemon.trigger("loop")
    daemon.settle()
    assert len(daemon.items("/api/runs", flow="loop")) == 5
    assert assert_dropped(daemon, "loop", "hops")["chain"] == ["loop"] * 6
    assert metric(daemon, "alerts_total", kind="messages_dropped") == 3


def test_each_message_is_sent_exactly_once_across_kills_under_load(daemon):
    daemon.start(
        echo=ECHO,
        heard="{on: {event: ping}, steps: [{return: '{{ input }}'}]}",
        source="""
            steps:
              - for: '{{ input }}'
                do:
                  - emit: {event: ping, data: '{{ item }}'}
                  - run_flow: {flow: echo, input: '{{ item }}', wait: true}
        """,
    )
    daemon.post("/api/flows/source/pause")
    for start in range(0, 800, 40):
        daemon.trigger("source", list(range(start, start + 40)))
    daemon.post("/api/flows/source/resume")
    for progress in (50, 500):
        until(lambda progress=progress: daemon.counts()["completed"] >= progress)
        daemon.restart()
    until(lambda: daemon.counts()["completed"] >= 1620)
    daemon.settle()
    for flow in ("heard", "echo"):
        assert sorted(run["output"] for run in daemon.items("/api/runs", flow=flow)) == list(range(800))
    assert check_books(daemon, accepted=1620)["ended"] == 1620


def test_retry_of_a_parent_leaves_alone_a_child_whose_failure_it_caught(daemon, partner):
    partner.replies |= {"/child": 400, "/after": 400}
    daemon.start(
        child="steps: [{http: {url: PARTNER/child}}]",
        parent="""
            steps:
              - try: [{if: 'true', then: [{run_flow: {flow: child, wait: true}}]}]
              - try: [{if: 'true', then: [{run_flow: {flow: child, wait: true}}]}]
              - http: {url: PARTNER/after}
        """,
    )
    run = finish(daemon, "parent", status="failed")["id"]
    partner.replies.clear()
    daemon.post(f"/api/runs/{run}/retry")
    daemon.wait(run, "completed")
    daemon.settle()
    assert len(partner.to("/child")) == 2
