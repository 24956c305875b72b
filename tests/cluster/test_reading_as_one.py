"""Any host answers for the whole cluster, and finds every run that was acknowledged."""

import json
import signal
from collections import Counter

from support.waiting import until

MEMBERS = "members: [{id: boss, role: owner}, {id: looker, role: viewer}]"
PAY = "on: webhook\nsteps: [label: {order: '{{ input.n }}'}, http: {url: PARTNER/pay}]"
CODED = "on: webhook\nsteps: [lookup: {map: codes, key: x}]"
PARKS = "on: webhook\nhost: b\nsteps: [{id: got, wait: {signal: go}}, return: '{{ steps.got.data }}']"


def pages(host, path, **query):
    found, cursor = [], {}
    while cursor is not None:
        page = host.get(path, limit=3, **query, **cursor)
        found, cursor = found + page["items"], page["next"] and {"cursor": page["next"]}
    return found


def test_lists_counts_explanations_and_bulk_changes_cover_every_host_and_name_a_silent_one(fleet, partner):
    partner.replies["/pay"] = 404
    a = fleet.add("a", MEMBERS, pay=PAY, coded=CODED, hidden=f"sealed: true\n{CODED.replace('codes', 'zq')}")
    b, idle = fleet.add("b", MEMBERS), fleet.add("idle", MEMBERS)
    fleet.together()
    looker = a.post("/api/tokens", {"member": "looker"})["token"]
    ids = [(a, b)[n % 2].hook("pay", {"n": n, "note": "order 3"}) for n in range(10)]
    blocked = [host.hook("coded") for host in (a, b)]
    b.hook("hidden")
    until(lambda: idle.counts()["failed"] == 13, "the failures")

    listed = pages(idle, "/api/runs", flow="pay")
    assert [run["id"] for run in listed] == sorted(ids, reverse=True)
    assert Counter(run["host"] for run in listed) == {"a": 5, "b": 5}
    assert [run["id"] for run in pages(idle, "/api/runs", q="3")] == [ids[3], *sorted({*ids} - {ids[3]}, reverse=True)]
    assert idle.get("/api/runs", label="order:4", count=True)["count"] == 1
    assert len(idle.items("/api/runs", flow="pay", host="b")) == 5
    assert "no host 'c'" in idle.api("GET", "/api/runs?host=c", 400)["error"]["message"]
    assert idle.get("/api/flows/pay")["undelivered"]["failed"] == 10
    assert "pay has 10 failed runs" in idle.cli("status").stdout
    assert "10 of its last 10 failures were http" in idle.cli("why", "pay").stdout
    assert sum(row["errors"] for row in idle.get("/api/report")["flows"]) == 13
    assert "Retry 10" in idle.client.get("/").text and "which blocks 2 runs" in idle.client.get("/").text
    assert ids[0] in idle.client.get("/runs").text and ids[9] in idle.client.get("/flows/pay").text
    for page in ("/dead-letters", "/alerts", "/inbox", "/audit", "/maps", "/maps/codes", "/flows/pay?tab=memory"):
        assert idle.client.get(page).status_code == 200, page
    with idle.client_for(looker) as client:
        until(lambda: client.get("/api/me").is_success, "the token")
        assert all(run["hidden"] and not run["labels"] for run in client.get("/api/runs").json()["items"])
        assert client.get("/api/runs?label=order:4").json() == {"items": [], "next": None, "hidden": True}
        assert "zq" not in client.get("/api/flows/hidden/why").text + client.get("/api/status").text
        assert client.post("/api/runs/retry", json={}).status_code == 403

    inbox = pages(idle, "/api/inbox")
    assert len({(entry["host"], entry["id"]) for entry in inbox}) == len(inbox) == len(a.items("/api/inbox")) > 3
    assert [entry["at"] for entry in inbox] == sorted((entry["at"] for entry in inbox), reverse=True)
    idle.post("/inbox/read?up_to=a:999,b:999")
    assert " unread<" not in a.client.get("/").text

    saved = idle.api("PUT", "/api/maps/codes/x?retry=true", json=1)
    assert (saved["blocked"], saved["retried"]) == (sorted(blocked), 2)
    assert idle.post("/api/runs/retry", {"flow": "pay", "at_most": 9}, 412)["error"]["count"] == 10
    (plan,) = idle.post("/api/runs/retry", {"flow": "pay", "latest": True, "dry_run": True})["plans"]
    assert plan["count"] == 10
    partner.replies["/pay"] = 200
    done = json.loads(idle.cli("retry", "--flow", "pay", "--wait", "--json").stdout)
    assert (done["retried"], done["statuses"]) == (10, {"completed": 10})
    retries = [
        (one["host"], one["count"]) for one in pages(a, "/api/audit") if one["target"] == "flow=pay status=failed"
    ]
    assert sorted(retries) == [("a", 5), ("b", 5)]

    b.signal(signal.SIGSTOP)
    page = idle.get("/api/runs", flow="pay")
    assert (len(page["items"]), page["unreachable"]) == (5, ["b"])
    assert "No answer from" in idle.client.get("/runs").text
    assert "the host b did not answer" in idle.cli("retry", "--all", expect=1).stderr
    assert idle.api("GET", f"/api/runs/{ids[1]}", 503)["error"]["hosts"] == ["b"]
    alert = until(lambda: idle.items("/api/alerts", kind="host_unreachable", host="a"), "the alert")[0]
    assert "the host b" in idle.cli("why", f"{alert['id']}@a").stdout
    b.signal(signal.SIGCONT)


def test_an_acknowledged_run_is_found_and_keeps_its_signal_wherever_it_is(fleet):
    a = fleet.add("a", via_proxies=True, parks=PARKS)
    b = fleet.add("b")
    fleet.together()
    until(lambda: a.get("/api/flows/parks")["home"] == "b", "a home")
    early = []
    for n in range(20):
        early.append(run := a.hook("parks"))
        if n < 10:
            assert (a, b)[n % 2].run(run)["flow"] == "parks"
        a.post(f"/api/runs/{run}/signals/go", n, 202)
    assert [a.wait(run, "completed")["output"] for run in early] == list(range(20))
    assert a.api("GET", f"/api/runs/{'0' * 24}", 404)["error"]["code"] == "not_found"

    assert b.terminate() == 0
    signalled, cancelled = a.hook("parks", {"n": 1}), a.hook("parks")
    until(lambda: a.get("/api/hosts")["items"][0]["unsent"] == 0, "JetStream to have both")
    shown = a.run(signalled)
    assert (shown["status"], shown["input"], shown["on_its_way"]) == ("queued", {"n": 1}, {"to": "b"})
    assert "on its way to the host b" in a.client.get(f"/runs/{signalled}").text + a.cli("why", signalled).stdout
    assert a.post(f"/api/runs/{signalled}/signals/go", "kept", 202)["on_its_way"] == {"to": "b"}
    assert a.post(f"/api/runs/{cancelled}/cancel", expect=200)["status"] == "cancelled"

    fleet.cut("a")
    until(lambda: not a.get("/api/hosts")["cluster"]["in_touch"], "the cut to be noticed")
    in_outbox = a.hook("parks")
    assert a.run(in_outbox)["status"] == "queued"
    a.post(f"/api/runs/{in_outbox}/cancel", expect=202)
    a.kill()
    fleet.mend("a")
    a.start(), b.start()
    fleet.together()
    assert a.wait(signalled, "completed")["output"] == "kept"
    a.wait(in_outbox, "cancelled")
    assert [run["host"] for run in b.items("/api/runs", q=cancelled)] == ["a"]
