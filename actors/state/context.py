"""What a host's actors share: the store, the catalog, the flags and each other's addresses."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import wraps
from pathlib import Path
from typing import Any

from ...engine.settings.workspace import Settings
from ...metrics.timings import Timings
from ...storage.layout import Table
from ...storage.store import Store
from ...storage.tables import credit_account, log_positions, runs
from ..base.span_sender import SpanSender
from .catalog import Catalog
from .cluster_port import ClusterPort
from .flags import Flags
from .flow_log import FlowLog
from .mail import Mail
from .messages import Job, settle
from .run_ids import RunIds
from .watchers import Watchers


class HostContext:
    def __init__(self, store: Store, workspace: Path, settings: Settings, mail: Mail) -> None:
        self.store, self.workspace, self.mail = store, workspace, mail
        with store.reading() as tx:
            self.catalog = Catalog.from_store(tx, settings)
            """Only the writer replaces it."""
            self.run_ids = RunIds(store.tag, max(next(runs.newest_ids(tx), ""), tx.load(Table.META, b"last_id", "")))
            self.flags = Flags(metered=credit_account.account(tx)[0] is not None)
        self.cluster, self.watchers, self.timings = ClusterPort(), Watchers(), Timings()
        self.spans = SpanSender()
        self.before_finish: list[Callable[[Any], None]] = []
        """Transitions that follow up, within each commit, what the others have noted in it."""

    def fail(self, error: BaseException) -> None:
        """Takes the host down with a non-zero exit."""
        raise error

    def submit(self, transition: Callable[..., Any], *arguments: Any) -> None:
        """Commits a transition, however long the store takes to accept it."""
        self.mail.writer.post(Job(transition, arguments))

    def request(self, transition: Callable[..., Any], *arguments: Any, alone: bool = False) -> Future[Any]:
        """Commits a transition for someone who waits to hear its result, or why it was refused."""
        future: Future[Any] = Future()
        self.mail.writer.post(Job(transition, arguments, settle(future), refusable=True, alone=alone))
        return future

    def command(self, transition: Callable[..., Any], *arguments: Any, alone: bool = False) -> Future[Any]:
        """As `request`, but it also waits for the logs of the replicated flows that it concerns."""
        if not self.cluster.logs:
            return self.request(transition, *arguments, alone=alone)
        future: Future[Any] = Future()
        settled, concerned = settle(future), set[str]()

        @wraps(transition)
        def noting(commit: Any) -> Any:
            commit.concerned = concerned
            try:
                return transition(commit, *arguments)
            finally:
                commit.concerned = set()

        def committed(result: Any, error: Exception | None) -> None:
            answer = settled
            for log in filter(None, map(self.cluster.logs.get, concerned)):
                answer = log.gated(answer)
            answer(result, error)

        self.mail.writer.post(Job(noting, (), committed, refusable=True, alone=alone))
        return future

    def kept(self, log: FlowLog) -> Future[None]:
        """For one who has read the store, and acts on it only if the log has all that was there."""
        future: Future[None] = Future()
        with self.store.reading() as tx:
            position = log_positions.get(tx, log.flow)
        log.once_kept(None, settle(future), position.number if position else 0)
        return future

    def commit_now(self, transition: Callable[..., Any], *arguments: Any) -> Any:
        return self.request(transition, *arguments).result()
