"""A full disk, a clock that is set, and records that are damaged."""

import os
import resource
import signal
from contextlib import closing

import pytest

from fuseway.storage.layout import Table
from fuseway.storage.store import Store
from support.books import check_books
from support.waiting import until

# Every process that the daemon starts imports this too.
SETTABLE_CLOCK = """
import pathlib, time
real, offset = time.time, pathlib.Path(__file__).with_name("offset")
time.time = lambda: real() + offset.stat().st_mtime - 10**6
"""


def test_a_full_disk_refuses_input_loses_nothing_obeys_the_stop_and_recovers(daemon, partner):
    partner.hold("/first")
    daemon.start(fill="on: webhook\nsteps: []", calls="steps: [http: PARTNER/first, http: PARTNER/second]")
    in_flight = daemon.trigger("calls")
    partner.wait("/first")
    limit = resource.RLIMIT_FSIZE
    resource.prlimit(
        daemon.process.pid, limit, ((daemon.data / "data.mdb").stat().st_size + 2**18, resource.RLIM_INFINITY)
    )
    acknowledged = []
    while (reply := daemon.client.post("/hooks/fill", json="x" * 50_000)).status_code == 202:
        acknowledged.append(reply.json()["run"])
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "store_unavailable") and acknowledged
    resource.prlimit(
        daemon.process.pid, limit, (4096, resource.RLIM_INFINITY)
    )  # or small commits would still fit in freed pages
    daemon.api("POST", "/hooks/fill", 503)
    assert daemon.client.get("/readyz").status_code == 503
    resource.prlimit(daemon.process.pid, limit, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    until(lambda: daemon.client.get("/readyz").status_code == 200, "the host to recover with no input")
    resource.prlimit(daemon.process.pid, limit, (4096, resource.RLIM_INFINITY))
    daemon.api("POST", "/hooks/fill", 503)

    daemon.signal(signal.SIGUSR1)
    until(lambda: daemon.get("/api/stop")["active"], "the stop")
    partner.release("/first")
    resource.prlimit(daemon.process.pid, limit, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    daemon.wait(in_flight, "cancelled")
    assert partner.to("/second") == []
    daemon.api("DELETE", "/api/stop?retry=true")
    for run in (in_flight, *acknowledged, daemon.hook("fill")):
        daemon.wait(run, "completed")
    check_books(daemon, accepted=len(acknowledged) + 2)


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_clock_that_is_set_loses_and_repeats_nothing_and_the_guards_still_act(daemon, partner, step_s):
    (daemon.root / "sitecustomize.py").write_text(SETTABLE_CLOCK)
    (offset := daemon.root / "offset").touch()
    os.utime(offset, (0, 10**6))
    daemon.env["PYTHONPATH"] = str(daemon.root)
    partner.hold("/held")
    daemon.start(
        held="limits: {concurrent_runs: 1}\nsteps: [http: {url: PARTNER/held, timeout: 10m}]",
        nap="steps: [wait: '{{ input }}']",
        paced="rate: 20/s\nsteps: []",
        tick="on: {schedule: '* * * * * *'}\nsteps: [http: {url: PARTNER/tick, json: '{{ trigger.time }}'}]",
        loop="on: webhook\nlimits: {runs_per_minute: 20}\nsteps: [http: {url: '{{ input }}', json: '{{ input }}'}]",
    )
    calling, queued, napping = daemon.trigger("held"), daemon.trigger("held"), daemon.trigger("nap", "30m")
    daemon.wait(daemon.trigger("paced"), "completed")
    daemon.wait(napping, "waiting")
    partner.wait("/held")
    partner.wait("/tick")
    os.utime(offset, (0, 10**6 + step_s))

    later = [daemon.trigger("nap", "50ms"), daemon.trigger("paced"), daemon.trigger("paced")]
    assert [daemon.wait(run)["status"] for run in later] == ["completed"] * 3 and min(later) > napping
    assert daemon.wait(napping, "completed" if step_s > 0 else "waiting"), "a deadline is a time on the clock"
    partner.release("/held")
    assert daemon.wait(calling, "completed")["attempts"] == 1, "leases and timeouts do not follow the clock"
    daemon.wait(queued, "dropped" if step_s > 0 else "completed")
    daemon.hook("loop", f"{daemon.url}/hooks/loop")
    until(lambda: daemon.get("/api/flows/loop")["pause"], "the loop to be caught")
    daemon.post("/api/flows/tick/pause")
    ticks = [call.json for call in partner.to("/tick")]
    assert len(set(ticks)) == len(ticks) < 60
    assert [letter["run"] for letter in daemon.items("/api/dead-letters", flow="held")] == [queued] * (step_s > 0)


def damage(daemon, *runs):
    daemon.kill()
    with closing(Store(daemon.data)) as store, store.writing() as tx:
        for run in map(str.encode, runs):
            tx.put(Table.RUNS, run, tx.get(Table.RUNS, run)[:-1] + b"\xc1")
    daemon.start()


def test_runs_whose_records_are_damaged_are_shown_kept_for_replay_and_removed_in_time(daemon):
    daemon.start(it="key: input\nsteps: [{if: input == 'parked', then: [wait: {signal: go}]}, return: ok]")
    done, parked = daemon.trigger("it", "done"), daemon.trigger("it", "parked")
    daemon.wait(done, "completed")
    daemon.wait(parked, "waiting")
    damage(daemon, done, parked)
    assert [run["error"]["code"] for run in daemon.items("/api/runs")] == ["unreadable"] * 2
    assert all("record is damaged" in daemon.client.get(f"/runs/{run}").text for run in (done, parked))
    daemon.post(f"/api/runs/{parked}/signals/go")
    letter = daemon.wait(parked, "dropped")["dead_letter"]
    damage(daemon, parked)
    daemon.post(f"/api/dead-letters/{letter}/replay")
    assert daemon.items("/api/dead-letters") == []
    assert daemon.wait(parked, "completed")["output"] == "ok"

    daemon.write("fuseway", "retention: {completed: 0}")
    daemon.post("/api/deploy")
    until(lambda: not daemon.items("/api/runs"), "retention")
    assert "Traceback" not in daemon.log
