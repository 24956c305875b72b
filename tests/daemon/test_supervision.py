"""An actor that crashes is restarted; a core actor that keeps crashing takes the host down."""

from contextlib import suppress

import httpx
import pytest

from support.processes import alive, busy_worker
from support.waiting import PATIENCE_S, until

# An actor crashes on its next batch if there is a file `once <its name>`, and on every batch for `always <its name>`.
QUEUE = "{limits: {concurrent_runs: 1}, steps: [http: {method: POST, url: PARTNER/call, json: {n: '{{ input }}'}}]}"
NAP = "steps: [wait: 50ms]"


def test_a_flow_actor_that_crashes_comes_back_with_its_queue_and_its_slots(daemon, partner):
    daemon.start(queue=QUEUE, faults=["crashing_actors"])
    partner.hold("/call")
    runs = [daemon.trigger("queue", n) for n in range(4)]
    partner.wait("/call")

    (daemon.root / "once flow queue").touch()
    runs.append(daemon.trigger("queue", 4))
    until(lambda: "the actor flow queue crashed" in daemon.log)
    runs.append(daemon.trigger("queue", 5))

    assert [daemon.run(run)["status"] for run in runs] == ["running"] + ["queued"] * 5
    partner.release("/call")
    assert [daemon.wait(run, "completed")["attempts"] for run in runs] == [1] * 6
    assert [call.json["n"] for call in partner.calls] == list(range(6))


def test_a_flow_actor_past_its_restart_budget_leaves_the_other_flows_running(daemon):
    (daemon.root / "always flow queue").touch()
    daemon.start(queue=QUEUE, nap=NAP, faults=["crashing_actors"])
    daemon.post("/api/flows/queue/pause")  # its actor starts with its first message

    until(lambda: "the actor of the flow queue keeps crashing" in daemon.log)

    daemon.wait(daemon.trigger("nap"), "completed")
    assert daemon.terminate() == 0


def test_each_core_actor_is_restarted_and_the_runs_in_flight_complete(daemon, partner):
    daemon.start(queue=QUEUE, nap=NAP, faults=["crashing_actors"])
    partner.hold("/call")
    runs = [daemon.trigger("queue", n) for n in range(2)]
    partner.wait("/call")
    worker = busy_worker(daemon)

    for name in ("writer", "timers", "pool"):
        (daemon.root / f"once {name}").touch()
        daemon.wait(daemon.trigger("nap"), "completed")
        assert f"the actor {name} crashed" in daemon.log

    first, again = partner.wait("/call", 2)
    assert (first.key, first.body) == (again.key, again.body)
    assert not alive(worker)
    partner.release("/call")
    assert [daemon.wait(run, "completed")["attempts"] for run in runs] == [2, 1]


@pytest.mark.parametrize("name", ["writer", "timers", "pool"])
def test_a_core_actor_past_its_restart_budget_exits_non_zero_and_loses_nothing(daemon, partner, name):
    daemon.start(queue=QUEUE, nap=NAP, faults=["crashing_actors"])
    partner.hold("/call")
    run = daemon.trigger("queue", 0)
    partner.wait("/call")
    worker = busy_worker(daemon)

    (daemon.root / f"always {name}").touch()
    with suppress(httpx.TransportError):
        daemon.client.post("/api/flows/nap/runs")  # wakes all three

    assert daemon.process.wait(PATIENCE_S) == 1
    assert daemon.log.count(f"the actor {name} crashed") == 6
    assert "the host cannot go on" in daemon.log
    until(lambda: not alive(worker))
    partner.release("/call")
    daemon.start()
    assert daemon.wait(run, "completed")["attempts"] <= 2
