"""Labels, search and the filters of lists and bulk changes."""

from contextlib import closing

from fuseway.actors.state import finding
from fuseway.engine.records.runs import STATUSES
from fuseway.storage.layout import Table
from fuseway.storage.store import Store
from support.waiting import until

ORDERS = """
    on: webhook
    labels: {order: "{{ input.order }}", stage: new}
    steps:
      - label: {stage: seen, item: "{{ input.skus | default(none) }}", broken: "{{ input.nothing.here }}"}
      - if: input.bad | default(false)
        then: [return: "{{ 1 / 0 }}"]
"""
BATCH = "{on: webhook, batch: {size: SIZE, within: 1h}, labels: {part: '{{ input }}'}, steps: []}"


def ids(daemon, **query):
    return [run["id"] for run in daemon.items("/api/runs", **query)]


def test_runs_are_found_by_label_text_and_filter_and_only_by_those_who_may_see_data(daemon, monkeypatch):
    daemon.start(
        fuseway="members: [{id: sue, role: support}, {id: otto, role: operator}]",
        orders=ORDERS,
        sealed="{on: webhook, sealed: true, labels: {order: '{{ input.order }}'}, steps: []}",
        plain="{on: webhook, key: \"'k' ~ input.n\", steps: []}",
    )
    first = daemon.hook("orders", {"order": 4711, "skus": ["<b>", "a:b=c"]})
    long = daemon.wait(daemon.hook("orders", {"order": "x" * 600}), "completed")
    bad = [daemon.wait(daemon.hook("orders", {"order": order, "bad": True}), "failed") for order in (1, 2)]
    sealed = daemon.hook("sealed", {"order": 4711.0})
    plain = daemon.hook("plain", {"n": 9, "note": ["For MÜLLER, 4711"]}, headers={"Idempotency-Key": "delivery-1"})
    daemon.settle()

    assert daemon.run(first)["labels"] == {"order": "4711", "stage": "seen", "item": ["<b>", "a:b=c"]}
    assert long["labels"] == {"stage": "seen"}
    why = str(daemon.get("/api/flows/orders/why"))
    assert "'order' cannot" in why and "'broken' cannot" in why
    assert ids(daemon, label="order:4711") == [sealed, first]
    assert ids(daemon, label=["stage:seen", "order:4711"]) == [first]
    assert ids(daemon, label="order:471") == ids(daemon, label="stage:new") == ids(daemon, q="note") == []
    assert ids(daemon, q="4711") == [sealed, first, plain]
    assert [ids(daemon, q=text) for text in (plain, "k9", "delivery-1", "müller")] == [[plain]] * 4
    assert ids(daemon, since=bad[0]["accepted_at"], flow="orders", code="invalid_value") == [bad[1]["id"], bad[0]["id"]]
    assert ids(daemon, until="1h") == ids(daemon, version=2) == ids(daemon, code="timeout") == []
    assert [daemon.get("/api/runs", count=True, **more)["count"] for more in ({}, {"q": 4711, "limit": 1})] == [6, 3]
    for query in ("order=1", "label=order", "q=", "since=soon", "version=x", "flow=a&flow=b", "label=a:%00"):
        daemon.api("GET", f"/api/runs?{query}", 400)
    daemon.api("GET", "/api/dead-letters?order=1", 400)
    daemon.post("/api/runs/retry?flow=plain", {}, 400)
    for body in ({"order": 1}, {"label": []}, {"q": ""}, {"q": None}):
        daemon.post("/api/runs/retry", body, 400)

    page = daemon.client.get(f"/runs/{first}").text
    assert "&lt;b&gt;</a>" in page and "/runs?label=order%3A4711" in page
    assert plain in daemon.client.get("/runs?q=k9").text and first not in daemon.client.get("/runs?q=k9").text
    assert first in daemon.cli("runs", "--label", "item=a:b=c", "--label", "order=4711").stdout
    assert daemon.cli("runs", "4711", "--count").stdout == "3\n"

    sue, otto = (daemon.client_for(daemon.post("/api/tokens", {"member": who})["token"]) for who in ("sue", "otto"))
    with sue, otto:
        seen = sue.get("/api/runs?label=order:4711&limit=1&count=true").json()
        assert ([run["id"] for run in seen["items"]], seen["next"], seen["count"]) == ([first], None, 1)
        for query in ("label=order:4711", "q=4711", "q=k9", "q=delivery-1", f"q={first}&label=order:4711"):
            assert otto.get(f"/api/runs?{query}").json() == {"items": [], "next": None, "hidden": True}
        assert [run["labels"] for run in otto.get(f"/api/runs?q={first}").json()["items"]] == [None]
        assert otto.post("/api/runs/retry", json={"label": "order:1"}).json() == {"retried": 0, "hidden": True}

    assert daemon.post("/api/runs/retry", {"since": "1h", "count": True}) == {"count": 2}
    assert "1 run." in daemon.cli("retry", "--label", "order=1").stdout
    daemon.settle()
    assert [daemon.run(run["id"])["ended_at"] == run["ended_at"] for run in bad] == [False, True]
    assert "order:1" not in daemon.client.get("/api/audit").text

    daemon.kill()
    flows = frozenset({"orders", "sealed", "plain"})
    monkeypatch.setattr(finding, "BUDGET", 1)
    with closing(Store(daemon.data)) as store:
        wanted = finding.Wanted(flows, flows, STATUSES, every_flow=True, text="4711")
        with store.reading() as tx:
            assert len(finding.page(tx, wanted, None, 100)[0]) == 1
        assert list(finding.every(store, wanted)) == [sealed, first, plain]


def test_labels_follow_their_messages_into_batches_and_go_with_retention(daemon):
    daemon.start(parts=BATCH.replace("SIZE", "9"))
    a, _, c = (daemon.hook("parts", part) for part in "abc")
    assert ids(daemon, label="part:c") == ids(daemon, q="b") == [a]
    daemon.deploy("parts", BATCH.replace("SIZE", "2"))
    assert [ids(daemon, label=f"part:{part}") for part in "abc"] == [[a], [a], [c]]
    daemon.hook("parts", "d")
    assert daemon.wait(c, "completed")["labels"] == {"part": ["c", "d"]}
    daemon.restart(fuseway="retention: {completed: 1s}")
    until(lambda: not ids(daemon), "retention")
    daemon.kill()
    with closing(Store(daemon.data)) as store, store.reading() as tx:
        assert tx.size(Table.LABELS) == tx.size(Table.LABEL_INDEX) == 0
