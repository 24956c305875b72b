"""One flow's heavy work, or a frozen worker, holds up no other flow."""

import os
import signal
from pathlib import Path

from support.waiting import until

HEAVY = "range(150000) | map('string') | join | length"


def test_a_run_that_only_computes_lets_others_go_first(daemon, partner):
    daemon.start(
        heavy=f'steps: [{{for: range(20), do: [set: {{a: "{{{{ {HEAVY} }}}}"}}]}}]',
        light="steps: [http: PARTNER/one, http: PARTNER/two]",
    )
    heavy = [daemon.trigger("heavy") for _ in range(8)]
    daemon.wait(heavy[0], "running")
    daemon.wait(daemon.trigger("light"), "completed")
    assert {daemon.run(run)["status"] for run in heavy} == {"running"}


def test_new_work_moves_away_from_a_frozen_worker(daemon, partner):
    partner.hold("/held")
    daemon.start(held="steps: [http: PARTNER/held]", light="limits: {concurrent_runs: 1024}\nsteps: []")
    held = daemon.trigger("held")
    partner.wait("/held")
    (frozen,) = daemon.workers()
    os.kill(frozen["pid"], signal.SIGSTOP)
    until(lambda: daemon.trigger("light") and daemon.counts()["completed"], "a run in another worker")
    os.kill(frozen["pid"], signal.SIGCONT)
    partner.release("/held")
    assert daemon.wait(held, "completed")["attempts"] == 1


def test_a_costly_key_or_identity_is_refused_and_an_honest_one_is_not(daemon):
    daemon.start(
        keyed=f'on: webhook\nkey: "{HEAVY}"\nsteps: []',
        known=f'on: {{webhook: {{identity: "{HEAVY}"}}}}\nsteps: []',
        hashed="""
        on: {webhook: {identity: input | tojson | sha256}}
        key: input.rows[0].mail | regex_search('@.+')
        steps: []
        """,
    )
    for flow in ("keyed", "known"):
        assert "outside a run" in daemon.post(f"/hooks/{flow}", {}, 400)["error"]["message"]
    large = {"rows": [{"id": number, "mail": f"person{number}@example.com"} for number in range(5000)]}
    assert daemon.hook("hashed", large) == daemon.hook("hashed", large)


def test_a_worker_lets_go_of_runs_that_parked_or_failed_in_branches(daemon, partner):
    partner.replies["/big"] = (200, b"x" * 3_000_000, {"Content-Type": "text/plain"})
    flow = "limits: {concurrent_runs: 2}\nsteps: [http: PARTNER/big, parallel: {a: [%s], b: [%s]}]"
    daemon.start(parks=flow % ("wait: 1h", "wait: 1h"), fails=flow % ("fail: no", "set: {a: 1}"))
    for _ in range(40):
        daemon.trigger("parks")
        daemon.trigger("fails")
    assert daemon.settle()["failed"] == 40
    status = Path(f"/proc/{daemon.workers()[0]['pid']}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 200_000, "240 MB passed through it"


def test_a_removed_flow_gives_up_its_thread_and_its_parked_run_still_ends(daemon):
    def threads():
        return len(os.listdir(f"/proc/{daemon.process.pid}/task"))

    daemon.start(kept="steps: []")
    for number in range(20):
        daemon.deploy(f"gone{number}", "steps: [wait: {signal: go}]")
        run = daemon.wait(daemon.trigger(f"gone{number}"), "waiting")["id"]  # a flow has no thread until it has work
    before = threads()
    for number in range(20):
        daemon.api("DELETE", f"/api/flows/gone{number}")
    until(lambda: threads() <= before - 15, "the threads to end")
    daemon.post(f"/api/runs/{run}/signals/go")
    daemon.wait(run, "completed")
    daemon.deploy("gone1", "steps: []")
    daemon.wait(daemon.trigger("gone1"), "completed")


def test_a_worker_lets_go_of_old_versions_and_can_still_finish_their_runs(daemon):
    def megabytes():
        status = Path(f"/proc/{daemon.workers()[0]['pid']}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) / 1000

    daemon.start(it="steps: [wait: {signal: go}, return: first]")
    parked, sizes = daemon.wait(daemon.trigger("it"), "waiting")["id"], []
    for number in range(140):
        daemon.deploy("it", f"description: {'x' * 100_000}\nsteps: [return: {number}]")
        assert daemon.wait(daemon.trigger("it"), "completed")["output"] == number
        sizes.append(megabytes())
    assert max(sizes) - max(sizes[:70]) < 5, "the later versions hold 14 MB"
    daemon.post(f"/api/runs/{parked}/signals/go")
    assert daemon.wait(parked, "completed")["output"] == "first"


def test_runs_that_only_wait_for_a_partner_share_one_worker_and_a_huge_reply_makes_room_for_others(daemon, partner):
    partner.hold("/held")
    partner.replies["/big"] = (200, b"x" * 2_000_000, {"Content-Type": "text/plain"})
    daemon.usual_options = ()
    daemon.start(held="limits: {concurrent_runs: 50}\nsteps: [http: PARTNER/held]", big="steps: [http: PARTNER/big]")
    for _ in range(40):
        daemon.trigger("held")
    until(lambda: len(partner.to("/held")) == 40)
    assert len(daemon.workers()) == 1
    daemon.wait(daemon.trigger("big"), "completed")
    until(lambda: len(daemon.workers()) == min(os.cpu_count(), 2), "another worker")
    partner.release("/held")
