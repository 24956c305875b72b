"""Keeping dead letters, within their cap."""

from collections import Counter
from itertools import islice

from ...engine.alerts import LETTER_REASONS
from ...engine.runs import Run
from ...storage import counts, letters, tallies
from ...storage.layout import Table
from ...storage.letters import Letter
from ..commit import Commit
from . import records

_ALMOST_FULL = 0.8


def keep(commit: Commit, run: Run, reason: str) -> None:
    assert run.error
    run.letter = run.letter or commit.hub.run_ids.new(commit.now)
    attempts = run.error.get("attempts", run.attempts)  # a call's own, if those are what ran out
    letters.put(commit.tx, Letter(run.letter, run.flow, run.id, reason, run.error, attempts))
    commit.count("letters", run.flow, reason)
    commit.count(*tallies.day(commit.now), "dead_letters", run.flow)
    commit.at_end(_apply_cap)


def remove(commit: Commit, letter: Letter) -> None:
    letters.delete(commit.tx, letter)
    commit.count("letters", letter.flow, letter.reason, by=-1)


def discard(commit: Commit, letter: Letter) -> None:
    """The run stays, as one that failed or was dropped, for retention to take."""
    remove(commit, letter)
    run = commit.known_run(letter.run)
    run.letter = None
    commit.save(run)
    commit.shelve(run)


def _apply_cap(commit: Commit) -> None:
    catalog = commit.hub.catalog
    cap = catalog.settings.limits.dead_letters
    commit.write()
    held: Counter[str] = Counter()
    for (flow, _reason), number in counts.under(commit.tx, "letters").items():
        held[flow] += number
    kept = Counter({flow: min(number, catalog.known[flow].limits.dead_letters) for flow, number in held.items()})
    for _ in range(kept.total() - cap):
        kept[max(kept, key=kept.__getitem__)] -= 1
    for flow, excess in (held - kept).items():
        for letter_id in list(islice(letters.ids(commit.tx, [flow], LETTER_REASONS), excess)):
            if letter := letters.get(commit.tx, letter_id):
                discard(commit, letter)
        records.hit(commit, flow, "dead_letters", times=excess)
    _warn_if_almost_full(commit, None, commit.tx.size(Table.LETTERS), cap)
    for flow, number in kept.items():
        if (own_cap := catalog.known[flow].limits.dead_letters) < cap:
            _warn_if_almost_full(commit, flow, number, own_cap)


def _warn_if_almost_full(commit: Commit, flow: str | None, number: int, cap: int) -> None:
    if number >= cap * _ALMOST_FULL:
        whose = f" for {flow}" if flow else ""
        advice = "past that the oldest are lost, so replay or discard some"
        message = f"{number} of at most {cap} dead letters are kept{whose}; {advice}"
        records.alert(commit, "dead_letters_almost_full", flow, message)
