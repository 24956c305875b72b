import json

from fuseway.engine.records.alerts import BROKER_FAULTS, SEVERITIES
from fuseway.metrics.exposition import FAULTS
from support.waiting import until

ROLES = {"boss": "owner", "second": "admin", "lead": "manager", "desk": "support", "shift": "operator"}
MEMBERS = "members: " + json.dumps([{"id": member, "role": role} for member, role in ROLES.items()])


def inboxes(daemon, kind):
    """The texts that each member has, of those who have any."""
    found = {}
    for member in ROLES:
        with daemon.client_for(daemon.post("/api/tokens", {"member": member})["token"]) as client:
            if texts := [entry["text"] for entry in client.get("/api/inbox").json()["items"] if entry["kind"] == kind]:
                found[member] = texts
    return found


def test_a_failure_is_told_to_its_creator_or_else_to_owners_and_admins(daemon):
    flows = {
        name: f"{{creator: {creator}, on_failure: {how}, steps: [fail: {'x' * 300}]}}"
        for name, creator, how in [
            ("led", "lead", "inbox"),
            ("orphan", "gone", "inbox_and_email"),
            ("helped", "desk", "inbox"),
            ("run", "shift", "inbox"),
            ("mute", "lead", "none"),
        ]
    }
    daemon.start(fuseway=MEMBERS, caught="steps: [try: [fail: no]]", **flows)
    for flow in ("caught", *flows):
        daemon.wait(daemon.trigger(flow))

    fallback = [f"{flow} failed: {'x' * 200}" for flow in ("helped", "orphan")]
    assert inboxes(daemon, "failure") == {
        "boss": fallback,
        "second": fallback,
        "lead": [f"led failed: {'x' * 200}"],
        "shift": ["run failed"],
    }
    report = daemon.get("/api/report")
    assert {row["flow"]: row["errors"] for row in report["flows"]} == {"caught": 0} | dict.fromkeys(flows, 1)
    assert {(row["code"], row["count"], row["message"]) for row in report["errors"]} == {
        ("failed_by_flow", 1, "x" * 300)
    }
    assert sum(day["errors"] for day in report["days"]) == 5


def test_the_rule_names_what_it_refuses_and_cannot_silence_a_root_flow(daemon):
    failing = "{root: %s, limits: {failures_in_a_row: 1}, steps: [fail: no]}"
    daemon.start(fuseway=MEMBERS, root=failing % "true", plain=failing % "false")
    for field, value in [
        ("errors_per_minute", 0),
        ("minutes_in_a_row", 20),
        ("recipients", [f"member{number}" for number in range(101)]),
        ("recipients", ["lead@example.com"]),
        ("recipients", ["nobody"]),
        ("kinds", ["many_erors"]),
    ]:
        assert daemon.api("PUT", "/api/alert-rule", 400, json={field: value})["error"]["message"].startswith(field)
    daemon.api("PUT", "/api/alert-rule", json={"enabled": False, "recipients": ["shift"]})

    for flow in ("plain", "root", "root"):
        daemon.wait(daemon.trigger(flow))

    until(lambda: sorted(alert["count"] for alert in daemon.items("/api/alerts")) == [1, 2])
    told = inboxes(daemon, "alert")
    assert set(told) == {"boss", "second", "shift"}
    assert all(len(texts) == 1 and "root flow" in texts[0] for texts in told.values())


def test_every_kind_of_alert_is_raised_by_its_cause_and_logged_as_json(daemon, partner):
    partner.replies["/down"] = 500
    flows = {
        "errors": "{limits: {failures_in_a_row: 1}, steps: [http: {url: PARTNER/down, retry: {attempts: 1}}]}",
        "breaks": "{limits: {breaker_failures: 1}, steps: [try: [http: PARTNER/down]]}",
        "repeats": "steps: [notify: {to: owner, text: hi}, notify: {to: owner, text: hi}]",
        "unloadable": "steps: [try: [python: 'absent:function']]",
        "secretless": "steps: [try: [http: 'PARTNER/{{ secrets.ABSENT }}']]",
        "root": "{root: true, limits: {failures_in_a_row: 1}, steps: [fail: no]}",
        "fans": "{limits: {fan_out: 1}, steps: [emit: {event: e, each: [1, 2]}]}",
    }
    daemon.start(
        "--log-format",
        "json",
        fuseway="{limits: {dead_letters: 1}, retention: {max_size: 1MiB}}",
        silent="{expect_every: 100ms, steps: []}",
        large="steps: [wait: 1h]",
        **flows,
    )
    daemon.api("PUT", "/api/alert-rule", json={"errors_per_minute": 1, "minutes_in_a_row": 1})
    runs = {flow: daemon.wait(daemon.trigger(flow)) for flow in flows}
    assert [step["output"]["skipped"] for step in runs["repeats"]["steps"]] == [[], ["owner"]]
    daemon.api("PUT", "/api/credit", json={"balance": 0})
    daemon.wait(daemon.trigger("large"), "paused")
    until(lambda: daemon.client.post("/api/flows/large/runs", json="x" * 100_000).status_code == 503)

    expected = set(SEVERITIES) - {
        "host_unreachable",
        "link_failing",
        "host_replaced",
        "cannot_take_over",
        "replication_unsafe",
        "trigger_failing",
        "undo_failed",
        "not_connected",
        *FAULTS,
        *BROKER_FAULTS,
    }  # other files raise these
    until(lambda: {alert["kind"] for alert in daemon.items("/api/alerts")} == expected, "every kind of alert")
    assert {alert["flow"] for alert in daemon.items("/api/alerts", kind="step_not_starting")} == {
        "unloadable",
        "secretless",
    }
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert any((line.get("flow"), line.get("run")) == ("root", runs["root"]["id"]) for line in lines)
