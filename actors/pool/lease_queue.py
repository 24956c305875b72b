"""Which worker holds which run, which leases wait, and whose turn is next."""

from collections import deque

from ..state.flow_log import FlowLog
from ..state.messages import Halt, Lease
from .process import WorkerProcess
from .turns import Turns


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
        self.for_solo = Turns[Lease](workers, "solo")
        self.suspended: dict[str, tuple[int, WorkerProcess]] = {}

    def add(self, lease: Lease) -> None:
        if (held := lease.run if lease.run in self._following else lease.key) in self._following:
            self._following[held].append(lease)
        elif lease.solo:
            self.for_solo.add(lease.flow, lease)
        else:
            self._for_shared.append(lease)

    def withdraw(self, halt: Halt) -> bool:
        """Drops a lease that no worker has yet. Gives whether there was one."""
        if self.unkept.pop(halt, None):
            return True
        for waiting in (self._for_shared, *self.for_solo.waiting.values(), *filter(None, self._following.values())):
            if lease := next((lease for lease in waiting if lease[:2] == halt), None):
                if waiting is self.for_solo.waiting.get(lease.flow):
                    self.for_solo.remove(lease.flow, lease)
                else:
                    waiting.remove(lease)
                return True
        return False

    def release(self, run: str, token: int) -> None:
        del self.holders[run, token]
        self.logs.pop((run, token), None)
        for following in (*self._following.pop(run, ()), *self._following.pop(self._keys.pop(run, ""), ())):
            self.add(following)

    def dispatch(self, now: float, most: int) -> None:
        """Spreads the leases over at most this many shared workers."""
        shared = self._least_hindered(now)[:most] if self._for_shared else []
        while shared and self._for_shared:
            lease = self._for_shared.popleft()
            _, keeper = self.suspended.pop(lease.run, (0, None))
            if not (keeper and lease.resumes) or keeper.is_silent(now):
                keeper = min(shared, key=_load) if len(shared) > 1 else shared[0]
            self._give(keeper, lease)
        for worker, lease in self.for_solo.assignments() if self.for_solo.waiting else ():
            self._give(worker, lease)

    def forget_suspended(self, worker: WorkerProcess) -> None:
        for run in [run for run, (_, keeper) in self.suspended.items() if keeper is worker]:
            del self.suspended[run]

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

    def _give(self, worker: WorkerProcess, lease: Lease) -> None:
        self.holders[lease.run, lease.token], self._following[lease.run] = worker, []
        if lease.log:
            self.logs[lease.run, lease.token] = lease.log
        if lease.key:
            self._keys[lease.run] = lease.key
            self._following.setdefault(lease.key, [])
        worker.give(lease)


def _load(worker: WorkerProcess) -> int:
    return len(worker.leases)
