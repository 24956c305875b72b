"""The only actor that writes the store. It commits whatever has gathered as soon as its last commit ends."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...engine.data.errors import Refusal
from ...engine.data.units import format_size
from ...storage import mapping
from ...storage.layout import Table
from ...storage.store import MapGrew, MapLost, StoreError
from ..base import clock
from ..base.actor import Actor, Mailbox, log
from ..base.tuning import PreemptsUnlessBusy
from ..state.context import HostContext
from ..state.messages import Job
from .commit import Commit

_FEWEST_JOBS, _MOST_JOBS, _JOBS_BETWEEN_LOOKS = 48, 1024, 16
_HURRY_S = 0.1
_JOB_S = 50e-6
_RETRY_S = 0.25
_GROWTH_BETWEEN_LOOKS = 0.005  # of max_size, before retention looks at the store's size again


class _Spoiled(Exception):
    """A job failed after it had changed something, so the commit starts again without it."""


class _Unfinished(Exception):
    """The work at the end of a commit failed, and any of its jobs may be the cause."""


class Writer(Actor[Job]):
    def __init__(self, mailbox: Mailbox[Job], on_crash: Callable[[BaseException], None], host: HostContext) -> None:
        super().__init__(mailbox, on_crash)
        self._host = host
        self._jobs = host.mail.unwritten
        self._growth = self._max_size = 0
        self._sync_s = 0.0
        self._overtook = False
        self.preemption = PreemptsUnlessBusy()

    def handle(self, messages: list[Job]) -> None:
        jobs = self._jobs
        jobs.extend(messages)
        self.deadline = None
        while jobs:
            batch = self._overtakers() or self._next_batch()
            self._host.flags.commit_began_at = clock.monotonic()
            try:
                commit, results = self._commit(batch)
            except _Unfinished:
                jobs.extendleft(replace(job, alone=True) for job in reversed(batch))
                continue
            except BaseException as error:
                jobs.extendleft(reversed(batch))
                if isinstance(error, MapLost):
                    self._host.fail(error)
                if not isinstance(error, StoreError):
                    raise
                self._hold(error)
                return
            finally:
                self._host.flags.commit_began_at = math.inf
            self._announce(commit, batch, results)
            jobs.extend(self.mailbox.take())

    def _next_batch(self) -> list[Job]:
        jobs = self._jobs
        batch = [jobs.popleft()]
        while jobs and len(batch) < _MOST_JOBS and not (batch[0].alone or jobs[0].alone):
            batch.append(jobs.popleft())
        return batch

    def _in_a_hurry(self) -> bool:
        return clock.monotonic() < self._host.flags.quiet_input_at + _HURRY_S

    def _overtakers(self) -> list[Job]:
        """The jobs of quiet flows. They take every other commit at most."""
        jobs, overtook, self._overtook = self._jobs, self._overtook, False
        if overtook or len(jobs) <= _JOBS_BETWEEN_LOOKS or not self._in_a_hurry():
            return []
        busy, ahead = {job.flow for job in jobs if job.alone or not job.quiet}, list[Job]()
        for job in [jobs.popleft() for _ in range(len(jobs))]:
            (jobs if job.flow in busy or len(ahead) == _MOST_JOBS else ahead).append(job)
        self._overtook = bool(ahead)
        return ahead

    def _apply_all(
        self, commit: Commit, batch: list[Job], failed: dict[int, Exception]
    ) -> list[tuple[Any, Exception | None]]:
        """A quiet flow waits for the commit under way, so that is cut short, unless the disk is the slow part."""
        results, fewest = [], max(self._sync_s / _JOB_S, _FEWEST_JOBS)
        for index, job in enumerate(batch):
            if index >= fewest and not index % _JOBS_BETWEEN_LOOKS and not failed and self._in_a_hurry():
                self._jobs.extendleft(reversed(batch[index:]))
                del batch[index:]
                break
            results.append(self._apply(commit, job, index, failed))
        return results

    def _commit(self, batch: list[Job]) -> tuple[Commit, list[tuple[Any, Exception | None]]]:
        failed: dict[int, Exception] = {}
        self._follow_max_size()
        while True:
            began = clock.monotonic()
            try:
                with self._host.store.writing() as tx:
                    commit = Commit(self._host, tx, clock.now())
                    commit.quiet = all(job.quiet for job in batch)
                    results = self._apply_all(commit, batch, failed)
                    self._finish(commit, batch, failed)
                    applied = clock.monotonic()
            except (_Spoiled, MapGrew):
                continue
            if tx.writes:
                self._sync_s += (clock.monotonic() - applied - self._sync_s) / 8
                self._wrote(tx.written_bytes, clock.monotonic() - began)
            return commit, results

    def _follow_max_size(self) -> None:
        host = self._host
        if (max_size := host.catalog.settings.retention.max_size) != self._max_size and not host.flags.offline:
            if not host.store.reserve(max_size):
                log.warning("the store cannot reach its max_size of %s: %s", format_size(max_size), mapping.ADVICE)
            self._max_size = max_size

    def _wrote(self, size: int, seconds: float) -> None:
        host = self._host
        host.timings.commits.observe(seconds)
        if host.flags.store_fault:
            log.warning("the store takes writes again")
            host.flags.store_fault = None
        self._growth += size
        if self._growth > host.catalog.settings.retention.max_size * _GROWTH_BETWEEN_LOOKS:
            self._growth = 0
            host.mail.retention.wake()

    @staticmethod
    def _apply(commit: Commit, job: Job, index: int, failed: dict[int, Exception]) -> tuple[Any, Exception | None]:
        if index in failed:
            return None, failed[index]
        changes = commit.changes
        try:
            return job.transition(commit, *job.arguments), None
        except StoreError:
            raise
        except Exception as error:
            if not isinstance(error, Refusal):
                log.exception("%s failed", job.transition.__name__)
            elif commit.changes == changes:
                return None, error
            failed[index] = error
            raise _Spoiled from None

    @staticmethod
    def _finish(commit: Commit, batch: list[Job], failed: dict[int, Exception]) -> None:
        try:
            commit.finish()
        except StoreError:
            raise
        except Exception as error:
            if len(batch) > 1:
                raise _Unfinished from None
            if failed:  # with no job left to blame, the fault is the writer's
                raise
            log.exception("%s failed", batch[0].transition.__name__)
            failed[0] = error
            raise _Spoiled from None

    def _announce(self, commit: Commit, batch: list[Job], results: list[tuple[Any, Exception | None]]) -> None:
        try:
            flows = commit.announce()
            for job, (result, error) in zip(batch, results, strict=True):
                if job.answer:
                    job.answer(result, error)
            # On this thread, so that a slot which this commit freed is filled by the very next.
            self._host.mail.pool.attend()
            for flow in flows:
                self._host.mail.flow(flow).attend()
        except Exception as error:
            # Some actor now lacks news that is on disk. Only a fresh start rebuilds them all.
            self._host.fail(error)
            raise

    def _hold(self, error: BaseException) -> None:
        if not self._host.flags.store_fault:
            log.error("the store cannot be written, so input is refused until it can: %s", error)
        self._host.flags.store_fault = str(error)
        self._host.flags.commit_failure = (clock.monotonic(), str(error))
        refusal = Refusal(503, "store_unavailable", f"the store cannot be written, so nothing was done: {error}")
        for _ in range(len(self._jobs)):
            job = self._jobs.popleft()
            if not job.refusable:
                self._jobs.append(job)
            elif job.answer:
                job.answer(None, refusal)
        if not self._jobs:  # or nothing would show that the store is well again
            self._jobs.append(Job(lambda commit: commit.tx.save(Table.META, b"probe", commit.now)))
        self.deadline = clock.now() + _RETRY_S
