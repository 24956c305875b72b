"""`continue_as_new`"""

from support.waiting import until

ACCOUNT = """
    key: "{{ input.account }}"
    labels: {account: "{{ input.account }}"}
    limits: {steps_per_run: 5}
    input: {properties: {seen: {maxItems: 4}}}
    steps:
      - {id: paid, wait: {signal: paid}}
      - {if: "steps.paid.data == 'close'", then: [return: "{{ input.seen }}"]}
      - http: {url: PARTNER/paid, query: {n: "{{ steps.paid.data }}"}}
      - continue_as_new: {input: {seen: "{{ input.seen + [steps.paid.data] }}"}}
"""
SPIN = """
    key: "{{ 1 }}"
    limits: {runs_per_minute: 5, max_age: 1h, waiting_runs: 1, backlog: 1}
    steps: [continue_as_new: {input: "{{ input + 1 }}"}]
"""


def pay(daemon, run, *amounts):
    for amount in amounts:
        daemon.post(f"/api/runs/{run}/signals/paid", amount, 202)


def waits_after(daemon, run, rounds):
    return until(lambda: (now := daemon.run(run))["continued"] == rounds and now["status"] == "waiting" and now)


def test_a_run_keeps_its_id_key_and_signals_through_rounds_and_a_kill(daemon, partner):
    daemon.start(
        account=ACCOUNT, parent="steps: [{id: c, run_flow: {flow: account, input: '{{ input }}', wait: true}}]"
    )
    parent = daemon.trigger("parent", {"account": "a", "seen": []})
    run = until(lambda: daemon.run(parent)["children"])[0]["id"]
    behind = daemon.trigger("account", {"account": "a", "seen": []})
    pay(daemon, run, 1)
    waits_after(daemon, run, 1)
    partner.hold("/paid")
    pay(daemon, run, 2, 3)
    until(lambda: len(partner.to("/paid")) == 2)
    daemon.restart()
    partner.release("/paid")

    now = waits_after(daemon, run, 3)
    assert (now["input"], len(now["steps"]), now["trigger"]["kind"]) == ({"seen": [1, 2, 3]}, 1, "continue_as_new")
    assert [one["kind"] for one in now["history"]].count("continued") == 3
    keys = [call.key for call in partner.to("/paid")]
    assert len(keys) == 4 and keys[1] == keys[2] and len(set(keys)) == 3
    assert [one["status"] for one in daemon.items("/api/runs", label="account:a")] == ["queued", "waiting"]
    assert daemon.run(parent)["status"] == "waiting"

    partner.hold("/paid")  # or the run may have failed before the last signal
    pay(daemon, run, 4, 5, "close")
    partner.release("/paid")
    failed = daemon.wait(run, "failed")
    assert (failed["error"]["code"], failed["continued"]) == ("invalid_input", 4)
    pay(daemon, behind, "close")
    daemon.wait(behind, "completed"), daemon.wait(parent, "failed")
    daemon.deploy("account", ACCOUNT.replace("maxItems: 4", "maxItems: 5"))
    daemon.post(f"/api/runs/{run}/retry", {"latest": True})
    assert daemon.wait(run, "completed")["output"] == [1, 2, 3, 4, 5]
    assert len(partner.to("/paid")) == 6


def test_a_loop_with_no_wait_is_held_by_a_pause_or_the_stop_and_goes_on_in_the_current_version(daemon):
    def held_after(rounds):
        until(lambda: daemon.get("/api/flows/spin")["state"] == "paused")
        now = daemon.run(run)
        assert (now["status"], now["continued"], now["input"]) == ("queued", rounds, rounds)

    daemon.start(spin=SPIN)
    run = daemon.trigger("spin", 0)
    held_after(5)
    daemon.write("spin", SPIN.replace("1h", "10ms"))  # which only its first round could have missed
    assert "continue_as_new" in daemon.cli("why", run).stdout
    daemon.post("/api/stop", {"confirm": "STOP"})
    daemon.restart()
    daemon.cli("resume", "--all")
    daemon.post("/api/flows/spin/resume")
    until(lambda: daemon.run(run)["continued"] > 5)
    held_after(10)

    daemon.deploy("spin", "{input: {type: string}, steps: [return: 1]}")
    daemon.post("/api/flows/spin/resume")
    letter = daemon.wait(run, "dropped")["dead_letter"]
    daemon.deploy("spin", "steps: [return: '{{ [input, run.version] }}']")
    daemon.post(f"/api/dead-letters/{letter}/replay")
    assert daemon.wait(run, "completed")["output"] == [10, 3]


def test_retention_removes_the_children_of_earlier_rounds_only(daemon):
    flow = """
        steps:
          - run_flow: {flow: child, wait: true}
          - wait: {signal: paid}
          - continue_as_new: {input: {}}
    """
    daemon.start(fuseway="retention: {completed: 1s}", parent=flow, child="steps: [return: 1]")
    run = daemon.trigger("parent")
    pay(daemon, run, 1, 2)
    until(lambda: (now := daemon.run(run))["continued"] == 2 and now["waiting_for"])

    (kept,) = until(lambda: len(children := daemon.run(run)["children"]) <= 1 and children)
    assert kept["accepted_at"] >= daemon.run(run)["started_at"]
