"""The circuit breaker on a real daemon."""

from support.metrics import metric
from support.waiting import until

FLOW = """
    limits: {breaker_failures: 3, breaker_pause: %s, failures_in_a_row: 100000}
    steps: [{id: ask, http: PARTNER/call}]
"""


def outcome(daemon, flow="shop"):
    run = daemon.wait(daemon.trigger(flow))
    return run["error"]["code"] if run["error"] else run["status"]


def circuit_events(daemon):
    return [event["kind"] for event in daemon.items("/api/flows/shop/events") if event["kind"].startswith("circuit")]


def test_failures_in_a_row_open_one_flows_breaker_and_it_stays_open_across_kill_9(daemon, partner):
    daemon.start(shop=FLOW % "1h", other=FLOW % "1h")
    for status in (503, 503, 200, 503, 404, 429, 404, 500):
        assert metric(daemon, "circuit_open", flow="shop", step="ask") == 0
        partner.replies["/call"] = status
        assert outcome(daemon) == ("completed" if status == 200 else "http_status")
    assert outcome(daemon) == "circuit_open"

    daemon.restart()

    assert outcome(daemon) == "circuit_open" and len(partner.calls) == 8
    assert metric(daemon, "circuit_open", flow="shop", step="ask") == 1
    until(lambda: daemon.get("/api/flows/shop")["guard_hits"] == {"breaker_failures": 3}, "the opening and 2 refusals")
    assert metric(daemon, "guard_hits_total", flow="shop", guard="breaker_failures") == 3
    assert metric(daemon, "alerts_total", kind="circuit_open") == 1 and circuit_events(daemon) == ["circuit_open"]
    assert outcome(daemon, "other") == "http_status"


def test_one_probe_goes_out_after_the_pause_and_its_success_closes_the_breaker(daemon, partner):
    daemon.start(shop=FLOW % "10ms")
    partner.replies["/call"] = 503
    assert [outcome(daemon) for _ in range(3)] == ["http_status"] * 3
    partner.replies["/call"] = 200
    partner.hold("/call")

    def probe():
        run = daemon.trigger("shop")
        until(lambda: len(partner.calls) > 3 or daemon.run(run)["status"] == "failed")
        return len(partner.calls) > 3 and run

    run = until(probe, "the probe")
    assert outcome(daemon) == "circuit_open" and len(partner.calls) == 4
    partner.release("/call")
    daemon.wait(run, "completed")

    assert outcome(daemon) == "completed" and metric(daemon, "circuit_open", flow="shop", step="ask") == 0
    assert circuit_events(daemon) == ["circuit_closed", "circuit_open"]
