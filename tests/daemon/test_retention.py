from support.books import check_books
from support.waiting import until

QUICK = "steps: [{id: note, set: {a: 1}}, {if: input == 'bad', then: [{fail: asked}]}, {return: done}]"
BULKY = "x" * 100_000


def is_gone(daemon, run):
    return daemon.client.get(f"/api/runs/{run}").status_code == 404


def test_old_runs_go_but_not_what_a_dead_letter_or_a_waiting_parent_needs(daemon, partner):
    partner.replies["/charge"] = 503
    partner.hold("/slow")
    daemon.start(
        fuseway="retention: {completed: 100ms, failed: 100ms}",
        quick=QUICK,
        order="steps: [{http: {url: PARTNER/reserve}}, {http: {url: PARTNER/charge, retry: {attempts: 2, delay: 0}}}]",
        child="steps: [{if: input == 2, then: [{http: {url: PARTNER/slow}}]}, {return: '{{ input }}'}]",
        parent="""
            steps:
              - {id: all, run_flow: {flow: child, each: '{{ input }}', wait: true}}
              - http: {url: PARTNER/result, json: '{{ steps.all }}'}
        """,
    )
    lettered = daemon.wait(daemon.trigger("order"), "failed")
    daemon.trigger("parent", [1, 2])
    until(lambda: daemon.items("/api/runs", flow="child", status="completed"))
    later = [daemon.trigger("quick", body) for body in ("good", "bad")]
    until(lambda: all(is_gone(daemon, run) for run in later))
    partner.release("/slow")
    assert partner.wait("/result")[0].json == [1, 2]
    partner.replies["/charge"] = 200
    daemon.post(f"/api/dead-letters/{lettered['dead_letter']}/replay")
    until(lambda: not daemon.items("/api/runs"))
    assert (len(partner.to("/reserve")), len(partner.to("/charge"))) == (1, 3)
    assert check_books(daemon, accepted=6)["ended"] == 6


def test_near_max_size_the_oldest_finished_runs_go_and_then_input_gets_503(daemon):
    daemon.start(fuseway="retention: {max_size: 2MiB}", quick=QUICK, parked="steps: [{wait: 1h}]")
    finished = [daemon.wait(daemon.trigger("quick", BULKY), "completed")["id"] for _ in range(12)]
    parked = [daemon.trigger("parked", BULKY) for _ in range(7)]
    until(lambda: is_gone(daemon, finished[0]))
    assert not is_gone(daemon, finished[-1])

    def is_refused():
        reply = daemon.client.post("/api/flows/parked/runs", json=BULKY)
        if reply.status_code == 202:
            parked.append(reply.json()["run"])
            return False
        assert (reply.status_code, reply.json()["error"]["code"]) == (503, "store_full")
        return not daemon.counts()["completed"]

    until(is_refused)
    assert daemon.settle()["waiting"] == len(parked)
    assert [alert["kind"] for alert in daemon.items("/api/alerts")] == ["store_almost_full"]
    check_books(daemon, accepted=12 + len(parked))
    for run in parked:
        daemon.post(f"/api/runs/{run}/cancel")
    until(lambda: daemon.client.post("/api/flows/quick/runs", json=1).status_code == 202)


def test_record_decides_what_a_completed_run_keeps_and_a_failed_one_keeps_all(daemon):
    daemon.start(**{level: f"record: {level}\n{QUICK}" for level in ("full", "errors", "minimal")})
    for level, kept in {"full": ("good", True), "errors": ("good", False), "minimal": (None, False)}.items():
        good = daemon.wait(daemon.trigger(level, "good"), "completed")
        assert (good["output"], good["input"], bool(good["steps"])) == ("done", *kept)
        bad = daemon.wait(daemon.trigger(level, "bad"), "failed")
        assert (bad["input"], bad["steps"][0]["output"]) == ("bad", {"a": 1})
