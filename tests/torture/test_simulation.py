"""A few hundred seeds, a crash at each commit of one history, and bugs that the simulation must find."""

import re
from collections import Counter
from contextlib import nullcontext

import pytest

from fuseway.actors.transitions.runs import guard_actions, recovery
from fuseway.engine.records.runs import Run
from torture.simulation.books import Books, Violation
from torture.simulation.bugs import BUGS
from torture.simulation.features import FEATURES
from torture.simulation.run import Simulation


@pytest.mark.parametrize("first", range(0, 200, 100))
def test_the_books_balance_whatever_happens(first):
    happened = Counter()
    for seed in range(first, first + 100):
        try:
            happened += Simulation(seed).run().happened
        except Violation as violation:
            pytest.fail(f"{violation}; see bin/simulate --replay {seed}")
    assert {"frames lost", "frames late", "worker frozen past its lease", "deploy", "pause", "stop"} <= happened.keys()
    assert happened["carried over"]
    assert "cancel with undo" in happened
    assert {
        f"{flow}: delivered" for flow in ("approvals", "batches", "mqtt", "pace", "polls", "rounds", "schedules")
    } <= {*happened}
    assert {
        "approvals: decided",
        "mqtt: sent again",
        "mqtt: command",
        "rounds: signal taken",
        "retention: expired",
    } <= happened.keys()


def test_a_crash_on_either_side_of_every_commit_loses_nothing():
    histories = ((seed, Simulation(seed, crash_at=(0, "never")).run()) for seed in range(100))
    whole = ((seed, one.commits) for seed, one in histories if not one.happened["disk full"])  # each has an "after"
    seed, commits = next((seed, commits) for seed, commits in whole if 40 < commits < 80)
    for number in range(1, commits + 1):
        for when in ("before", "after"):
            assert Simulation(seed, crash_at=(number, when)).run().happened[f"crash {when} a commit"]


@pytest.mark.parametrize("retried_again", [False, True])
def test_the_books_let_a_start_pass_a_retry_of_its_key_unless_that_was_made_under_the_stop(retried_again):
    def earlier(status):
        return Run("a", "pay", 0, 0, status, key="k", version=1, replayed=status == "queued")

    books = Books()
    books.committed([earlier("cancelled")], 0, stopped=True)
    books.committed([earlier("queued")], 0, stopped=True)
    commit = [Run("b", "pay", 0, 0, "running", key="k")]
    if retried_again:
        books.committed([earlier("cancelled")], 0, stopped=False)
        commit.append(earlier("queued"))
    with nullcontext() if retried_again else pytest.raises(Violation, match="order was broken"):
        books.committed(commit, 0, stopped=False)


def test_a_poll_that_waits_behind_a_clock_set_back_comes_to_rest():
    simulation = Simulation(4092).run()
    assert simulation.books.clock_was_set
    assert "polls" in simulation.features


def test_a_seed_replays():
    histories = [[], []]
    for history in histories:
        Simulation(7, features=FEATURES, trace=lambda *line, history=history: history.append(line)).run()
    assert histories[0] == histories[1] != []


@pytest.mark.parametrize(
    ("bug", "features", "first", "finding"),
    [
        ("early-acknowledgement", [], 3, "is lost|has two runs"),
        ("effect-without-record", [], 1, "exactly once|differ from|never comes to rest"),
        ("stale-journal", [], 0, "journaled call was repeated|exactly once|differ from"),
        ("extra-slot", [], 0, "concurrent_runs"),
        ("call-before-disk", [], 51, "both branches"),
        ("function-before-disk", [], 20, "ahead of the disk"),
        ("key-freed-early", [], 14, "in flight"),
        ("retry-at-the-back", [], 58, "order was broken"),
        ("unpaced-retries", [], 8, "runs_per_minute"),
        ("discard-not-final", [], 170, "discarded"),
        ("undone-key-kept", [], 21, "key of an undone call"),
        ("second-decision", ["approvals"], 0, "two decisions|two outcomes"),
        ("batch-reversed", ["batches"], 1, "out of order"),
        ("reading-acknowledged-early", ["mqtt"], 1, "before it was on disk"),
        ("pace-forgotten", ["pace"], 14, "closer than the rate"),
        ("item-forgotten", ["polls"], 0, "twice"),
        ("retried-run-removed", ["retention"], 3, "unfinished run was removed"),
        ("signals-forgotten", ["rounds"], 0, "signal is lost"),
        ("silent-skip", ["schedules"], 1, "not all run or skipped"),
    ],
)
def test_a_planted_bug_is_found(bug, features, first, finding):
    """The first seed finds it, until a change to the host shifts that history. A bug may show in other ways too."""
    found = []
    with BUGS[bug]():
        for seed in range(first, first + 300):
            try:
                Simulation(seed, features=features).run()
            except Violation as violation:
                found.append(str(violation))
                if re.search(finding, found[-1]):
                    return
    pytest.fail(f"it was not found as '{finding}', but as {set(found)}")


def test_a_repeat_that_finds_the_queue_full_before_its_original_is_on_disk_leaves_no_dead_letter():
    class FullQueue(Simulation):
        def _storm(self):
            self.is_calm, mqtt = True, self.features["mqtt"]
            self.ask(guard_actions.pause, "mqtt", "owner", "api")
            self.wait(1)
            for n in (1, 2, 3, 3):
                mqtt.publish({"n": n, "lane": "a", "place": n, "message_id": n})
            while mqtt.broker.timeout_s() is not None:  # so that the host gets them in one round
                mqtt.broker.turn()

    simulation = FullQueue(0, features=["mqtt"], crash_at=(0, "never"))
    simulation.features["mqtt"].root = False
    assert [run.status for run in simulation.run().books.stored.values()] == ["completed"] * 3


def test_a_wait_with_a_timeout_takes_a_signal_from_before_the_clock_was_set_back():
    class ClockSetBack(Simulation):
        def _storm(self):
            self.is_calm, rounds = True, self.features["rounds"]
            self.ask(guard_actions.pause, "rounds", "owner", "api")
            self.wait(1)
            rounds.send_new()
            self.wait(1)
            rounds.signal(0)
            self.wait(1)
            self.clock.wall -= 3600

    assert ClockSetBack(0, features=["rounds"], crash_at=(0, "never")).run().happened["rounds: signal taken"] == 1


def test_a_start_that_was_decided_before_a_cancel_and_a_retry_takes_no_slot_beside_the_others():
    class LateStart(Simulation):
        def _storm(self):
            self.is_calm, self.failure_rate = True, 0
            self.ask(guard_actions.pause, "pay", "owner", "api")
            self.wait(1)
            for _ in range(3):
                self.send(kind="plain")
            self.wait(1)
            turn = {player.actor.mailbox.name: player.turn for player in self.stage._actors}
            self.troubles.resume("pay")
            turn["writer"]()
            for run in map(self.books.acknowledged.get, (1, 2)):
                self.ask(recovery.cancel, run, "owner")
                self.ask(recovery.retry, run, alone=True)
            for actor in ("flow pay", "writer") * 2:
                turn[actor]()

    books = LateStart(0, features=[], crash_at=(0, "never")).run().books
    assert [run.status for run in books.stored.values()] == ["completed"] * 3
