"""A run's history, calls under way and children; dead letters' filters; tests made from large runs."""

import os
import signal

from fuseway.testing.suites import run_tests
from support.waiting import until

PAY = """
    steps:
      - wait: {signal: go}
      - {id: charge, http: {url: PARTNER/charge, retry: {attempts: 2, delay: 1ms}}}
      - {id: ship, http: PARTNER/ship}
"""


def story(run):
    return [(one["kind"], one["by"], one.get("cause") or one.get("signal")) for one in run["history"]]


def test_a_run_keeps_what_befell_it_and_shows_its_call(daemon, partner):
    partner.replies["/charge"] = 500
    daemon.start(fuseway="members: [{id: sue, role: operator}]", pay=PAY, plain="steps: []")
    assert daemon.wait(daemon.trigger("plain"))["history"] == []
    run = daemon.trigger("pay")
    daemon.post(f"/api/runs/{run}/cancel")
    daemon.post(f"/api/runs/{run}/retry", {})
    for name in ("zq-private", "go"):
        daemon.post(f"/api/runs/{run}/signals/{name}", {})
    failed = daemon.wait(run, "failed")["history"][-2:]
    assert [(one["kind"], one["error"]["step"]) for one in failed] == [
        ("attempt_failed", "charge"),
        ("failed", "charge"),
    ]

    partner.replies["/charge"] = 200
    partner.hold("/ship")
    daemon.post("/api/runs/retry", {"flow": "pay"})
    partner.wait("/ship")
    until(lambda: [(one["id"], one["status"]) for one in daemon.run(run)["steps"]][-1] == ("ship", "running"), "a call")
    for worker in daemon.workers():
        os.kill(worker["pid"], signal.SIGKILL)
    partner.wait("/ship", 2)
    daemon.kill()
    partner.release("/ship")
    daemon.start()
    done = daemon.wait(run, "completed")
    assert story(done) == [
        ("cancelled", "owner", None),
        ("retried", "owner", None),
        ("signal", "owner", "zq-private"),
        ("signal", "owner", "go"),
        ("failed", None, None),
        ("retried", "owner", None),
        ("taken_over", None, "worker_lost"),
        ("taken_over", None, "restart"),
    ]
    assert done["history"][4]["error"]["http_status"] == 500
    for shown in (daemon.cli("show", run).stdout, daemon.client.get(f"/runs/{run}").text):
        assert "worker lost" in shown and "at charge: " in shown
    with daemon.client_for(daemon.post("/api/tokens", {"member": "sue"})["token"]) as sue:
        seen = sue.get(f"/api/runs/{run}")
    assert len(seen.json()["history"]) == 8 and "zq-private" not in seen.text and "/charge" not in seen.text

    busy = daemon.trigger("pay")
    for number in range(103):
        daemon.post(f"/api/runs/{busy}/signals/s{number}", {})
    view = daemon.run(busy)
    assert [one["signal"] for one in view["history"]] == [f"s{n}" for n in (*range(20), *range(23, 103))]
    assert view["history_left_out"] == 3


def test_children_are_listed_and_dead_letters_take_the_filters_of_runs(daemon, partner):
    partner.replies["/down"] = 503
    daemon.start(
        parent="""
            steps:
              - {for: "{{ range(52) }}", do: [run_flow: {flow: slow}]}
              - run_flow: {flow: child, wait: true, input: {order: 1}}
        """,
        slow="steps: [wait: {signal: go}]",
        child="""
            labels: {order: "{{ input.order }}"}
            steps: [http: {url: PARTNER/down, retry: {attempts: 2, delay: 1ms}}]
        """,
    )
    parent = daemon.wait(daemon.trigger("parent"), "failed")
    assert (len(parent["children"]), parent["children_total"], parent["children_outliving"]) == (50, 53, 52)
    second, third = (daemon.wait(daemon.trigger("child", {"order": order}), "failed") for order in (2, 3))

    def letters(**query):
        return [letter["run"] for letter in daemon.items("/api/dead-letters", **query)]

    assert letters(label="order:2") == letters(q="2") == [second["id"]]
    assert letters(since=second["accepted_at"], code="http_status", version=1) == [third["id"], second["id"]]
    assert letters(until="1h") == letters(version=2) == letters(code="timeout") == []
    assert daemon.get("/api/dead-letters", count=True, limit=1)["count"] == 3
    daemon.api("GET", "/api/dead-letters?lable=order:2", expect=400)
    for path, body in (("", {"lable": "order:2"}), ("", {"count": True}), ("?code=timeout", {"all": True})):
        daemon.post(f"/api/dead-letters/discard{path}", body, expect=400)
    assert daemon.cli("dead-letters", "discard", "--since", "1h", "--count").stdout == "3\n"
    assert daemon.post("/api/dead-letters/discard", {"label": "order:3"}) == {"discarded": 1}
    partner.replies["/down"] = 200
    daemon.cli("dead-letters", "replay", "--label", "order=1")
    assert letters() == [second["id"]]

    *slow, child = daemon.items(f"/api/runs/{parent['id']}/children")
    daemon.wait(child["id"], "completed")
    later = daemon.get(f"/api/runs/{parent['id']}/children", cursor=slow[-2]["id"])["items"]
    assert [(one["outlives_parent"], one["mended"]) for one in later] == [(True, False), (False, True)]
    assert daemon.run(parent["id"])["history"][-1]["child"] == child["id"]
    assert "completed, mended" in daemon.cli("show", parent["id"], "--full").stdout
    assert "has ended: 52" in daemon.client.get(f"/runs/{parent['id']}").text


def test_a_run_with_large_values_becomes_a_test_that_runs(daemon, partner):
    partner.replies |= {
        "/big": (200, {"rows": ["é" * 100] * 4000}),
        "/binary": (200, bytes(range(256)) * 2000, {"Content-Type": "application/pdf"}),
        "/latin": (200, b"M\xfcller", {"Content-Type": "text/plain; charset=iso-8859-1"}),
        "/empty": (200, b"", {"Content-Type": "text/plain"}),
        "/odd": (200, {"<<": "a\x85b\x00", "=": ["007", "1_0", "+15551234567"]}),
    }
    daemon.start(
        big="""
            steps:
              - id: all
                for: [big, binary, odd, latin, empty]
                do: [{id: one, http: "PARTNER/{{ item }}"}, set: {got: "{{ steps.one.body }}"}]
              - return: ["{{ input }}", "{{ steps.all }}"]
        """,
        many="steps: [{for: '{{ range(201) }}', max_turns: 201, do: [http: PARTNER/small]}]",
    )
    big, many = (daemon.wait(daemon.trigger(flow, "x\r\n" * 40_000), "completed")["id"] for flow in ("big", "many"))
    with (daemon.folder / "big.test.yaml").open("w") as file:
        daemon.cli("test", "--from-run", big, stdout=file)
    daemon.write("many.test.yaml", daemon.cli("test", "--from-run", many).stdout)
    assert [result.failures for result in run_tests(daemon.folder)] == [[], []]

    binary = daemon.folder / f"run-{big}/reply-2-body.bin"
    assert binary.read_bytes() == bytes(range(256)) * 2000
    binary.unlink()
    assert "reply-2-body.bin' cannot be read" in next(run_tests(daemon.folder / "big.test.yaml")).failures[0]
