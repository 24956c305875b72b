"""Where one odd flow, one damaged record or one badly timed signal could cost far more than itself."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from fuseway.storage.layout import Table, key
from fuseway.storage.store import Store
from fuseway.storage.tables import counts
from support.processes import alive
from support.waiting import until


def buried(*steps):
    """The steps, at a place whose name is longer than any key of the store."""
    for _ in range(12):
        steps = [{"parallel": {"b" * 60: list(steps)}}]
    return steps


def test_a_name_too_long_for_the_store_costs_no_other_run_and_repeats_no_call(daemon, partner):
    daemon.start(
        fuseway="engine: {retry_delays: [10ms]}",
        hit=json.dumps({"limits": {"steps_per_run": 12}, "steps": buried({"set": {"a": 1}})}),
        status=json.dumps({"steps": buried({"http": {"url": "PARTNER/once"}}, {"status": "up"})}),
    )
    assert daemon.wait(daemon.trigger("hit"), "failed")["error"]["code"] == "step_limit"
    assert daemon.get("/api/flows/hit")["guard_hits"] == {"steps_per_run": 1}
    assert "too long" in daemon.wait(daemon.trigger("status"), "failed")["error"]["message"]
    assert len(partner.to("/once")) == 1


def test_a_caller_who_waits_for_a_parked_run_is_given_its_id_at_shutdown(daemon):
    daemon.start(slow="{on: {webhook: {}}, steps: [wait: 1h]}")
    with ThreadPoolExecutor() as threads:
        caller = threads.submit(daemon.hook, "slow", headers={"Prefer": "wait=30"})
        [run] = until(lambda: daemon.items("/api/runs", status="waiting"))
        assert daemon.terminate() == 0
        assert caller.result() == run["id"]


def test_what_a_function_started_dies_with_a_killed_host(daemon):
    noted = daemon.root / "child"
    code = f"""
        import os, subprocess
        def start():
            child = subprocess.Popen(["sleep", "60"])
            os.symlink(str(child.pid), {str(noted)!r})
            os.kill(os.getpid(), {int(signal.SIGSTOP)})
    """
    daemon.start(spawns="steps: [python: 'code_of_ours:start']", **{"code_of_ours.py": code})
    daemon.trigger("spawns")
    until(noted.is_symlink)
    daemon.kill()
    until(lambda: not alive(os.readlink(noted)), "the function's child to die", 10)


def test_a_damaged_record_stops_neither_the_host_nor_other_flows_and_hangs_no_caller(daemon, partner):
    partner.hold("/held")
    plain = "steps: [return: 1]"
    held = "{limits: {concurrent_runs: 1}, steps: [http: PARTNER/held]}"
    daemon.start(run=held, guard=plain, queue=plain, count=plain)
    damaged = daemon.trigger("run")
    partner.wait("/held")
    daemon.kill()
    partner.release("/held")
    with closing(Store(daemon.data)) as store, store.writing() as tx:
        tx.put(Table.RUNS, damaged.encode(), b"\xc1")
        tx.put(Table.GUARDS, key("guard", "scheduler"), b"\xc1")
        tx.put(Table.RUN_INDEX, key("queue", "queued", "0" * 24), b"\xc1")
        counts.add(tx, ("runs", "queue", "queued"), 1)
        tx.put(Table.COUNTS, key("accepted", "count"), b"\xc1")
    daemon.start()
    daemon.post("/api/flows/queue/runs", expect=503)
    daemon.api("POST", "/api/flows/count/runs", 500, headers={"Connection": "close"})
    for flow in ("run", "guard"):
        daemon.wait(daemon.trigger(flow), "completed")
    assert "record is damaged" in daemon.wait(damaged, "dropped")["error"]["message"]
    assert daemon.terminate() == 0
