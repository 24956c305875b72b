"""Each guard on a real daemon: its effect, its count and its metric."""

from support.metrics import metric
from support.waiting import until

CALL = "steps: [http: {method: POST, url: PARTNER/call, json: {n: '{{ input }}'}}]"


def flow(keys, steps=CALL):
    return f"on: {{webhook: {{}}}}\n{keys}\n{steps}"


def view(daemon, name):
    return daemon.get(f"/api/flows/{name}")


def assert_hits(daemon, name, guard, times=1):
    until(lambda: view(daemon, name)["guard_hits"].get(guard, 0) >= times, f"hits of {guard}")
    assert view(daemon, name)["guard_hits"][guard] == times
    assert metric(daemon, "guard_hits_total", flow=name, guard=guard) == times


def assert_paused(daemon, name, reason):
    until(lambda: view(daemon, name)["state"] == "paused", f"{name} to pause")
    assert metric(daemon, "flow_paused", flow=name, reason=reason) == 1
    assert alerts(daemon, name) == [("flow_paused", "critical")]


def alerts(daemon, name):
    return [(alert["kind"], alert["severity"]) for alert in daemon.items("/api/alerts") if alert["flow"] == name]


def assert_refused(daemon, name, guard):
    reply = daemon.client.post(f"/hooks/{name}", json=0)
    assert (reply.status_code, reply.json()["error"]["code"]) == (429, guard) and reply.headers["retry-after"]
    assert_hits(daemon, name, guard)


def test_a_flow_that_calls_its_own_webhook_pauses_itself_and_stays_paused_while_the_rest_goes_on(daemon):
    daemon.start(other="steps: []")
    loop = flow("limits: {runs_per_minute: 30}", f"steps: [http: {{method: POST, url: '{daemon.url}/hooks/loop'}}]")
    daemon.deploy("loop", loop)
    daemon.hook("loop")
    daemon.wait(daemon.trigger("other"), "completed")
    assert_paused(daemon, "loop", "runs_per_minute")
    until(lambda: metric(daemon, "runs_total", flow="loop", status="completed") == 30)

    daemon.restart()
    daemon.deploy("loop", loop + "\ndescription: changed")
    daemon.wait(daemon.trigger("other"), "completed")

    assert_paused(daemon, "loop", "runs_per_minute")
    assert_hits(daemon, "loop", "runs_per_minute")
    assert "a loop is suspected" in view(daemon, "loop")["pause_reason"]
    assert metric(daemon, "queue_depth", flow="loop") == 1 and len(daemon.items("/api/runs", flow="loop")) == 31
    daemon.post("/api/flows/loop/resume")
    assert_hits(daemon, "loop", "runs_per_minute", 2)


def test_a_streak_of_failures_and_the_minute_of_starts_outlive_kill_9(daemon):
    daemon.start(
        bad=flow("limits: {failures_in_a_row: 3}", "steps: [{if: '{{ input }}', then: [wait: 1h]}, fail: broken]"),
        busy=flow("limits: {runs_per_minute: 2}", "steps: []"),
    )
    for name in ("bad", "busy") * 2:
        daemon.wait(daemon.hook(name, False))
    daemon.wait(daemon.hook("bad", True), "waiting")  # the streak is saved no later than this start
    assert view(daemon, "bad")["state"] == "active"

    daemon.restart()
    held = daemon.hook("busy")
    daemon.wait(daemon.hook("bad", False), "failed")

    assert_paused(daemon, "bad", "failures_in_a_row")
    assert_hits(daemon, "bad", "failures_in_a_row")
    assert_paused(daemon, "busy", "runs_per_minute")
    assert daemon.run(held)["status"] == "queued"


def test_runs_wait_in_order_and_a_full_queue_drops_its_oldest_or_refuses(daemon, partner):
    tight = "limits: {concurrent_runs: 1, waiting_runs: 2}"
    daemon.start(drops=flow(tight), rejects=flow(f"{tight}\noverflow: reject"), paused=flow(tight))
    partner.hold("/call")
    daemon.post("/api/flows/paused/pause")
    runs = [daemon.hook("drops", n) for n in range(4)]
    for name in ["rejects"] * 3 + ["paused"] * 2:
        daemon.hook(name, 9)

    assert daemon.wait(runs[1], "dropped")["error"]["code"] == "backlog"
    assert_hits(daemon, "drops", "concurrent_runs", 3)
    assert_hits(daemon, "drops", "waiting_runs")
    assert_refused(daemon, "rejects", "waiting_runs")
    assert_refused(daemon, "paused", "waiting_runs")
    assert metric(daemon, "dead_letters", reason="backlog") == 1
    assert metric(daemon, "flow_paused", flow="paused", reason="manual") == 1
    partner.release("/call")
    daemon.wait(runs[3], "completed")
    assert [call.json["n"] for call in partner.calls if call.json["n"] != 9] == [0, 2, 3]


