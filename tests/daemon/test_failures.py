"""Steps that fail, and what a person can do about a run."""

import time

ORDER = """
    steps:
      - {id: reserve, http: {method: POST, url: PARTNER/reserve}}
      - try:
          - {id: extra, http: {method: POST, url: PARTNER/extra}}
      - {id: charge, http: {method: POST, url: PARTNER/charge}}
      - {id: ship, http: {method: POST, url: PARTNER/ship}}
      - {id: end, return: first}
"""


def keys(partner, path):
    return [call.key for call in partner.to(path)]


def statuses(run):
    return {step["id"]: step["status"] for step in run["steps"] if step["id"]}


def test_a_step_failure_ends_the_run_at_once_unless_a_try_catches_it(daemon, partner):
    partner.replies["/broken"] = (500, {"why": "down"})
    daemon.start(
        bare="steps: [{id: call, http: {url: PARTNER/broken}}, {http: {url: PARTNER/after}}]",
        missing="steps: [{return: '{{ input.order.id }}'}]",
        caught="""
        steps:
          - set: {place: outside}
          - id: guard
            try:
              - set: {place: inside}
              - {id: call, http: {url: PARTNER/broken}}
              - http: {url: PARTNER/after}
          - return: ["{{ steps.guard.failed }}", "{{ steps.guard.error.code }}", "{{ vars.place }}"]
        """,
    )
    run = daemon.wait(daemon.trigger("bare"), "failed")
    expected = {"code": "http_status", "step": "call", "http_status": 500}
    assert expected.items() <= run["error"].items() and "down" in str(run["error"]["response"])
    assert [step["error"] for step in run["steps"]] == [run["error"]]
    assert (run["attempts"], len(partner.calls)) == (1, 1)

    error = daemon.wait(daemon.trigger("missing", {"order": {}}), "failed")["error"]
    assert error["code"] == "missing_value" and "input.order.id" in error["message"]

    run = daemon.wait(daemon.trigger("caught"), "completed")
    assert run["output"] == [True, "http_status", "outside"]
    assert statuses(run) == {"guard": "completed", "call": "caught"}
    assert not partner.to("/after")


def test_retry_honours_retry_after_keeps_its_key_and_repeats_only_what_may_pass(daemon, partner):
    arrivals = []

    def busy_once(_call):
        arrivals.append(time.time())
        return (429, {}, {"Retry-After": 1}) if len(arrivals) == 1 else 200

    partner.replies |= {"/busy": busy_once, "/down": 503, "/absent": 404, "/later": (503, {}, {"Retry-After": 3600})}
    daemon.start(
        call="""
        limits: {concurrent_runs: 1}
        steps:
          - http: {method: POST, url: "PARTNER/{{ input }}", json: "{{ uuid() }}", retry: {attempts: 3, delay: 1ms}}
        """
    )
    later = daemon.trigger("call", "later")
    wakes_at = daemon.wait(later, "waiting")["wakes_at"]
    assert daemon.wait(daemon.trigger("call", "busy"), "completed")["steps"][0]["attempts"] == 2
    assert arrivals[1] - arrivals[0] >= 1
    assert len({(call.key, call.body) for call in partner.to("/busy")}) == 1
    for path, calls in (("down", 3), ("absent", 1)):
        assert daemon.wait(daemon.trigger("call", path), "failed")["error"]["code"] == "http_status"
        assert len(partner.to(f"/{path}")) == calls
    daemon.restart()
    assert daemon.wait(later, "waiting")["wakes_at"] == wakes_at
    assert len(partner.to("/later")) == 1


