import json
import os
import pty
import shlex
import socket
import subprocess
import sys

from support.waiting import PATIENCE_S, until

LOOKUP = "steps: [{id: tax, lookup: {map: tax, key: '{{ input.code }}'}}, {return: '{{ steps.tax }}'}]"


def on_a_terminal(daemon, typed, *arguments):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, typed.encode())
        command = [sys.executable, "-m", "fuseway", *arguments]
        subprocess.run(command, env=daemon.env, stdin=theirs, stderr=theirs, timeout=PATIENCE_S, check=True)
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_missing_entry_is_mended_by_the_command_that_show_prints(daemon):
    daemon.start(book=LOOKUP)
    odd = "-it's 7%/$HOME?"
    awkward, plain = daemon.trigger("book", {"code": odd}), daemon.trigger("book", {"code": "DE"})
    daemon.wait(awkward, "failed"), daemon.wait(plain, "failed")

    remedy = daemon.cli("show", awkward).stdout.partition("remedy: fuseway ")[2].splitlines()[0]
    assert "Retrying 1 run." in daemon.cli(*shlex.split(remedy.replace("VALUE", "007"))).stdout
    assert daemon.wait(awkward, "completed")["output"] == "007"

    saved = daemon.cli("maps", "set", "tax", "DE", "1.10", "--text")
    assert '"1.10"' in saved.stdout and plain in saved.stdout and "--retry" in saved.stderr
    on_a_terminal(daemon, "n\n", "maps", "set", "tax", "DE", "1")
    assert daemon.run(plain)["status"] == "failed"
    on_a_terminal(daemon, "y\n", "maps", "set", "tax", "DE", '{"value": 19}')
    assert daemon.wait(plain, "completed")["output"] == {"value": 19}

    daemon.cli("maps", "set", "tax", "DE", "{broken", expect=2)
    daemon.cli("maps", "--json", "delete", "tax", "DE", expect=2)
    assert daemon.cli("maps").stdout.split() == ["MAP", "tax"]
    daemon.cli("maps", "delete", "--", "tax", odd)
    assert daemon.cli("maps", "show", "tax").stdout.split() == ["KEY", "VALUE", "DE", '{"value":', "19}"]
    assert "no entry" in daemon.cli("maps", "delete", "tax", "FR", expect=1).stderr


def test_a_signal_and_added_credit_each_let_a_run_go_on(daemon):
    daemon.start(ask="steps: [{id: answer, wait: {signal: approved}}, {return: '{{ steps.answer.data }}'}]")
    assert "mqtt" not in daemon.cli("status").stdout.split()
    assert "credit add" in daemon.cli("credit", "set", "0").stdout
    run = daemon.trigger("ask")
    daemon.wait(run, "paused")
    daemon.cli("credit", "add", "10")
    daemon.wait(run, "waiting")
    daemon.cli("signal", run, "approved", "--input", '{"ok": true}')
    assert daemon.wait(run, "completed")["output"] == {"ok": True}
    daemon.cli("signal", run, "approved", expect=1)

    assert daemon.cli("credit").stdout.split() == ["used", "2", "balance", "8"]
    daemon.cli("credit", "set", "1.5", expect=2)
    assert json.loads(daemon.cli("credit", "set", "none", "--json").stdout)["balance"] is None


def test_status_says_that_the_broker_is_out_of_reach(daemon):
    with socket.socket() as deaf:  # bound but not listening, so it refuses
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        daemon.start(fuseway=f"mqtt: {{url: 'mqtt://{address}'}}")
        until(lambda: daemon.get("/api/status")["mqtt"], "the first attempt to connect")
        assert f"not connected to mqtt://{address}" in daemon.cli("status").stdout