def test_a_full_backlog_holds_senders_back_and_drops_inside_messages_but_spares_other_flows(daemon):
    daemon.start(
        fuseway="limits: {backlog: 2}", one=flow(""), two=flow(""), sender="steps: [run_flow: {flow: two, input: 1}]"
    )
    for name in ("one", "two"):
        daemon.post(f"/api/flows/{name}/pause")
        daemon.hook(name, 1)

    assert_refused(daemon, "two", "backlog")
    daemon.wait(daemon.trigger("sender"), "completed")
    assert_hits(daemon, "two", "backlog", 2)
    assert metric(daemon, "dead_letters", reason="backlog") == 1


def test_the_limits_on_one_message_and_one_run(daemon, partner):
    daemon.start(
        fuseway="{lock_limits: true, limits: {steps_per_run: 2}}",
        small=flow("", "steps: []"),
        long=flow("", "steps: [set: {a: 1}, set: {a: 2}, set: {a: 3}]"),
        tighter=flow("limits: {steps_per_run: 1}", "steps: [set: {a: 1}, set: {a: 2}]"),
        retries=flow(
            "limits: {call_attempts: 2}", "steps: [http: {url: PARTNER/down, retry: {attempts: 2, delay: 0}}]"
        ),
        slow=flow("limits: {concurrent_runs: 1, max_age: 1s}"),
    )
    partner.replies["/down"] = 503
    partner.hold("/call")
    _, stale = daemon.hook("slow", 1), daemon.hook("slow", 2)

    daemon.api("POST", "/hooks/small", 202, content="a" * 256 * 1024)
    assert daemon.api("POST", "/hooks/small", 413, content="a" * (256 * 1024 + 1))["error"]["code"] == "msg_too_big"
    assert_hits(daemon, "small", "message_size")
    assert "only tighten" in daemon.deploy("looser", flow("limits: {steps_per_run: 3}"), 400)["error"]["message"]
    for name in ("long", "tighter"):
        assert daemon.wait(daemon.hook(name), "failed")["error"]["code"] == "step_limit"
        assert_hits(daemon, name, "steps_per_run")
    daemon.wait(daemon.hook("retries"), "failed")
    assert len(partner.to("/down")) == 2
    assert_hits(daemon, "retries", "call_attempts")
    assert daemon.wait(stale, "dropped")["error"]["code"] == "expired"
    assert_hits(daemon, "slow", "max_age")


def test_held_work_and_a_rate_are_paced_and_keys_take_turns_across_kill_9(daemon):
    daemon.start(
        held=flow("limits: {runs_per_minute: 3}", "steps: []"),
        hourly=flow("rate: 1/h", "steps: []"),
        brisk=flow("rate: 20/s", "steps: []"),
        keyed=flow("key: '{{ input }}'", "steps: [wait: 1h]"),
    )
    daemon.post("/api/flows/held/pause")
    held = [daemon.hook("held") for _ in range(5)]
    first, second = daemon.hook("hourly"), daemon.hook("hourly")
    keyed = [daemon.hook("keyed", key) for key in "aaab"]
    daemon.wait(first, "completed")
    daemon.wait(keyed[3], "waiting")

    daemon.restart()
    daemon.post("/api/flows/held/resume")
    for run in held[:3] + [daemon.hook("brisk") for _ in range(4)]:
        daemon.wait(run, "completed")

    assert {daemon.run(run)["status"] for run in (*held[3:], second, *keyed[1:3])} == {"queued"}
    assert (view(daemon, "held")["state"], view(daemon, "held")["guard_hits"]) == ("active", {})
    daemon.post(f"/api/runs/{keyed[0]}/cancel")
    daemon.wait(keyed[1], "waiting")
    assert daemon.run(keyed[2])["status"] == "queued"


def test_a_root_flow_alerts_once_where_another_would_pause_and_cannot_loop_at_full_speed(daemon, partner):
    daemon.start(
        store=flow("root: true\nlimits: {concurrent_runs: 1, waiting_runs: 1, failures_in_a_row: 2}"),
        echo=flow("root: true\nlimits: {runs_per_minute: 2}", "steps: [run_flow: {flow: echo, input: 1}]"),
    )
    partner.hold("/call")
    partner.replies["/call"] = 404
    runs = [daemon.hook("store", n) for n in range(4)]
    partner.wait("/call", 4)
    partner.release("/call")
    for run in runs:
        daemon.wait(run, "failed")
    daemon.hook("echo")

    assert_hits(daemon, "store", "failures_in_a_row", 2)
    assert_hits(daemon, "echo", "runs_per_minute")
    assert view(daemon, "echo")["waiting"] == 1
    for name in ("store", "echo"):
        assert view(daemon, name)["state"] == "active" and alerts(daemon, name) == [("root_not_paused", "critical")]


def test_a_flow_whose_actor_is_past_its_restart_budget_is_paused(daemon):
    daemon.start(fragile="steps: []", faults=["broken_flow_actors"])
    daemon.post("/api/flows/fragile/resume")  # its actor starts with its first message
    assert_paused(daemon, "fragile", "crashes")

    daemon.restart()
    run = daemon.trigger("fragile")
    assert "crashed" in view(daemon, "fragile")["pause_reason"] and daemon.run(run)["status"] == "queued"
    daemon.post("/api/flows/fragile/resume")
    daemon.wait(run, "completed")
