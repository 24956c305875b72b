"""What all hosts share, and what is counted for all of them together."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from support.mail import Mail
from support.waiting import until

MEMBERS = "members: [{id: lead, role: owner, email: lead@example.com}, {id: ops, role: operator}]"


def flows(host):
    return {flow["name"]: flow for flow in host.items("/api/flows")}


def test_a_change_on_one_host_reaches_all_and_a_stale_folder_rolls_nothing_back(fleet):
    files = {"greet": "steps: [return: old]", "gone": "steps: [return: 1]"}
    a, b = fleet.add("a", MEMBERS, **files), fleet.add("b", MEMBERS, **files)
    fleet.together()

    a.deploy("fragile", "{limits: {failures_in_a_row: 2}, steps: [fail: broken]}")
    a.deploy("mapped", "steps: [lookup: {map: codes, key: k}]")
    a.api("PUT", "/api/maps/codes/k", json="v")
    a.api("PUT", "/api/alert-rule", json={"errors_per_minute": 77})
    token = a.post("/api/tokens", {"member": "ops"})["token"]
    with b.client_for(token) as member:
        until(lambda: member.get("/api/me").is_success, "the token")
        until(lambda: b.get("/api/alert-rule")["errors_per_minute"] == 77 and "mapped" in flows(b), "the rest")
        assert b.wait(b.trigger("mapped"), "completed")["steps"][0]["output"] == "v"
        a.api("DELETE", "/api/tokens/ops")
        until(lambda: member.get("/api/me").status_code == 401, "the revocation")

    for _ in range(2):
        b.wait(b.trigger("fragile"), "failed")
    assert until(lambda: flows(a)["fragile"]["pause"], "the pause")["reason"] == "failures_in_a_row"
    a.post("/api/flows/fragile/resume")
    until(lambda: flows(b)["fragile"]["state"] == "active", "the resume")

    assert b.terminate() == 0
    a.write("greet", "steps: [return: new]")
    (a.folder / "gone.yaml").unlink()
    a.post("/api/deploy")
    b.start(fresh="steps: [return: 1]")
    until(lambda: "fresh" in flows(a), "the new flow")
    for host in (a, b):
        assert "gone" not in flows(host) and flows(host)["greet"]["version"] == 2
        assert host.wait(host.trigger("greet"))["output"] == "new"
    assert {problem["file"] for problem in b.get("/api/status")["problems"]} == {"greet.yaml", "gone.yaml"}

    b.post("/api/flows/greet/rollback", {"message": "not yet"})
    until(lambda: flows(a)["greet"]["version"] == 3, "the rollback")
    assert a.wait(a.trigger("greet"))["output"] == "old"
    assert a.get("/api/flows/greet/versions/3")["message"] == "not yet"


def test_repeats_credit_commands_and_the_hourly_email_are_counted_across_hosts(fleet, partner):
    files = {
        "once": "{on: {webhook: {}, device: {}}, steps: [http: {url: PARTNER/once, query: {n: '{{ input.n }}'}}]}",
        "order": "{limits: {device_commands_per_minute: 3}, steps: [command: {device: pump, name: go}]}",
        "broken": "steps: [fail: broken]",
        "paid": "steps: [http: {url: PARTNER/paid}]",
    }
    with closing(Mail()) as mail:
        settings = f"{MEMBERS}\nsmtp: {{host: 127.0.0.1, port: {mail.port}, from: f@example.com, tls: false}}"
        hosts = a, b = fleet.add("a", settings, **files), fleet.add("b", settings, **files)
        fleet.together()
        for host in hosts:
            host.wait(host.trigger("broken"), "failed")
        mail.wait()

        def post(host, n):
            return host.hook("once", {"n": n}, headers={"Idempotency-Key": f"key-{n}"})

        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(post, hosts * 10, sorted([*range(10)] * 2)))
        for host in hosts:
            host.post("/devices/pump/messages", {"message_id": 1, "n": "device"}, 202)
        assert {b.wait(run)["status"] for run in runs[::2] + runs[1::2]} <= {"completed", "dropped"}
        partner.wait("/once", 11)

        ordered = [host.wait(host.trigger("order")) for host in hosts * 3]
        assert [(run["error"] or {}).get("code") for run in ordered] == [None] * 3 + ["limit"] * 3
        commands = a.items("/devices/pump/commands")
        assert len(commands) == 3
        for command in commands:
            a.api("DELETE", f"/devices/pump/commands/{command['id']}")
        assert b.items("/devices/pump/commands") == []

        def totals():
            return Counter(a.counts())

        a.api("PUT", "/api/credit", json={"balance": 5})
        with ThreadPoolExecutor(8) as pool:
            paid = list(pool.map(lambda host: host.trigger("paid"), hosts * 6))
        until(lambda: totals()["paused"] == 7 and not totals()["running"], "the credit to run out")
        assert len(partner.to("/paid")) == 5
        b.api("PUT", "/api/credit", json={"add": 10})
        assert {a.wait(run)["status"] for run in paid} == {"completed"}
        until(lambda: [host.get("/api/usage")["balance"] for host in hosts] == [3, 3], "the balance")

        assert sorted(call.query["n"] for call in partner.to("/once")) == [*map(str, range(10)), "device"]
        assert Counter("broken" in message["Subject"] for message in mail.offered)[True] == 1