def test_a_retried_run_keeps_its_keys_and_version_and_from_gives_new_keys(daemon, partner):
    partner.replies |= {"/extra": 500, "/ship": 500}
    daemon.start(order=ORDER)
    run = daemon.wait(daemon.trigger("order"), "failed")["id"]
    path = f"/api/runs/{run}/retry"
    daemon.deploy("order", ORDER.replace("first", "second"))

    daemon.post(path)
    assert daemon.wait(run, "failed")["attempts"] == 1
    assert [call.path for call in partner.calls] == ["/reserve", "/extra", "/charge", "/ship", "/ship"]
    assert len(set(keys(partner, "/ship"))) == 1

    assert "'charge'" in daemon.post(path, {"from": "chrage"}, 400)["error"]["message"]
    assert daemon.post(path, {"from": "end"}, 409)["error"]["code"] == "step_not_reached"
    daemon.post(path, {"input": {}}, 400)
    failed = daemon.run(run)
    assert [step["id"] for step in daemon.post(path, {"from": "charge", "dry_run": True})["again"]] == ["charge"]
    assert daemon.run(run) == failed

    partner.replies.clear()
    daemon.post(path, {"from": "charge"})
    ended = daemon.wait(run, "completed")
    assert (ended["version"], ended["output"], ended["error"]) == (1, "first", None)
    assert [call.path for call in partner.calls[5:]] == ["/charge", "/ship"]
    assert len(set(keys(partner, "/charge"))) == len(set(keys(partner, "/ship"))) == 2
    assert daemon.post(path, expect=409)["error"]["code"] == "not_retryable"


def test_a_bulk_retry_takes_each_matching_run_once_and_lists_page_without_gaps(daemon, partner):
    partner.replies["/call"] = 500
    daemon.start(
        calls="steps: [{http: {url: PARTNER/call}}]", refuses="{limits: {failures_in_a_row: 999}, steps: [fail: never]}"
    )
    calls = [daemon.trigger("calls") for _ in range(3)]
    refused = [daemon.trigger("refuses") for _ in range(205)]  # more than one commit retries
    assert daemon.settle()["failed"] == 208
    partner.replies.clear()
    for wanted, count in [({"status": "cancelled"}, 0), ({"flow": "refuses"}, 205), ({"code": "http_status"}, 3)]:
        assert daemon.post("/api/runs/retry", wanted) == {"retried": count}
    daemon.post("/api/runs/retry", {"flow": "absent"}, 404)
    daemon.post("/api/runs/retry", {"status": "completed"}, 400)
    daemon.post("/api/runs/retry", {"flwo": "calls"}, 400)
    assert daemon.settle()["completed"] == 3 and len(partner.calls) == 6

    def pages(path, field, **query):
        page = daemon.get(path, **query)
        rest = pages(path, field, **query | {"cursor": page["next"]}) if page["next"] else []
        return [[item[field] for item in page["items"]], *rest]

    newest = (calls + refused)[::-1]
    assert pages("/api/runs", "id") == [newest[:100], newest[100:200], newest[200:]]
    assert pages("/api/runs", "id", status="failed", limit=200) == [newest[:200], newest[200:205]]
    assert pages("/api/runs", "id", flow="calls", limit=3) == [calls[::-1]]
    assert pages("/api/runs", "id", flow="calls", status="failed") == [[]]
    assert pages("/api/flows", "name", limit=1) == [["calls"], ["refuses"]]
    for query in ("limit=0", "limit=1001", "status=done"):
        assert daemon.api("GET", f"/api/runs?{query}", 400)["error"]["code"] == "bad_request"


def test_a_queued_running_or_waiting_run_can_be_cancelled_and_then_retried(daemon, partner):
    partner.hold("/first")
    daemon.start(
        calls="{limits: {concurrent_runs: 1}, steps: [{http: {url: PARTNER/first}}, {http: {url: PARTNER/second}}]}",
        waits="steps: [{wait: 1h}]",
    )
    running, queued, waiting = daemon.trigger("calls"), daemon.trigger("calls"), daemon.trigger("waits")
    partner.wait("/first")
    wakes_at = daemon.wait(waiting, "waiting")["wakes_at"]
    for run in (queued, running, waiting):
        cancelled = daemon.post(f"/api/runs/{run}/cancel")
        assert (cancelled["status"], cancelled["wakes_at"]) == ("cancelled", None)
        assert daemon.post(f"/api/runs/{run}/cancel", expect=409)["error"]["code"] == "run_ended"
    daemon.post("/api/runs/absent/cancel", expect=404)
    partner.release("/first")
    daemon.wait(daemon.trigger("calls"), "completed")
    assert (len(partner.to("/first")), len(partner.to("/second"))) == (2, 1)

    assert daemon.post("/api/runs/retry", {"status": "cancelled"}) == {"retried": 3}
    for run in (queued, running):
        daemon.wait(run, "completed")
    assert daemon.wait(waiting, "waiting")["wakes_at"] == wakes_at
    assert (len(set(keys(partner, "/first"))), len(partner.to("/second"))) == (3, 3)
