"""Runs with one key keep their order, whatever comes between them."""

from support.waiting import until

KEYED = """
key: "'same'"
steps: [http: {url: PARTNER/first, json: "{{ input }}"}, http: {url: PARTNER/last, json: "{{ input }}"}]
"""
AN_HOUR_BACK = [("clock", -3600)]


def finished(partner):
    return [call.json for call in partner.to("/last")]


def test_order_holds_through_a_stop(daemon, partner):
    partner.hold("/first")
    daemon.start(keyed=KEYED)
    runs = [daemon.trigger("keyed", number) for number in range(3)]
    partner.wait("/first")
    daemon.cli("stop", "--confirm", "STOP")
    partner.release("/first")
    assert "Retrying 1 of them" in daemon.cli("resume", "--all", "--retry").stdout
    daemon.wait(runs[-1], "completed")
    assert finished(partner) == [0, 1, 2]


def test_order_holds_through_a_clock_that_is_set_back_and_a_restart(daemon, partner):
    daemon.start(keyed=KEYED)
    daemon.post("/api/flows/keyed/pause")
    daemon.trigger("keyed", 0)
    daemon.kill()
    daemon.start(faults=AN_HOUR_BACK)
    daemon.trigger("keyed", 1)
    daemon.restart(faults=AN_HOUR_BACK)
    daemon.post("/api/flows/keyed/resume")
    partner.wait("/last", 2)
    assert finished(partner) == [0, 1]


def test_a_parked_run_keeps_its_key_though_only_the_store_remembers(daemon):
    daemon.start(keyed="key: input\nsteps: [wait: 1h]")
    holders = [daemon.wait(daemon.trigger("keyed", key), "waiting")["id"] for key in "ab"]
    followers = [daemon.trigger("keyed", "a")]
    daemon.restart()
    followers.append(daemon.trigger("keyed", "b"))
    daemon.wait(daemon.trigger("keyed", "c"), "waiting")
    for holder, follower in zip(holders, followers, strict=True):
        assert daemon.run(follower)["status"] == "queued"
        daemon.post(f"/api/runs/{holder}/cancel")
        daemon.wait(follower, "waiting")


def test_the_next_run_waits_for_the_call_of_a_cancelled_one(daemon, partner):
    partner.hold("/first")
    daemon.start(keyed=KEYED, other="steps: [http: PARTNER/other]")
    first, second = daemon.trigger("keyed", 0), daemon.trigger("keyed", 1)
    partner.wait("/first")
    daemon.post(f"/api/runs/{first}/cancel")
    until(lambda: daemon.run(second)["status"] == "running")
    daemon.wait(daemon.trigger("other"), "completed")  # which was given to the worker later
    assert len(partner.to("/first")) == 1
    partner.release("/first")
    daemon.wait(second, "completed")
    assert finished(partner) == [1]


def test_a_restart_with_the_clock_set_back_overwrites_no_dead_letter(daemon):
    daemon.start(late="limits: {max_age: 100ms}\nsteps: []")
    daemon.post("/api/stop", {"confirm": "STOP"})
    daemon.wait(daemon.trigger("late"), "dropped")
    (first,) = daemon.items("/api/dead-letters")
    daemon.restart(faults=AN_HOUR_BACK)
    assert daemon.trigger("late") > first["id"]
