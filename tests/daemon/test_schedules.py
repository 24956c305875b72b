import time
from datetime import datetime

from support.books import check_books
from support.waiting import until

ECHO = "steps: [{return: '{{ trigger.time }}'}]"


def ticking(daemon, flow):
    return daemon.get(f"/api/flows/{flow}")["schedules"][0]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def ticks(daemon, flow):
    return sorted(seconds(run["output"]) for run in daemon.items("/api/runs", flow=flow, status="completed"))


def test_each_tick_runs_once_or_is_counted_across_a_kill_a_deploy_a_pause_and_a_stop(daemon):
    often = "on: {schedule: {every: 200ms}}\n"
    daemon.start(daily="on: {schedule: '@daily'}\n" + ECHO)
    daemon.deploy("often", often + ECHO)
    assert ticking(daemon, "daily")["next"].endswith("T00:00:00.000Z")
    assert "daily, cron 0 0 * * * UTC: next 2" in daemon.cli("flows").stdout
    until(lambda: ticks(daemon, "often"))
    daemon.restart()
    daemon.deploy("often", often + "description: changed\n" + ECHO)

    daemon.post("/api/flows/often/pause")
    until(lambda: all(run["started_at"] is None or run["ended_at"] for run in daemon.items("/api/runs")))
    paused = ticking(daemon, "often")
    until(lambda: ticking(daemon, "often")["skipped"] > paused["skipped"] + 1)
    assert ticking(daemon, "often")["last"] == paused["last"]
    daemon.post("/api/flows/often/resume")
    assert ticking(daemon, "often")["last"] > paused["last"]

    daemon.cli("stop", "--confirm", "STOP")
    stopped = ticking(daemon, "often")
    until(lambda: time.time() > seconds(stopped["next"]) + 0.5)
    assert ticking(daemon, "often")["last"] == stopped["last"]
    daemon.cli("resume", "--all")
    until(lambda: ticks(daemon, "often")[-1] > seconds(stopped["next"]) + 0.3)

    daemon.post("/api/flows/often/pause")
    before = ticking(daemon, "often")
    state = until(lambda: (now := ticking(daemon, "often"))["next"] > before["next"] and now)
    made = daemon.items("/api/runs", flow="often")
    kept = [run for run in made if "the tick was skipped" not in (run["error"] or {}).get("message", "")]
    deployed = next(event for event in daemon.items("/api/flows/often/events") if "version 1" in event["message"])
    come_due = round((seconds(state["next"]) - seconds(deployed["at"])) / 0.2) - 1
    assert len(kept) + state["skipped"] + 1 == come_due  # the latest is held for the resume
    daemon.post("/api/flows/often/resume")
    daemon.api("DELETE", "/api/flows/often")
    done = ticks(daemon, "often")
    beats = [round((tick - done[0]) / 0.2, 2) for tick in done]
    assert beats == sorted({round(beat) for beat in beats})
    runs = len(daemon.items("/api/runs", flow="often"))
    daemon.deploy("other", often + ECHO)
    until(lambda: len(ticks(daemon, "other")) > 2)
    assert len(daemon.items("/api/runs", flow="often")) == runs


def test_after_an_outage_only_the_latest_tick_runs_and_only_if_it_is_young(daemon):
    hourly = "on: {schedule: {every: 1h}}\n"
    daemon.start(young=f"{hourly}limits: {{max_age: 45m}}\n{ECHO}", old=hourly + ECHO)
    first = seconds(ticking(daemon, "young")["next"])
    daemon.kill()
    daemon.start(faults=[("clock", 10.5 * 3600)])
    assert until(lambda: ticks(daemon, "young")) == [first + 9 * 3600]
    assert ticking(daemon, "young")["skipped"] == 9
    until(lambda: ticking(daemon, "old")["skipped"] == 10)
    assert not daemon.items("/api/runs", flow="old")

    daemon.restart()  # the clock is set back
    assert seconds(ticking(daemon, "young")["next"]) == first + 10 * 3600
    check_books(daemon, accepted=1)


def test_an_overlapping_tick_is_skipped_or_queued_and_one_that_expires_is_no_dead_letter(daemon):
    flow = "{on: {schedule: {every: 200ms, overlap: %s}}, limits: {max_age: %s}, steps: [{wait: 1h}]}"
    daemon.start(skips=flow % ("skip", "5m"), queues=flow % ("queue", "5m"), expires=flow % ("queue", "1s"))
    until(lambda: ticking(daemon, "skips")["skipped"] > 2)
    assert len(daemon.items("/api/runs", flow="skips", status="queued")) == 0
    until(lambda: daemon.get("/api/flows/queues")["waiting"] > 2)
    (running,) = until(lambda: daemon.items("/api/runs", flow="queues", status="waiting"))
    daemon.post(f"/api/runs/{running['id']}/cancel")
    assert len(until(lambda: daemon.items("/api/runs", flow="queues", status="waiting"))) == 1
    expired = until(lambda: daemon.items("/api/runs", flow="expires", status="dropped"))
    assert {run["error"]["code"] for run in expired} == {"skipped"}
    assert ticking(daemon, "expires")["skipped"] >= len(expired)
    assert not daemon.items("/api/dead-letters")


def test_a_tick_that_is_replayed_waits_its_turn_like_any_other(daemon):
    daemon.start(full="{on: {schedule: {every: 200ms, overlap: queue}}, limits: {waiting_runs: 1}, steps: [wait: 1h]}")

    def pushed_out():
        return daemon.items("/api/runs", flow="full", status="dropped")

    tick = until(pushed_out)[0]["id"]
    daemon.post(f"/api/runs/{tick}/retry")
    before = len(pushed_out())
    until(lambda: len(pushed_out()) > before + 2)
    assert daemon.run(tick)["status"] == "queued"
    (running,) = until(lambda: daemon.items("/api/runs", flow="full", status="waiting"))
    daemon.post(f"/api/runs/{running['id']}/cancel")
    daemon.wait(tick, "waiting")
