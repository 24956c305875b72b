"""Looks for faults every two seconds, and raises and ends their alerts."""

import time
from collections.abc import Callable, Iterator

from ...engine.records.alerts import SEVERITIES
from ...storage.tables.logs import Entry
from ..base import descriptors
from ..base.actor import Actor, Mailbox
from ..notifier import direct
from ..state.context import HostContext
from ..state.explain import Explainer
from ..state.messages import Job
from . import recording
from .faults import Fault, Faults, Key

LOOK_S = 2.0
SILENT_S = 6.0
"""For a worker that holds runs, or a commit."""
_FAILURE_REMEMBERED_S = 5
_FIRST_CALM_S, _LONGEST_CALM_S = 60, 3600
_STORE = ("store_unwritable", "")

Refused = tuple[Key, Entry]
"""An alert that the store did not take."""


class Monitor(Actor[Refused]):
    def __init__(
        self, mailbox: Mailbox[Refused], on_crash: Callable[[BaseException], None], host: HostContext, faults: Faults
    ) -> None:
        super().__init__(mailbox, on_crash)
        self._host, self._faults = host, faults
        self._suspected: set[Key] = set()
        self._ended: dict[Key, Fault] = {}

    def begin(self) -> None:
        with self._host.store.reading() as tx:
            left_open = set(recording.open_alerts(tx)) - self._faults.alerted.keys()
        for key in left_open:  # by an earlier host
            self._host.submit(recording.end_alert, key)

    def handle(self, messages: list[Refused]) -> None:
        faults, now = self._faults, time.monotonic()
        self.deadline = time.time() + LOOK_S
        for key, alert in messages:
            self._raise_without_store(key, alert)
            if key not in faults.alerted:  # its end has overtaken it
                self._host.submit(recording.end_alert, key)
        faults.reserve.adjust()
        # Silence must be seen twice: if it was the host that stood still, the others have since had their turn.
        silent = dict(self._silences(now))
        found = {key: message for key, message in silent.items() if key in self._suspected} | dict(self._failures(now))
        self._suspected = set(silent)
        for key, message in found.items():
            if key not in faults.alerted:
                faults.alerted[key] = Fault(key, time.time(), message, now, self._calm_s(key))
                self._raise(faults.alerted[key], store_fails=_STORE in found)
            faults.alerted[key].message, faults.alerted[key].seen_at = message, now
        faults.present = [faults.alerted[key] for key in found]
        self._end_alerts(now)
        if faults.unrecorded:
            with self._host.store.reading() as tx:
                faults.unrecorded = faults.still_unrecorded(tx)

    def _silences(self, now: float) -> Iterator[tuple[Key, str]]:
        if now - self._host.flags.commit_began_at > SILENT_S:
            yield _STORE, "the store cannot be written: a commit does not finish, so input and runs wait"
        for worker in list(self._host.flags.workers):
            if worker.ready and (runs := len(worker.leases)) and now - worker.heard_at > SILENT_S:
                held = "1 run" if runs == 1 else f"{runs} runs"
                yield ("worker_silent", str(worker.pid)), f"worker {worker.pid} is frozen or stuck, and holds {held}"

    def _failures(self, now: float) -> Iterator[tuple[Key, str]]:
        failed_at, cause = self._host.flags.commit_failure
        if self._host.flags.store_fault or now - failed_at < _FAILURE_REMEMBERED_S:
            yield _STORE, f"the store cannot be written, so input is refused: {cause}"
        if descriptors.short_lately():
            message = f"the host is out of file descriptors (its limit is {descriptors.limit()})"
            yield ("out_of_descriptors", "host"), f"{message}, so connections are closed and workers may not start"
        for worker in list(self._host.flags.workers):
            # An idle worker does not beat, so it would never take that back.
            if worker.short_of_descriptors and (worker.leases or now - worker.heard_at < 2 * LOOK_S):
                message = f"worker {worker.pid} is out of file descriptors, so its calls wait"
                yield ("out_of_descriptors", str(worker.pid)), message

    def _calm_s(self, key: Key) -> float:
        """Grows each time that a fault comes back, so that one which comes and goes is no storm of alerts."""
        earlier = self._ended.get(key)
        return min(max(earlier.calm_s * 4, _FIRST_CALM_S), _LONGEST_CALM_S) if earlier else 0

    def _end_alerts(self, now: float) -> None:
        for key, fault in list(self._faults.alerted.items()):
            if now - fault.seen_at > fault.calm_s:
                self._ended[key] = self._faults.alerted.pop(key)
                self._host.submit(recording.end_alert, key)
        self._ended = {key: old for key, old in self._ended.items() if now - old.seen_at < old.calm_s + _LONGEST_CALM_S}

    def _raise(self, fault: Fault, *, store_fails: bool) -> None:
        kind, at = fault.key[0], fault.since
        alert = {"at": at, "kind": kind, "severity": SEVERITIES[kind], "flow": None, "message": fault.message}
        with self._host.store.reading() as tx:
            alert |= {"count": 1, "last_at": at} | Explainer(self._host, tx).evidence_for_alert(kind, None)

        def answered(_result: None, error: Exception | None) -> None:
            if error:
                self.mailbox.post((fault.key, alert))

        if store_fails:
            self._raise_without_store(fault.key, alert)
        else:
            self._host.mail.writer.post(Job(recording.raise_alert, (fault.key, alert), answered, refusable=True))

    def _raise_without_store(self, key: Key, alert: Entry) -> None:
        self._faults.unrecorded = [*self._faults.unrecorded, alert]
        self._host.submit(recording.raise_alert, key, alert, direct.send_alert(self._host, alert))
