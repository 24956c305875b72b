"""One group commit, as the transitions inside it see it."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from ...engine.data.errors import Error
from ...engine.records.runs import Run
from ...storage.layout import Table
from ...storage.store import Tx
from ...storage.tables import batches, counts, deadlines, labels, retention_index, runs
from ...storage.tables.runs import no_such_run
from ..state.catalog import Catalog
from ..state.context import HostContext
from ..state.messages import FlowMessage, Left, Queued, Reload


class Commit:
    """A transition may be run again in another Commit, so it changes nothing outside this one.

    Runs and counters are written once, at the end, however often they changed.
    """

    def __init__(self, host: HostContext, tx: Tx, now: float) -> None:
        self._host, self.tx, self.now = host, tx, now
        self.catalog, self.flags, self.mail, self.cluster = host.catalog, host.flags, host.mail, host.cluster
        self.timings, self.store_tag, self.store_seed = host.timings, host.store.tag, host.store.seed
        self.quiet = False
        """All its jobs come from flows with little to do."""
        self.asked_by: str | None = None
        """The member whose command is being carried out."""
        self.spans = host.spans
        self.fresh_inputs: dict[str, bytes] = {}
        self.letters_added: Counter[tuple[str, str]] = Counter()
        """By flow and reason."""
        self.letters_removed: set[str] = set()
        """The flows."""
        self.failures: list[tuple[Run, Error]] = []
        """Those that a `failure` trigger listens for."""
        self.to_gather: dict[str, None] = {}
        """New runs of flows with `batch`, in order."""
        self.concerned: set[str] = set()
        """The flows that a command was about."""
        self.added: set[str] = set()
        self.deleted: list[Run] = []
        if self.cluster.logs:
            tx.changed = {}
        self._runs: dict[str, Run] = {}
        self._stored_status: dict[str, str | None] = {}
        self._unwritten: dict[str, Run] = {}
        self._touched: set[str] = set()
        self._moved: dict[str, Run] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._earliest_deadline: float | None = None
        self._afterwards: list[Callable[[], None]] = []
        self._firsts: list[Callable[[], None]] = []
        self._last_steps: dict[Callable[[Commit], None], None] = {}
        self._retained: dict[str, dict[str, None]] = {}
        self._changes = 0

    @property
    def changes(self) -> int:
        return self._changes + self.tx.writes + len(self._afterwards)

    def new_id(self) -> str:
        return self._host.run_ids.new(self.now)

    def follow_ids(self, other: str) -> None:
        self._host.run_ids.follow(other)

    def run(self, run_id: str) -> Run | None:
        run = self._runs.get(run_id)
        if run is None and (run := runs.get(self.tx, run_id)):
            self._runs[run_id], self._stored_status[run_id] = run, run.status
        return run

    def known_run(self, run_id: str) -> Run:
        if run := self.run(run_id) or self.run(batches.run_of(self.tx, run_id)):
            self.concerned.add(run.flow)
            return run
        raise no_such_run(run_id)

    def saved_runs(self) -> list[Run]:
        return [run for run in self._runs.values() if run.id in self._touched]

    def add(self, run: Run) -> None:
        self._runs[run.id], self._stored_status[run.id] = run, None
        self.added.add(run.id)
        self.save(run)

    def save(self, run: Run) -> None:
        self._changes += 1
        self._unwritten[run.id] = run
        self._touched.add(run.id)

    def move(self, run: Run, status: str) -> None:
        """Changes a run's status. Its flow's actor hears of it after the commit."""
        run.status = status
        self._moved[run.id] = run
        self.save(run)

    def delete(self, run: Run) -> None:
        self.write()
        runs.delete(self.tx, run)
        labels.remove(self.tx, run)
        del self._runs[run.id]
        self.deleted.append(run)
        self.count("runs", run.flow, run.status, by=-1)
        if run.letter_fate:
            self.count(run.letter_fate, run.flow, run.status, by=-1)

    def withdraw(self, run: Run) -> bool:
        """Removes a run that goes to another host. Gives whether it had been stored."""
        self._moved.pop(run.id, None)
        if self._stored_status[run.id] is not None:
            self.delete(run)
            return True
        labels.remove(self.tx, run)
        del self._runs[run.id], self._unwritten[run.id]
        return False

    def start_retention(self, run: Run) -> None:
        """Starts a finished run's retention period."""
        self.retain(retention_index.class_of(run.status), run.id)

    def retain(self, retention_class: str, reference: str) -> None:
        self._changes += 1
        self._retained.setdefault(retention_class, {})[reference] = None

    def at_end(self, step: Callable[["Commit"], None]) -> None:
        """Runs this once, after every transition of the commit."""
        self._last_steps[step] = None

    def count(self, *name: str, by: int = 1) -> None:
        self._changes += 1
        self._counts[name] += by

    def counted(self, *name: str) -> int:
        return counts.get(self.tx, *name) + self._counts[name]

    def set_deadline(self, due: deadlines.Deadline) -> None:
        deadlines.put(self.tx, due)
        self._earliest_deadline = min(due.at, self._earliest_deadline or due.at)

    def after(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Does this once the commit is on disk."""
        self._afterwards.append(partial(action, *arguments))

    def first(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Does this once the commit is on disk, before anyone else hears of it."""
        self._firsts.append(partial(action, *arguments))

    def publish(self, catalog: Catalog) -> None:
        """Replaces the catalog: for this commit now, and for the host once that is on disk."""
        self.catalog = catalog
        self.after(self._publish, catalog, self._host.catalog)

    def _publish(self, catalog: Catalog, old: Catalog) -> None:
        self._host.catalog, mail = catalog, self.mail
        self.timings.expect_flows(set(catalog.flows))
        mail.pool.post(Reload())
        self.cluster.wake("homes")
        in_use = filter(None, map(mail.flows.get, catalog.flows | old.flows))
        for mailbox in (mail.retention, mail.mqtt, mail.notifier, *in_use):
            mailbox.wake()

    def write(self) -> None:
        """Brings the tables up to date. A transition calls this before it scans them."""
        for run in self._unwritten.values():
            stored_status = self._stored_status[run.id]
            runs.put(self.tx, run, stored_status)
            if stored_status != run.status:
                self._stored_status[run.id] = run.status
                self._counts["runs", run.flow, run.status] += 1
                if stored_status:
                    self._counts["runs", run.flow, stored_status] -= 1
        self._unwritten.clear()
        for name, amount in self._counts.items():
            if amount:
                counts.add(self.tx, name, amount)
        self._counts.clear()

    def finish(self) -> None:
        for first in self._host.before_finish:
            first(self)
        for step in list(self._last_steps):
            step(self)
        self.cluster.record(self)
        self.write()
        for retention_class, retained in self._retained.items():
            retention_index.put(self.tx, retention_class, self.now, list(retained))
        if self.tx.writes:  # letters take ids too, which a restart with the clock set back must not give out again
            self.tx.save(Table.META, b"last_id", self._host.run_ids.last)

    def announce(self) -> list[str]:
        """Tells the other actors what is now on disk. Gives the flows whose actors are yet to attend to their news."""
        host = self._host
        for action in self._firsts + self._afterwards:
            action()
        news: dict[str, list[FlowMessage]] = {}
        for run in self._moved.values():
            if run.status != "running":
                notice = Queued(run.ticket()) if run.status == "queued" else Left(run.id, run.status, bool(run.outages))
                news.setdefault(run.flow, []).append(notice)
        for flow, notices in news.items():
            host.mail.flow(flow).leave(notices)
        if self._earliest_deadline is not None:
            host.mail.timers.post(self._earliest_deadline)
        if not host.flags.retention_waits_for.isdisjoint(self._retained):
            host.mail.retention.wake()
        host.watchers.notify(self._touched)
        return list(news)
