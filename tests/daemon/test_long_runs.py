"""A loop that waits in each turn is kept by its worker, and replayed only if that has lost it."""

import os
import signal

from support.waiting import until

LOOP = """
    steps:
      - id: turns
        for: range(60)
        do:
          - {id: turn, memory: {add: turns}}
          - if: loop.index in (40, 45, 50)
            then:
              - parallel:
                  one: [wait: {signal: go}]
                  two: [wait: 1ms, http: {url: PARTNER/turn, json: "{{ steps.turn }}"}]
            else: [wait: 1ms]
      - return: "{{ steps.turn }}"
"""


def test_a_long_loop_goes_on_from_memory_and_from_its_journal_after_a_lost_worker_or_a_retry(daemon, partner):
    daemon.start(faults=[("count_replays",)], loop=LOOP)
    run, replays = daemon.trigger("loop"), daemon.root / "replays"

    def parked_at(calls):
        partner.wait("/turn", calls)
        daemon.wait(run, "waiting")
        return len(replays.read_text())

    before = parked_at(1)
    daemon.post(f"/api/runs/{run}/signals/go")
    assert parked_at(2) == before < 30

    os.kill(lost := daemon.workers()[0]["pid"], signal.SIGKILL)
    until(lambda: [one for one in daemon.workers() if one["pid"] != lost])
    daemon.post(f"/api/runs/{run}/signals/go")
    assert parked_at(3) == before + 1

    daemon.post(f"/api/runs/{run}/cancel")
    daemon.post(f"/api/runs/{run}/retry")
    daemon.post(f"/api/runs/{run}/signals/go")
    ended = daemon.wait(run, "completed")
    assert (ended["output"], ended["attempts"], len(replays.read_text())) == (60, 1, before + 2)
    assert [call.json for call in partner.calls] == [40, 45, 50]


def test_a_branch_that_ends_the_run_is_not_held_up_by_one_that_waits(daemon):
    daemon.start(
        fuseway="limits: {steps_per_run: 100}",
        both="steps: [parallel: {one: [wait: {signal: go}], two: [{for: range(100), do: [set: {a: 1}]}]}]",
    )
    assert daemon.wait(daemon.trigger("both"), "failed")["error"]["code"] == "step_limit"
