"""The emergency stop, and lifting it. Any thread may call these."""

import threading
from concurrent.futures import Future
from pathlib import Path

from ...engine.data.preconditions import Precondition
from ...engine.data.rows import from_row
from ...engine.records.stops import Stop
from ...storage.layout import Table
from ..base import clock
from ..base.actor import log
from ..base.stop_flag import StopFlag
from ..state import tags
from ..state.context import HostContext
from ..state.messages import HaltAll, Job, settle
from ..transitions.runs import emergency_stop
from ..writer.commit import Commit


class EmergencyStop:
    def __init__(self, host: HostContext, data: Path) -> None:
        self._host = host
        self._flag = StopFlag(data)
        self._lock = threading.RLock()
        self._calls = 0
        host.flags.stop_flag_path = str(self._flag.path)

    def recover(self) -> None:
        if stop := self._found():
            self._begin(stop)

    def _found(self) -> Stop | None:
        """A crash may have come between the flag and its commit; a restored store has no flag."""
        with self._host.store.reading() as tx:
            stored = tx.load(Table.META, b"stop")
        return self._flag.found or (stored and from_row(Stop, stored))

    def stop(self, by: str, how: str) -> Future[None]:
        """It holds when this returns. The future is set when the store has recorded it too."""
        return self._begin(Stop(clock.now(), by, how))

    def _begin(self, stop: Stop) -> Future[None]:
        host = self._host
        recorded: Future[None] = Future()
        with self._lock:
            self._calls += 1
            stop = host.flags.stop = host.flags.stop or stop
            host.mail.writer.post(Job(emergency_stop.stop, (stop,), settle(recorded)))
            host.mail.pool.post(HaltAll())
            self._write_flag(stop)
        host.mail.wake_all()
        log.warning("emergency stop, by %s (%s)", stop.by, stop.how)
        return recorded

    def lift(self, by: str, how: str) -> Future[None]:
        with self._lock:
            return self._host.request(self._lift, by, how, self._calls, alone=True)

    def lift_if(self, saw: Precondition, by: str, how: str) -> Future[None]:
        with self._lock:  # so no stop can come between the check and the lift
            saw.check(*tags.stop(self._host.flags.stop))
            return self.lift(by, how)

    def _lift(self, commit: Commit, by: str, how: str, calls: int) -> None:
        commit.after(self._lower, calls, by)
        emergency_stop.lift(commit, by, how)

    def _lower(self, calls: int, by: str) -> None:
        with self._lock:
            if calls != self._calls or not self._host.flags.stop:  # a lift never overrides a later stop
                return
            self._write_flag(None)
            self._host.flags.stop = None
        self._host.cluster.wake("beat")
        self._host.mail.wake_all()
        log.warning("the emergency stop was lifted by %s", by)

    def _write_flag(self, stop: Stop | None) -> None:
        try:
            self._flag.write(stop)
            if stop:
                self._host.cluster.wake("beat")  # before the wait for the disk
            self._flag.sync()
        except OSError as error:  # the workers still hear of it through the pool
            self._host.cluster.wake("beat")
            log.error("the stop's flag could not be written: %s", error)

    def close(self) -> None:
        self._flag.close()
