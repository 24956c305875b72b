"""Finds the runs that a filter matches, newest first, a bounded part of the store at a time."""

import heapq
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, takewhile

from ...engine.data.errors import Refusal
from ...engine.data.values import Json, as_text, unpack
from ...engine.records.runs import STATUSES, Run
from ...engine.steps.label import label_value
from ...storage.checksums import Damaged
from ...storage.store import Store, Tx
from ...storage.tables import batches, counts, dedupe, inputs, labels, maps, runs
from ...storage.tables.labels import Label

BUDGET = 20_000  # runs looked at in one transaction
_BYTES_PER_RUN = 200  # searching this much input costs as much as looking at a run
_SAMPLE = 1000
_EXACT = "="  # starts a cursor that is still among a text's exact matches, which come before the others


@dataclass(frozen=True)
class Wanted:
    flows: frozenset[str]
    readable: frozenset[str]
    """Those of `flows` whose data the caller may see. Nothing of the others' data may show, not even in a cursor."""
    statuses: tuple[str, ...]
    every_flow: bool
    labels: tuple[Label, ...] = ()
    since: str = ""
    until: str | None = None
    """Both are bounds on ids."""
    version: int | None = None
    code: str | None = None
    text: str | None = None
    identities: tuple[tuple[str, str], ...] = ()
    """Each flow and digest that `text` would be known by as a message's id."""
    as_of: float | None = None
    """When the caller looked. A run that has come, been sent back or ended since is left out."""
    at_most: int | None = None
    stale: frozenset[str] = frozenset()
    """Flows whose runs, unless completed, may be old copies of another host's."""

    def was_seen(self, run: Run) -> bool:
        return (self.as_of is None or run.changed_at <= self.as_of) and is_true_copy(run.flow, run.status, self.stale)

    def chosen(self, matching: Iterable[str]) -> list[str]:
        """The ids for a bulk change, oldest first."""
        ids = sorted(matching)
        if self.at_most is not None and len(ids) > self.at_most:
            raise more_than_seen(len(ids), self.at_most)
        return ids

    @property
    def reads_data(self) -> bool:
        return bool(self.labels or self.text)


def more_than_seen(count: int, at_most: int) -> Refusal:
    message = f"{count} match now, more than the {at_most} that you saw, so nothing was done"
    return Refusal(412, "changed", message, count=count)


def is_true_copy(flow: str, status: str, stale: frozenset[str]) -> bool:
    return flow not in stale or status == "completed"


def held(tx: Tx, stale: frozenset[str], *, letters: bool = False) -> dict[tuple[str, ...], int]:
    """How many runs there are by flow and status, or letters by flow and reason."""
    counted = counts.under(tx, "letters" if letters else "runs")
    return {name: n for name, n in counted.items() if is_true_copy(name[0], name[1], stale)} if stale else counted


def true_blocked(tx: Tx, name: str, key: str, stale: frozenset[str], after: str | None = None) -> Iterator[str]:
    """The runs that failed for want of a map's entry."""
    blocked = maps.blocked(tx, name, key, after)
    return (one for one in blocked if not stale or ((run := runs.get(tx, one)) and run.flow not in stale))


def page(tx: Tx, wanted: Wanted, cursor: str | None, limit: int) -> tuple[list[Run], str | None]:
    """Gives the next page's cursor too. A page is short, or empty, if the budget ends first."""
    found, more = page_with_places(tx, wanted, cursor, limit)
    return list(found.values()), more


def page_with_places(tx: Tx, wanted: Wanted, cursor: str | None, limit: int) -> tuple[dict[str, Run], str | None]:
    """Each run is under the cursor that comes after it."""
    search, found, reached = Search(tx, wanted), dict[str, Run](), None
    for place, run in search.walk(cursor):
        if run and len(found) == limit:
            return found, reached
        if run:
            found[place] = run
        reached = place
        if search.spent >= BUDGET:
            return found, reached
    return found, None


def every(store: Store, wanted: Wanted) -> Iterator[str]:
    cursor = None
    while True:
        with store.reading() as tx:
            found, cursor = page(tx, wanted, cursor, _SAMPLE)
        yield from (run.id for run in found)
        if cursor is None:
            return


def count(store: Store, wanted: Wanted) -> int:
    if wanted != Wanted(wanted.flows, wanted.readable, wanted.statuses, wanted.every_flow, at_most=wanted.at_most):
        return sum(1 for _ in every(store, wanted))
    with store.reading() as tx:
        return sum(counts.get(tx, "runs", flow, status) for flow in wanted.flows for status in wanted.statuses)


