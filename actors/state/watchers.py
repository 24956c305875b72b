"""Lets a caller hear when a run changes, without polling."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Watchers:
    def __init__(self) -> None:
        self._by_run: dict[str, list[Callable[[], object]]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, run: str, changed: Callable[[], object]) -> Iterator[None]:
        """`changed` is called on another thread, so it must only wake someone."""
        with self._lock:
            self._by_run.setdefault(run, []).append(changed)
        try:
            yield
        finally:
            with self._lock:
                self._by_run[run].remove(changed)
                if not self._by_run[run]:
                    del self._by_run[run]

    @property
    def waiting(self) -> int:
        """The number of runs that someone waits for."""
        return len(self._by_run)

    def notify_all(self) -> None:
        self.notify(set(self._by_run))

    def notify(self, runs: set[str]) -> None:
        if self._by_run:
            with self._lock:
                for run in runs & self._by_run.keys():
                    for changed in self._by_run[run]:
                        changed()
