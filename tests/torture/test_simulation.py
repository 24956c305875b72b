"""A few hundred seeds, a crash at each commit of one history, and bugs that the simulation must find."""

from collections import Counter

import pytest

from torture.simulation.books import Violation
from torture.simulation.bugs import BUGS
from torture.simulation.run import Simulation


@pytest.mark.parametrize("first", range(0, 300, 100))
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


def test_a_crash_on_either_side_of_every_commit_loses_nothing():
    histories = ((seed, Simulation(seed, crash_at=(0, "never")).run()) for seed in range(100))
    whole = ((seed, one.commits) for seed, one in histories if not one.happened["disk full"])  # each has an "after"
    seed, commits = next((seed, commits) for seed, commits in whole if 40 < commits < 80)
    for number in range(1, commits + 1):
        for when in ("before", "after"):
            assert Simulation(seed, crash_at=(number, when)).run().happened[f"crash {when} a commit"]


def test_a_seed_replays():
    histories = [[], []]
    for history in histories:
        Simulation(7, trace=lambda *line, history=history: history.append(line)).run()
    assert histories[0] == histories[1] != []


@pytest.mark.parametrize(
    ("bug", "finding"),
    [
        ("early-acknowledgement", "is lost|has two runs"),
        ("effect-without-record", "exactly once|differ from|never comes to rest"),
        ("stale-journal", "journaled call was repeated|exactly once|differ from"),
        ("extra-slot", "concurrent_runs"),
        ("call-before-disk", "both branches"),
        ("key-freed-early", "in flight"),
        ("retry-at-the-back", "order was broken"),
        ("unpaced-retries", "runs_per_minute"),
        ("discard-not-final", "discarded"),
        ("undone-key-kept", "key of an undone call"),
    ],
)
def test_a_planted_bug_is_found(bug, finding):
    with BUGS[bug](), pytest.raises(Violation, match=finding):
        for seed in range(300):
            Simulation(seed).run()
