"""Which worker holds which run, which leases wait, and whose turn is next."""

from collections import deque

from ..state.flow_log import FlowLog
from ..state.messages import Halt, Lease
from .process import WorkerProcess


class LeaseQueue:
    def __init__(self, workers: list[WorkerProcess]) -> None:
        self.holders: dict[tuple[str, int], WorkerProcess] = {}
        self.logs: dict[tuple[str, int], FlowLog] = {}
        """For the held leases of replicated flows."""
        self.unkept: dict[tuple[str, int], Lease] = {}
        """Those whose start is not in their flow's log yet."""
        self._workers = workers
        self._following: dict[str, list[Lease]] = {}
        """Each run and key that a worker holds, if only until a cancelled run's call ends. Their next leases wait."""
        self._keys: dict[str, str] = {}
        self._for_shared: deque[Lease] = deque()
        self._for_solo: dict[str, deque[Lease]] = {}
        """By flow, in the order of their turns."""

    def add(self, lease: Lease) -> None:
        if (held := lease.run if lease.run in self._following else lease.key) in self._following:
            self._following[held].append(lease)
        else:
            (self._for_solo.setdefault(lease.flow, deque()) if lease.solo else self._for_shared).append(lease)

    def withdraw(self, halt: Halt) -> bool:
        """Drops a lease that no worker has yet. Gives whether there was one."""
        if self.unkept.pop(halt, None):
            return True
        for waiting in (self._for_shared, *self._for_solo.values(), *filter(None, self._following.values())):
            if lease := next((lease for lease in waiting if lease[:2] == halt), None):
                waiting.remove(lease)
                return True
        return False

    def release(self, run: str, token: int) -> None:
        del self.holders[run, token]
        self.logs.pop((run, token), None)
        for following in (*self._following.pop(run, ()), *self._following.pop(self._keys.pop(run, ""), ())):
            self.add(following)

    def dispatch(self, now: float) -> None:
        shared = self._least_hindered(now) if self._for_shared else []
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

    def _least_hindered(self, now: float) -> list[WorkerProcess]:
        """None of them if all are silent and another is starting."""
        shared = {worker: worker.hindrance(now) for worker in self._workers if worker.ready and not worker.solo}
        least = min(shared.values(), default=0)
        if least == 2 and any(not (worker.ready or worker.solo) for worker in self._workers):
            return []
        return [worker for worker, hindrance in shared.items() if hindrance == least]

    @property
    def has_shared_work(self) -> bool:
        return bool(self._for_shared)

    def solo_demand(self) -> tuple[int, int]:
        """How many leases wait for a solo worker, and how many of their flows have none."""
        return sum(map(len, self._for_solo.values())), sum(not self._solo_workers_of(flow) for flow in self._for_solo)

    def _solo_workers_of(self, flow: str) -> int:
        return sum(worker.solo and bool(worker.leases) and worker.last_flow == flow for worker in self._workers)

    def _give(self, worker: WorkerProcess, lease: Lease) -> None:
        self.holders[lease.run, lease.token], self._following[lease.run] = worker, []
        if lease.log:
            self.logs[lease.run, lease.token] = lease.log
        if lease.key:
            self._keys[lease.run] = lease.key
            self._following.setdefault(lease.key, [])
        worker.give(lease)
