"""`undo` on a real daemon: failure, Retry, cancel and the stop."""

from support.waiting import until

ORDER = """
steps:
  - {id: check, http: PARTNER/check}
  - id: reserve
    http: PARTNER/reserve
    undo: [{id: release, http: {url: PARTNER/release, json: "{{ steps.reserve.body }}"}}]
  - {id: note, http: PARTNER/note}
  - id: charge
    http: PARTNER/charge
    undo: [{id: refund, http: {url: PARTNER/refund, json: "{{ undo.error.code }}"}}]
  - if: input.wait is defined
    then: [{wait: {signal: go}}]
  - {id: ship, http: PARTNER/ship}
"""


def paths(partner):
    """The calls since it was last asked, with their keys."""
    calls, partner.calls = partner.calls, []
    assert len({call.path for call in calls}) == len(calls)
    return {call.path[1:]: call.key for call in calls}


def test_a_failed_run_is_undone_and_retry_goes_on_or_starts_again(daemon, partner):
    partner.replies.update({"/ship": 400, "/release": 400, "/reserve": (200, {"id": 7})})
    daemon.start(order=ORDER)
    run = daemon.trigger("order")
    error = daemon.wait(run)["error"]
    assert (error["code"], error["step"], error["details"]["cause"]["step"]) == ("undo_failed", "release", "ship")
    assert (partner.to("/release")[0].json, partner.to("/refund")[0].json) == ({"id": 7}, "http_status")
    first = paths(partner)
    assert list(first) == ["check", "reserve", "note", "charge", "ship", "refund", "release"]
    assert "undo_failed" in [alert["kind"] for alert in daemon.items("/api/alerts")]
    why = daemon.cli("why", run).stdout
    assert all(part in why for part in ("Undone: charge.", "not undone: reserve.", "goes on undoing"))
    daemon.post(f"/api/runs/{run}/retry", {"from": "check"}, expect=409)

    del partner.replies["/release"], partner.replies["/ship"]
    daemon.post(f"/api/runs/{run}/retry")
    undone = daemon.wait(run)
    assert (undone["status"], undone["undone"], undone["error"]["step"]) == ("failed", True, "ship")
    assert paths(partner) == {"release": first["release"]}
    assert [step["id"] for step in undone["steps"] if step.get("undone")] == ["reserve", "charge"]
    shown = daemon.cli("show", run).stdout
    assert "charge (http) undone" in shown
    assert "undo of charge" in shown
    page = daemon.client.get(f"/runs/{run}").text
    assert 'data-step="refund"' in page
    assert ">undone<" in page
    for text in (ORDER, ORDER + "  - {set: {more: 1}}"):
        rehearsed = daemon.api("POST", "/api/flows/order/rehearse", content=text.replace("PARTNER", partner.url))
        assert rehearsed["same"] == 1

    again = daemon.post(f"/api/runs/{run}/retry")["again"]
    assert [step["id"] for step in again if step["id"]] == ["reserve", "note", "charge"]
    assert daemon.wait(run)["status"] == "completed"
    kept = {name: key == first[name] for name, key in paths(partner).items()}
    assert kept == {"reserve": False, "note": True, "charge": False, "ship": True}


def test_cancel_undoes_if_asked_but_the_stop_does_not(daemon, partner):
    daemon.start(order=ORDER)
    partner.hold("/charge")
    run = daemon.trigger("order", {"wait": True})
    partner.wait("/charge")
    assert "being undone" in daemon.cli("cancel", run, "--undo").stdout
    partner.release("/charge")  # the charge that was under way is undone too
    assert daemon.wait(run, "cancelled")["undone"]
    assert list(paths(partner))[3:] == ["charge", "refund", "release"]
    daemon.post(f"/api/runs/{run}/cancel", {"undo": True}, expect=409)

    daemon.post(f"/api/runs/{run}/retry")
    daemon.wait(run, "waiting")
    daemon.post(f"/api/runs/{run}/cancel", {"undo": "yes please"}, expect=400)
    assert daemon.post(f"/api/runs/{run}/cancel")["status"] == "cancelled"
    assert list(paths(partner)) == ["reserve", "note", "charge"]

    partner.hold("/note")
    stopped = daemon.trigger("order")
    partner.wait("/note")
    daemon.post("/api/stop", {"confirm": "STOP"})
    partner.release("/note")
    assert not daemon.wait(stopped, "cancelled")["undone"]
    daemon.post(f"/api/runs/{stopped}/cancel", {"undo": True}, expect=409)
    daemon.api("DELETE", "/api/stop")
    assert list(paths(partner)) == ["check", "reserve", "note"]
    for ended, calls in ((stopped, ["release"]), (run, ["refund", "release"])):
        daemon.post(f"/api/runs/{ended}/cancel", {"undo": True})
        until(lambda ended=ended: daemon.run(ended)["undone"])
        assert list(paths(partner)) == calls


def test_retry_on_the_latest_version_repeats_only_what_was_undone(daemon, partner):
    partner.replies.update({"/ship": 400, "/release": 400})
    daemon.start(order=ORDER)
    run = daemon.trigger("order")
    daemon.wait(run)
    daemon.deploy("order", ORDER.replace("steps:\n", "steps:\n  - set: {}\n").replace("/ship", "/post"))
    refusal = daemon.post(f"/api/runs/{run}/retry", {"latest": True}, expect=409)
    assert "part-way through undoing" in str(refusal)
    first = paths(partner)
    del partner.replies["/release"]
    daemon.post(f"/api/runs/{run}/retry")
    assert daemon.wait(run)["undone"]
    assert list(paths(partner)) == ["release"]

    daemon.post(f"/api/runs/{run}/retry", {"latest": True})
    mended = daemon.wait(run)
    assert (mended["status"], mended["undone"], mended["version"]) == ("completed", False, 2)
    second = paths(partner)
    assert list(second) == ["reserve", "charge", "post"]
    assert set(second.values()) & set(first.values()) == {first["ship"]}


def test_each_kind_of_retry_says_what_it_would_repeat_and_latest_needs_no_new_version(daemon, partner):
    partner.replies["/ship"] = 400
    daemon.start(order=ORDER)
    daemon.wait(run := daemon.trigger("order"))
    first = paths(partner)
    assert "note" in daemon.cli("retry", run, "--dry-run").stdout
    plan = daemon.post(f"/api/runs/{run}/retry", {"latest": True, "dry_run": True})
    assert [[step["id"] for step in plan[part]] for part in ("kept", "again")] == [
        ["check", "note"],
        ["reserve", "charge"],
    ]
    assert not plan["next"][0]["same_key"] and not partner.calls
    del partner.replies["/ship"]
    assert "redo  charge" in daemon.cli("retry", run, "--latest").stdout
    daemon.wait(run, "completed")
    second = paths(partner)
    assert list(second) == ["reserve", "charge", "ship"] and second["charge"] != first["charge"]
