"""Which worker holds which run, which leases wait, and whose turn is next."""

from collections import deque

from .messages import Halt, Lease
from .worker_process import WorkerProcess


class LeaseQueue:
    def __init__(self, workers: list[WorkerProcess]) -> None:
        self.holders: dict[tuple[str, int], WorkerProcess] = {}
        self._workers = workers
        self._following: dict[str, Lease | None] = {}
        """Each run that a worker holds. Its next lease waits, or the two could both make the same call."""
        self._for_shared: deque[Lease] = deque()
        self._for_solo: dict[str, deque[Lease]] = {}
        """By flow, in the order of their turns."""

    def add(self, lease: Lease) -> None:
        if lease.run in self._following:
            self._following[lease.run] = lease
        else:
            (self._for_solo.setdefault(lease.flow, deque()) if lease.solo else self._for_shared).append(lease)

    def withdraw(self, halt: Halt) -> None:
        """Drops a lease that no worker has yet."""
        if (following := self._following.get(halt.run)) and following.token == halt.token:
            self._following[halt.run] = None
        for waiting in (self._for_shared, *self._for_solo.values()):
            if lease := next((lease for lease in waiting if lease[:2] == halt), None):
                waiting.remove(lease)

    def release(self, run: str, token: int) -> None:
        del self.holders[run, token]
        if following := self._following.pop(run, None):
            self.add(following)

    def dispatch(self) -> None:
        shared = [worker for worker in self._workers if worker.ready and not worker.solo]
        while shared and self._for_shared:
            self._give(min(shared, key=lambda worker: len(worker.leases)), self._for_shared.popleft())
        if not self._for_solo:
            return
        self._for_solo = {flow: waiting for flow, waiting in self._for_solo.items() if waiting}
        for worker in self._workers:
            if self._for_solo and worker.solo and worker.ready and not worker.leases:
                flow = min(self._for_solo, key=self._solo_workers_of)
                waiting = self._for_solo.pop(flow)
                self._give(worker, waiting.popleft())
                if waiting:
                    self._for_solo[flow] = waiting

    def solo_demand(self) -> tuple[int, int]:
        """How many leases wait for a solo worker, and how many of their flows have none."""
        return sum(map(len, self._for_solo.values())), sum(not self._solo_workers_of(flow) for flow in self._for_solo)

    def _solo_workers_of(self, flow: str) -> int:
        return sum(worker.solo and bool(worker.leases) and worker.last_flow == flow for worker in self._workers)

    def _give(self, worker: WorkerProcess, lease: Lease) -> None:
        self.holders[lease.run, lease.token], self._following[lease.run] = worker, None
        worker.give(lease)
