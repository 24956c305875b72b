"""Removes finished runs that are old, or that must make room."""

from itertools import islice
from typing import NamedTuple

from ....engine.records.runs import Run
from ....engine.settings.workspace import Retention
from ....storage import contents
from ....storage.layout import OF_A_RUN, Table, prefix
from ....storage.store import Tx
from ....storage.tables import (
    batches,
    dead_letters,
    inputs,
    journals,
    maps,
    period_counts,
    readings,
    retention_index,
    runs,
)
from ....storage.tables.retention_index import Batch
from ...writer.commit import Commit
from ..reporting import store_alerts

NEARLY_FULL = 0.9
_GOES_FROM = {"completed": NEARLY_FULL, "failed": 0.98}  # of max_size, and in this order; readings never go early
_MOST_RUNS, _MOST_RUNS_WHEN_FULL = 500, 5000  # in one commit; when full, more than a commit of input brings
_NOTHING_LOST = ("skipped", "duplicate")

Passed = dict[str, Batch]
"""For each retention class of a crowded store, the entry up to which all that is left is needed by a parent."""


class Swept(NamedTuple):
    more: bool
    passed: Passed


def next_to_expire(tx: Tx, keep: Retention, passed: Passed) -> tuple[float, Batch] | None:
    oldest = (
        retention_index.oldest(tx, retention_class, passed.get(retention_class))
        for retention_class in retention_index.CLASSES
    )
    return min(((one.at + getattr(keep, one.retention_class), one) for one in oldest if one), default=None)


def next_for_room(tx: Tx, keep: Retention, passed: Passed, used: int) -> Batch | None:
    for retention_class, share in _GOES_FROM.items():
        if used >= keep.max_size * share and (
            batch := retention_index.oldest(tx, retention_class, passed.get(retention_class))
        ):
            return batch
    return None


def sweep(commit: Commit, passed: Passed) -> Swept:
    """To make room it needs a commit of its own, as a run that completes is retained only at the end of one."""
    period_counts.prune(commit.tx, commit.now, _MOST_RUNS)
    return _Sweep(commit, passed).run()


class _Sweep:
    def __init__(self, commit: Commit, passed: Passed) -> None:
        self._commit, self._tx, self._keep = commit, commit.tx, commit.catalog.settings.retention
        self._used, self._freed = commit.tx.used_bytes(), 0
        self._crowded = self._used >= self._keep.max_size * NEARLY_FULL
        self._passed = dict(passed)
        self._left = _MOST_RUNS_WHEN_FULL if self._used >= self._keep.max_size else _MOST_RUNS
        self._removed = self._lost = 0

    def run(self) -> Swept:
        tx, keep = self._tx, self._keep
        while self._left > 0:
            expiry = next_to_expire(tx, keep, self._passed if self._crowded else {})
            if expiry and expiry[0] <= self._commit.now:
                self._take(expiry[1], early=False)
            elif self._crowded and (batch := next_for_room(tx, keep, self._passed, self._size())):
                self._take(batch, early=True)
            else:
                break
        if self._lost:
            store_alerts.report_loss(self._commit, self._lost)
        return Swept(self._left <= 0 and self._removed > 0, self._passed)

    def _size(self) -> int:
        """Measured again only when what has gone may have brought it near a threshold."""
        below = [limit for share in _GOES_FROM.values() if (limit := self._keep.max_size * share) <= self._used]
        if below and self._freed and self._freed * 4 >= self._used - max(below):
            self._used, self._freed = self._tx.used_bytes(), 0
        return self._used

    def _take(self, batch: Batch, *, early: bool) -> None:
        if batch.retention_class == "readings":
            readings.delete(self._tx, batch.runs)
            retention_index.keep_only(self._tx, batch, [])
            self._left -= len(batch.runs)
            self._removed += 1
            self._freed += self._used  # how much is not known, so it is measured
            return
        commit, needed, rest = self._commit, list[str](), batch.runs[::-1]
        while rest and not (early and self._size() < self._keep.max_size * _GOES_FROM[batch.retention_class]):
            self._left -= 1
            run = commit.run(rest.pop())
            if not (run and _is_retained(self._tx, run, batch)):
                continue
            if not _is_awaited(commit, run):
                if self._remove(run, early=early) and early and batch.retention_class == "failed":
                    break  # its completed children go before another failed run
            elif self._crowded:
                needed.append(run.id)  # retained again, it would for ever stand before the failed runs
            else:
                commit.start_retention(run)
        retention_index.keep_only(self._tx, batch, needed + rest[::-1])
        if needed and not rest:
            self._passed[batch.retention_class] = batch

    def _remove(self, run: Run, *, early: bool) -> bool:
        """Gives whether that frees children that were passed over."""
        commit, tx = self._commit, self._tx
        if self._crowded:
            self._freed += contents.weight(tx, run)
        self._removed += 1
        self._lost += early and _is_undelivered(run)
        commit.count("removed", "for_room" if early else "expired")
        erase(commit, run)
        return bool(self._passed) and self._list_again(list(runs.children(tx, run.id)))

    def _list_again(self, children: list[str]) -> bool:
        """In each retention class, unread: an entry for a run that is not there is passed over."""
        remaining = iter(children)
        while some := list(islice(remaining, _MOST_RUNS)):
            for retention_class in self._passed:
                retention_index.put(self._tx, retention_class, self._commit.now, some)
        return bool(children)


def erase(commit: Commit, run: Run) -> None:
    tx = commit.tx
    journals.replace(tx, run)
    inputs.delete(tx, run.id)
    tx.delete(Table.STOPPED, run.id.encode())
    for table in OF_A_RUN:
        tx.delete_all(table, prefix(run.id))
    maps.forget_blocked(tx, run)
    if run.batch:
        batches.forget(tx, run.id)
    commit.delete(run)


def _is_retained(tx: Tx, run: Run, batch: Batch) -> bool:
    if (
        run.ended_at is None
        or run.ended_at > batch.at + 1e-5
        or retention_index.class_of(run.status) != batch.retention_class
    ):
        return False  # it was retried, and has or will have another entry
    return not dead_letters.get(tx, run.letter)  # it is retained again when its letter goes


def _is_awaited(commit: Commit, run: Run) -> bool:
    """Its parent may yet read or retry it."""
    parent = commit.run(run.parent) if run.awaited_at and run.parent else None
    return parent is not None and parent.status != "completed" and run.id > parent.round_began


def _is_undelivered(run: Run) -> bool:
    if run.status == "completed" or run.letter_fate == "discarded":
        return False
    return not (run.status == "dropped" and run.error and run.error["code"] in _NOTHING_LOST)
