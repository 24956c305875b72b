"""Runs are kept for seconds, or large messages crowd a small store. Only what nobody needs may go."""

from unittest.mock import patch

from fuseway.actors.transitions.runs import retention
from fuseway.actors.upkeep.retention import RetentionActor
from fuseway.storage.checksums import Damaged
from fuseway.storage.layout import OF_A_RUN, Table, prefix
from fuseway.storage.tables import batches, dead_letters, inputs, journals, runs

from ..books import require
from .base import Feature

_PADDING = "x" * 200_000
_LATE_S = 2  # sweeps are a second apart


class Retention(Feature):
    name, actors = "retention", (RetentionActor,)

    def __init__(self, simulation):
        super().__init__(simulation)
        self._crowded, self._small = (crowded := self.random.random() < 0.3), crowded
        self._completed_s, self._failed_s = (10**6, 10**6) if crowded else self.random.choice(((0, 3), (3, 20), (8, 1)))
        self._going = {}

    def settings(self):
        size = "1MiB" if self._small else "64MiB"
        return f"retention: {{completed: {self._completed_s}s, failed: {self._failed_s}s, max_size: {size}}}\n"

    def patches(self):
        real_erase = retention.erase

        def erase(commit, run):
            """The audit needs what it held. The commit may yet fail, so this is no proof that it went."""
            self._going[run.id] = self.books.remains(commit.tx, run)
            real_erase(commit, run)

        return [patch.object(retention, "erase", erase)]

    def act(self):
        if self._crowded:
            self.simulation.send(padding=_PADDING)
        else:
            self.simulation.send(kind=self.random.choice(("child", "bulk")))

    def committed(self, tx, _changes):
        going, self._going = self._going, {}
        gone = [remains for run, remains in going.items() if not runs.get(tx, run)]
        for remains in gone:
            self.books.removed[remains.run.id] = remains
            self.books.stored[remains.run.id] = remains.run
            self._check_removal(tx, remains.run)
        for run in self.books.stored.values() if gone else ():
            if not run.ended:
                self._check_whole(tx, run)

    def _check_removal(self, tx, run):
        self.simulation.note("retention: removed for room" if self._crowded else "retention: expired", run.id)
        require(run.ended, "retention: an unfinished run was removed")
        require(not dead_letters.get(tx, run.letter), "retention: the run of a dead letter was removed")
        require(not self._is_awaited(tx, run), "retention: a child was removed that its parent may need")
        old_enough = self._age_s(run) >= self._kept_s(run) - 0.001
        require(old_enough or self._crowded or self.books.clock_was_set, "retention: a run was removed early")
        rows = (row for table in (Table.JOURNALS, Table.BATCHES, *OF_A_RUN) for row in tx.keys(table, prefix(run.id)))
        require(not (any(rows) or inputs.as_stored(tx, run.id)), "retention: a removed run left rows behind")

    def _check_whole(self, tx, run):
        try:
            journals.get(tx, run)
            for message in batches.messages(tx, run.id) if run.gathering else [run.id]:
                inputs.get(tx, message)
        except Damaged:
            require(False, "retention: an unfinished run lost its input or journal")

    def _is_awaited(self, tx, run):
        parent = run.awaited_at and runs.get(tx, run.parent)
        return parent and parent.status != "completed"

    def _age_s(self, run):
        return self.simulation.clock.wall - run.ended_at

    def _kept_s(self, run):
        return self._completed_s if run.status == "completed" else self._failed_s

    def calm(self):
        if self._small:  # dead letters may fill it for good
            self._small = False
            self.simulation.redeploy()

    def is_settled(self):
        return not self._small

    def audit(self, tx, every):
        """A letter that goes starts its run's period anew, and so does a parent that is still there."""
        for run in every.values():
            if not (run.id in self.books.removed or run.letter or run.awaited_at or self.books.clock_was_set):
                require(self._age_s(run) <= self._kept_s(run) + _LATE_S, "retention: an expired run was kept")
