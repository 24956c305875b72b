"""The emergency stop, and lifting it. Any thread may call these."""

import threading
import time
from concurrent.futures import Future
from pathlib import Path

from ..storage.layout import Table
from .actor import log
from .commit import Commit
from .hub import Hub, settle
from .messages import HaltAll
from .stop_flag import Stop, StopFlag
from .transitions import stopping
from .writer import Job


class Emergency:
    def __init__(self, hub: Hub, data: Path) -> None:
        self._hub = hub
        self._flag = StopFlag(data)
        self._lock = threading.Lock()
        self._calls = 0
        hub.stop_flag_path = str(self._flag.path)

    def recover(self) -> None:
        """A crash may have come between the flag and its commit; a restored store has no flag."""
        with self._hub.store.reading() as tx:
            stored = tx.load(Table.META, b"stop")
        if stop := self._flag.found or (stored and Stop(*stored)):
            self._raise(stop)

    def stop(self, by: str, how: str) -> Future[None]:
        """It holds when this returns. The future is set when the store has recorded it too."""
        return self._raise(Stop(time.time(), by, how))

    def _raise(self, stop: Stop) -> Future[None]:
        hub = self._hub
        recorded: Future[None] = Future()
        with self._lock:
            self._calls += 1
            stop = hub.stop = hub.stop or stop
            hub.writer.post(Job(stopping.stop, (stop,), settle(recorded)))
            hub.pool.post(HaltAll())
            self._write_flag(stop)
        self._wake_actors()
        log.warning("emergency stop, by %s (%s)", stop.by, stop.how)
        return recorded

    def lift(self, by: str, how: str) -> Future[list[str]]:
        """Gives the runs that the stop ended."""
        with self._lock:
            return self._hub.request(self._lift, by, how, self._calls, alone=True)

    def _lift(self, commit: Commit, by: str, how: str, calls: int) -> list[str]:
        commit.after(self._lower, calls, by)
        return stopping.lift(commit, by, how)

    def _lower(self, calls: int, by: str) -> None:
        with self._lock:
            if calls != self._calls or not self._hub.stop:  # a lift never overrides a later stop
                return
            self._write_flag(None)
            self._hub.stop = None
        self._wake_actors()
        log.warning("the emergency stop was lifted by %s", by)

    def _write_flag(self, stop: Stop | None) -> None:
        try:
            self._flag.write(stop)
            self._flag.sync()
        except OSError as error:  # the workers still hear of it through the pool
            log.error("the stop's flag could not be written: %s", error)

    def _wake_actors(self) -> None:
        self._hub.timers.ring()
        self._hub.mqtt.ring()
        self._hub.notifier.ring()
        for mailbox in list(self._hub.flow_mailboxes.values()):
            mailbox.ring()

    def close(self) -> None:
        self._flag.close()
