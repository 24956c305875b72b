"""The commands that talk to a daemon."""

import json

ORDER = """
    description: Takes an order
    steps:
      - {id: reserve, http: {url: PARTNER/reserve}}
      - {id: charge, http: {url: PARTNER/charge}}
      - return: "{{ input.item }}"
"""


def test_runs_are_started_listed_shown_retried_and_cancelled(daemon, partner):
    partner.replies["/charge"] = 500
    daemon.start(order=ORDER, waits="steps: [{wait: 1h}]")
    failed = json.loads(
        daemon.cli("trigger", "order", "--input", '{"item": "tea"}', "--wait", "--json", expect=1).stdout
    )
    run, waiting = failed["id"], daemon.cli("trigger", "waits").stdout.strip()
    daemon.wait(waiting, "waiting")

    _headings, newer, older = daemon.cli("runs").stdout.splitlines()
    assert newer.split()[:3] == [waiting, "waits", "waiting"]
    assert older.split()[:3] == [run, "order", "failed"] and "http_status" in older
    assert [item["id"] for item in json.loads(daemon.cli("runs", "--status", "failed", "--json").stdout)["items"]] == [
        run
    ]
    shown = daemon.cli("show", run).stdout
    assert shown.index("✓ reserve") < shown.index("✗ charge") < shown.index("failed at charge")

    assert daemon.cli("retry", "--flow", "order").stdout == "Retrying 1 run.\n"
    daemon.wait(run, "failed")
    partner.replies.clear()
    assert "reserve (http)" in daemon.cli("retry", run, "--from", "reserve", "--yes").stdout
    assert daemon.wait(run, "completed")["output"] == "tea"
    assert (len(partner.to("/reserve")), len(partner.to("/charge"))) == (2, 3)

    assert daemon.cli("cancel", waiting).stdout == f"{waiting} is cancelled\n"
    assert "already ended" in daemon.cli("cancel", run, expect=1).stderr
    assert "'order'" in daemon.cli("trigger", "ordre", expect=1).stderr
    assert "absent" in daemon.cli("show", "absent", expect=1).stderr


def test_flows_are_deployed_and_listed_and_status_reports_the_broken_ones(daemon):
    daemon.start(order=ORDER, old="steps: [{return: 1}]")
    extra = daemon.root / "extra.yaml"
    extra.write_text("steps: [{return: 1}]")
    assert "deployed extra, version 1" in daemon.cli("deploy", extra).stdout
    extra.write_text("steps:\n  - retrun: 1\n")
    assert f"{extra}:2:" in daemon.cli("deploy", extra, expect=1).stdout

    (daemon.folder / "old.yaml").unlink()
    daemon.write("order", ORDER.replace("input.item", "input"))
    daemon.write("broken", "stpes: []")
    report = daemon.cli("deploy", expect=1).stdout
    assert all(text in report for text in ("deployed order, version 2", "removed old", "broken.yaml:1:"))

    rows = daemon.cli("flows").stdout.splitlines()[1:]
    assert [row.split()[:3] for row in rows] == [["extra", "1", "active"], ["order", "2", "active"]]
    status = daemon.cli("status").stdout
    assert daemon.url in status and "broken.yaml:1:" in status
    assert "refused the token" in daemon.cli("status", "--token", "wrong", expect=1).stderr
    assert daemon.terminate() == 0
    assert "no daemon is running" in daemon.cli("status", expect=1).stderr
