"""`fuseway why`, and the demo that narrates it."""

import os
import pty
import select
import shlex
from concurrent.futures import ThreadPoolExecutor

from support.waiting import until

SHOP = """
    limits: {failures_in_a_row: 4, concurrent_runs: 1}
    steps:
      - {if: input == 'odd', then: [fail: an odd one]}
      - {id: book, http: {url: PARTNER/book, retry: {attempts: 2, delay: 1ms}}}
"""


def follow_advice(daemon, explanation, index=0):
    daemon.cli(*shlex.split(explanation["remedies"][index]["command"].replace("VALUE", "1"))[1:])


def test_a_pause_is_explained_alike_everywhere_and_the_advice_mends_it(daemon, partner):
    partner.replies["/book"] = 503
    daemon.start(fuseway="chat: {url: PARTNER/chat}", **{"my shop": SHOP})
    runs = [daemon.wait(daemon.trigger("my shop", given)) for given in (1, "odd", 2, 3)]
    [alert] = until(lambda: daemon.items("/api/alerts", kind="flow_paused"), "the pause")
    held = daemon.trigger("my shop")
    evidence = "3 of its last 4 failures were http_status 503 at the step book"
    told = [daemon.cli("why", subject).stdout for subject in ("my shop", alert["id"], "flow_paused", held)]
    told += [daemon.client.get(page).text.replace("&#39;", "'") for page in ("/flows/my shop", "/alerts")]
    for text in (*told, partner.wait("/chat")[0].json["text"]):
        assert "4 runs failed in a row" in text and evidence in text and "fuseway resume 'my shop'" in text, text
    assert "answered 503" in told[0] and "answered 503" not in told[1], "an alert reaches those who may see no data"

    letter = runs[0]["dead_letter"]
    assert "Or replay all 3 with this reason" in daemon.cli("why", letter).stdout
    assert "send it again" in daemon.cli("why", runs[1]["id"]).stdout
    assert "did you mean 'my shop'?" in daemon.cli("why", "my-shop", expect=1).stderr
    partner.replies.clear()
    follow_advice(daemon, daemon.get("/api/flows/my shop/why"))
    follow_advice(daemon, daemon.get(f"/api/dead-letters/{letter}/why"))
    for run in (held, runs[0]["id"]):
        daemon.wait(run, "completed")


def test_a_run_is_explained_by_its_childs_failure_and_by_what_it_waits_for(daemon):
    daemon.start(
        parent="key: 1\nsteps: [run_flow: {flow: child, wait: true}, wait: {signal: go on}]",
        child='steps: [lookup: {map: codes, key: "-it\'s"}]',
    )
    run = daemon.wait(daemon.trigger("parent"), "failed")["id"]
    why = daemon.get(f"/api/runs/{run}/why")
    assert "of child ended with unmapped" in why["facts"][0]
    follow_advice(daemon, why)
    until(lambda: "signal go on" in str(why := daemon.get(f"/api/runs/{run}/why")) and why, "the wait")
    assert f"the run {run} has the same key" in daemon.get(f"/api/runs/{daemon.trigger('parent')}/why")["summary"]
    follow_advice(daemon, daemon.get(f"/api/runs/{run}/why"))
    daemon.wait(run, "completed")


def test_the_demo_tells_what_really_happened(daemon):
    told = daemon.cli("demo", "--quick").stdout
    for line in (
        "orders has 20 runs waiting for a server",
        "All 20 runs completed. The warehouse took 20 orders in 20 calls.",
        "in 1 of 20, `pack` would send total 200, not 175",
        "the warehouse got 0 calls from the rehearsal",
        "The partner saw 1 charge. The courier saw 2 calls with 1 idempotency key.",
        "The flows form a loop: echo → echo",
        "The invoice is booked. The partner saw 4 calls with 1 idempotency key.",
    ):
        assert line in told


def test_a_terminal_sees_bulk_work_go_on_and_a_shell_completes_flow_names(daemon):
    daemon.start(faults=["slow_bulk_work"], broken="steps: [fail: no]")
    daemon.wait(daemon.trigger("broken"))
    ours, theirs = pty.openpty()
    daemon.env["TERM"] = "xterm"
    with ThreadPoolExecutor() as threads:
        retrying, shown = threads.submit(daemon.cli, "retry", "--all", stderr=theirs), b""
        while b"0/1" not in shown and not retrying.done():
            shown += os.read(ours, 65536) if select.select([ours], [], [], 0.1)[0] else b""
        (daemon.root / "seen").touch()
    assert b"0/1" in shown and retrying.result().stdout == "Retrying 1 run.\n"
    os.close(ours)
    os.close(theirs)

    daemon.env |= {"_FUSEWAY_COMPLETE": "complete_bash", "COMP_WORDS": "fuseway pause br", "COMP_CWORD": "2"}
    assert daemon.cli().stdout.split() == ["broken"]


def test_a_flow_is_explained_by_its_alerts_and_its_refused_file(daemon):
    daemon.start(loop="on: {event: again}\nsteps: [emit: again]", new="steps: [retrun: 1]")
    daemon.trigger("loop")
    until(lambda: "The flows form a loop: loop → loop" in str(daemon.get("/api/flows/loop/why")), "the alert")
    assert "new.yaml:1: unknown step 'retrun'" in daemon.get("/api/flows/new/why")["facts"][0]
