"""The commands for pauses, the emergency stop and dead letters, and `run` among other flows."""

import json
import os
import pty
import subprocess
import sys

from support.waiting import PATIENCE_S, until

PLAIN = "steps: [{return: 1}]"


def on_a_terminal(daemon, typed, *arguments):
    """Gives the exit code."""
    ours, theirs = pty.openpty()
    try:
        os.write(ours, typed.encode())
        command = [sys.executable, "-m", "fuseway", *arguments]
        return subprocess.run(command, env=daemon.env, stdin=theirs, stderr=theirs, timeout=PATIENCE_S).returncode
    finally:
        os.close(ours)
        os.close(theirs)


def test_lifting_the_stop_lists_its_runs_and_leaves_paused_flows_paused(daemon):
    daemon.write("slow.py", "import time\ndef nap():\n    time.sleep(600)\n")
    daemon.start(
        held=PLAIN, busy=f"limits: {{runs_per_minute: 1}}\n{PLAIN}", slow="steps: [{python: {call: 'slow:nap'}}]"
    )
    assert "held is paused" in daemon.cli("pause", "held").stdout
    waiting, running = daemon.trigger("held"), daemon.trigger("slow")
    daemon.trigger("busy"), daemon.trigger("busy")
    until(lambda: daemon.get("/api/flows/busy")["pause"], "the flow to pause itself")
    daemon.wait(running, "running")
    assert "1 runs_per_minute" in daemon.cli("flows").stdout
    assert "busy paused itself" in daemon.cli("alerts").stdout

    daemon.cli("stop", expect=2, input="STOP\n")
    assert on_a_terminal(daemon, "yes\n", "stop") == 1
    assert not daemon.get("/api/stop")["active"]
    assert on_a_terminal(daemon, "STOP\n", "stop") == 0
    status = daemon.cli("status").stdout
    assert "EMERGENCY STOP" in status and "busy, held" in status

    lifted = daemon.cli("resume", "--all").stdout
    assert running in lifted and "held stays paused" in lifted and "busy stays paused" in lifted
    assert daemon.run(running)["status"] == "cancelled"
    assert "Retrying 1 of them" in daemon.cli("resume", "--all", "--retry").stdout
    daemon.cli("resume", "held")
    daemon.wait(waiting, "completed")
    assert json.loads(daemon.cli("stop", "--confirm", "STOP", "--json").stdout)["active"]


def test_replaced_runs_become_letters_that_are_shown_replayed_and_discarded(daemon):
    daemon.start(order="steps: [{wait: 1h}]")
    runs = [daemon.trigger("order", {"item": f"tea{number}"}) for number in range(3)]
    for run in runs:
        daemon.wait(run, "waiting")
    daemon.write("order", PLAIN)
    daemon.cli("deploy", "--replace")
    letters = {letter["run"]: letter["id"] for letter in daemon.items("/api/dead-letters")}
    listed = daemon.cli("dead-letters", "--reason", "redeployed").stdout
    assert all(letters[run] in listed for run in runs)
    assert "tea0" in daemon.cli("dead-letters", "show", letters[runs[0]]).stdout

    daemon.cli("dead-letters", "discard", expect=2)
    daemon.cli("dead-letters", "--flow", "other", "discard", "--all", expect=2)
    assert on_a_terminal(daemon, "n\n", "dead-letters", "discard", "--all") == 1
    assert "may happen again" in daemon.cli("dead-letters", "replay", letters[runs[0]]).stderr
    daemon.wait(runs[0], "completed")
    assert daemon.cli("dead-letters", "discard", "--flow", "order").stdout == "Discarded 2 dead letters.\n"


def test_run_reaches_other_flows_shows_unrecorded_steps_and_waits_for_what_it_started(daemon, partner):
    daemon.write(
        "main",
        """
        record: minimal
        steps:
          - {id: ask, run_flow: {flow: child, wait: true}}
          - emit: {event: done}
        """,
    )
    daemon.write("child", "record: minimal\nsteps: [{return: from-child}]")
    daemon.write("listener", "on: {event: done}\nsteps: [{wait: 300ms}, {http: {url: PARTNER/late}}]")
    daemon.write("broken", "steps: 3")
    done = daemon.cli("run", daemon.folder / "main.yaml")
    assert "✓ ask" in done.stdout and "from-child" in done.stdout
    assert "listener: 1 other run completed" in done.stderr and "broken.yaml" in done.stderr
    assert len(partner.to("/late")) == 1
