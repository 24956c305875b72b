"""Mapping tables, the runs that a missing entry blocks, and what a sealed flow tells of a failure."""

BOOK = """
    steps:
      - http: {method: POST, url: PARTNER/before}
      - {id: code, lookup: {map: tax, key: "{{ input }}"}}
      - return: "{{ steps.code }}"
"""
PARENT = "steps: [{id: child, run_flow: {flow: book, input: '{{ input }}', wait: true}}, return: '{{ steps.child }}']"
CAUGHT = "steps: [{id: attempt, try: [lookup: {map: tax, key: private}]}, return: '{{ steps.attempt.error }}']"


def test_saving_a_missing_entry_reports_and_retries_the_runs_that_it_blocked(daemon, partner):
    daemon.start(book=BOOK, parent=PARENT)
    blocked = [daemon.trigger("book", "DE/19 ü") for _ in range(2)]
    other, parent = daemon.trigger("book", "DE"), daemon.trigger("parent", 7)
    error, *_ = [daemon.wait(run, "failed")["error"] for run in (*blocked, other, parent)]
    assert (error["code"], error["remedy"]) == ("unmapped", {"action": "map", "map": "tax", "key": "DE/19 ü"})
    daemon.restart()

    saved = daemon.api("PUT", "/api/maps/tax/DE/19 ü", json={"value": "old"})
    assert (saved["blocked"], saved["retried"], daemon.counts()["failed"]) == (blocked, 0, 5)
    assert daemon.api("PUT", "/api/maps/tax/DE/19 ü?retry=true", json={"value": "U19"})["retried"] == 2
    assert [daemon.wait(run, "completed")["output"] for run in blocked] == ["U19", "U19"]
    assert daemon.api("PUT", "/api/maps/tax/DE/19 ü", json="U19")["blocked"] == []

    daemon.api("PUT", "/api/maps/tax/7?retry=true", json={"value": False})
    assert daemon.wait(parent, "completed")["output"] is False
    assert (daemon.run(other)["status"], len(partner.calls)) == ("failed", 4)

    assert daemon.items("/api/maps") == [{"map": "tax"}]
    daemon.api("DELETE", "/api/maps/tax/7")
    daemon.api("DELETE", "/api/maps/tax/7", 404)
    daemon.api("GET", "/api/maps/tax/7", 404)
    assert daemon.items("/api/maps/tax") == [{"key": "DE/19 ü", "value": "U19"}]


def test_a_sealed_flow_keeps_a_failure_private_and_a_caught_lookup_blocks_nothing(daemon):
    daemon.start(open=CAUGHT, closed=f"sealed: true\n{CAUGHT}", parent=PARENT)
    daemon.deploy("book", "{sealed: true, steps: [lookup: {map: other, key: private}]}")
    assert "private" in daemon.wait(daemon.trigger("open"), "completed")["output"]["message"]
    error = daemon.wait(daemon.trigger("closed"), "completed")["output"]
    assert error == {"code": "unmapped", "message": "Something failed during the run", "step": None}
    assert "private" not in str(daemon.wait(daemon.trigger("parent", 1), "failed"))
    assert daemon.api("PUT", "/api/maps/tax/private", json=1)["blocked"] == []