class Search:
    def __init__(self, tx: Tx, wanted: Wanted) -> None:
        self._tx, self._wanted, self.spent = tx, wanted, 0
        self.flows = wanted.readable if wanted.reads_data else wanted.flows
        self._named: set[str] = set()
        self._as_labels: list[Label] = []
        if text := wanted.text:
            self._folded, self._as_key = _folded(text), dedupe.digest(text.encode())
            self._named = set(self._named_by(text))
            with suppress(ValueError):  # no label could have this value
                value = label_value(text)
                self._as_labels = [(name, value) for name in labels.names(tx)]

    def walk(self, cursor: str | None) -> Iterator[tuple[str, Run | None]]:
        """The cursor after each run that is looked at, and the run if it matches."""
        wanted = self._wanted
        if wanted.text and (cursor is None or cursor.startswith(_EXACT)):
            for run_id in self._within(self._exact(self._before(cursor))):
                yield _EXACT + run_id, self._fitting(run_id)
            cursor = None
        for run_id in self._within(self._candidates(self._before(cursor))):
            run = self._fitting(run_id)
            yield run_id, run if run and (not wanted.text or self._mentions(run)) else None

    def matches(self, run_id: str) -> bool:
        """For a run of one of `flows` that was found some other way."""
        wanted = self._wanted
        if not (run := self._fitting(run_id)) or run_id < wanted.since or (wanted.until and run_id >= wanted.until):
            return False
        return not wanted.text or self._is_exact(run) or self._mentions(run)

    def _is_exact(self, run: Run) -> bool:
        labelled = run.labelled and any(labels.has(self._tx, run.id, one) for one in self._as_labels)
        return labelled or run.id in self._named

    def _before(self, cursor: str | None) -> str | None:
        return min(filter(None, (cursor and cursor.removeprefix(_EXACT), self._wanted.until)), default=None)

    def _within(self, ids: Iterable[str]) -> Iterator[str]:
        return takewhile(self._wanted.since.__le__, ids)

    def _named_by(self, text: str) -> Iterator[str]:
        tx, wanted = self._tx, self._wanted
        run = runs.get(tx, batches.run_of(tx, text.lower()))
        if run and run.flow in (wanted.readable if wanted.labels else wanted.flows):  # an id is no data
            yield run.id
        for flow, identity in wanted.identities:
            if seen := dedupe.get(tx, flow, identity, 0):
                yield batches.run_of(tx, seen.run)

    def _exact(self, before: str | None) -> Iterator[str]:
        named = sorted((run for run in self._named if not before or run < before), reverse=True)
        merged = heapq.merge(named, *(self._labelled(label, before) for label in self._as_labels), reverse=True)
        return (run for run, _ in groupby(merged))

    def _labelled(self, label: Label, before: str | None) -> Iterator[str]:
        return (run for run, flow in labels.newest(self._tx, label, before) if flow in self.flows)

    def _candidates(self, before: str | None) -> Iterator[str]:
        wanted = self._wanted
        if wanted.labels:
            rarest = min(wanted.labels, key=lambda label: len(list(islice(self._labelled(label, before), _SAMPLE))))
            return self._labelled(rarest, before)
        everything = wanted.every_flow and self.flows == wanted.flows and wanted.statuses == STATUSES
        return runs.newest(self._tx, list(self.flows), list(wanted.statuses), before, everything=everything)

    def _fitting(self, run_id: str) -> Run | None:
        self.spent += 1
        wanted, run = self._wanted, runs.get(self._tx, run_id)
        fits = (
            run
            and run.status in wanted.statuses
            and wanted.was_seen(run)
            and wanted.version in (None, run.version)
            and wanted.code in (None, (run.error or {}).get("code"))
            and all(labels.has(self._tx, run_id, label) for label in wanted.labels)
        )
        return run if fits else None

    def _mentions(self, run: Run) -> bool:
        """False for an exact match, which has been given already."""
        tx = self._tx
        if self._is_exact(run):
            return False
        if run.key == self._as_key:
            return True
        for message in batches.messages(tx, run.id) if run.gathering else [run.id] if run.input_kept else []:
            with suppress(Damaged):
                packed = inputs.get(tx, message)
                self.spent += len(packed) // _BYTES_PER_RUN
                if _holds(unpack(packed)[0], self._folded):
                    return True
        return False


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _holds(given: Json, folded: str) -> bool:
    """Whether a text in it contains this, or a number equals it."""
    left = [given]
    while left:
        value = left.pop()
        if isinstance(value, dict | list):
            left += value.values() if isinstance(value, dict) else value
        elif folded in _folded(value) if isinstance(value, str) else value is not None and folded == as_text(value):
            return True
    return False
