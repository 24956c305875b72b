"""How many workers the machine has cores for, when another is started, and when one is ended."""

import os
import time

from .process import Role, WorkerProcess

_LOOK_S, _CALM_S = 0.25, 1
_BUSY_SHARE = 0.35
_START_TIMEOUT_S = _IDLE_S = 60


class Cores:
    """A busy host needs a core to itself: every run passes through it, so a worker that takes its turn slows all."""

    def __init__(self) -> None:
        self._count = os.cpu_count() or 1
        self._looked_at = self._used_s = self._busy_at = 0.0

    def for_workers(self, now: float) -> int:
        if (elapsed_s := now - self._looked_at) > _LOOK_S:
            used_s = time.process_time()
            # After a rest, nothing is known of the load that now begins.
            if elapsed_s > _CALM_S or used_s - self._used_s > _BUSY_SHARE * elapsed_s:
                self._busy_at = now
            self._looked_at, self._used_s = now, used_s
        return max(self._count - (self._looked_at - self._busy_at < _CALM_S), 1)


class Sizing:
    def __init__(self, workers: list[WorkerProcess], fewest_shared: int, most_shared: int) -> None:
        self._workers, self.fewest_shared, self._most_shared = workers, fewest_shared, most_shared

    def shared_wanted(self, now: float, useful: int, *, has_work: bool) -> list[Role]:
        """The shared workers to start. `useful` is how many can work at once, besides those that are hindered."""
        shared = [worker for worker in self._workers if not worker.solo]
        if len(shared) < self.fewest_shared or not shared:
            return ["shared"] * (self.fewest_shared - len(shared))
        # A silent worker keeps its runs until their lease ends, but not its place.
        silent = sum(worker.is_silent(now) for worker in shared) if has_work else 0
        if len(shared) >= self._most_shared + min(silent, self._most_shared + 1):
            return []
        free = [worker for worker in shared if not worker.hindrance(now)]
        return ["shared"] * (len(free) < useful and all(worker.saturated and len(worker.leases) > 1 for worker in free))

    def expiries(self, lease_s: float) -> dict[WorkerProcess, float]:
        """When each is to be ended, unless it is heard from."""
        shared, expiries = 0, {}
        for worker in self._workers:
            shared += not worker.solo
            if not worker.ready:
                expiries[worker] = worker.heard_at + _START_TIMEOUT_S
            elif worker.leases:
                expiries[worker] = worker.heard_at + lease_s
            elif worker.solo or shared > self.fewest_shared:
                expiries[worker] = worker.heard_at + (0 if worker.outdated else _IDLE_S)
        return expiries
