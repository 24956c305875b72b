"""Work that needs a process to itself, and waits for one. Flows take turns, so that none starves another."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from .process import Role, WorkerProcess

T = TypeVar("T")
_MOST_STARTING = 4


class Turns(Generic[T]):
    def __init__(self, workers: list[WorkerProcess], role: Role) -> None:
        self.waiting: dict[str, deque[T]] = {}
        """By flow, in the order of their turns."""
        self._workers, self._role = workers, role

    def add(self, flow: str, work: T) -> None:
        self.waiting.setdefault(flow, deque()).append(work)

    def remove(self, flow: str, work: T) -> None:
        self.waiting[flow].remove(work)
        if not self.waiting[flow]:
            del self.waiting[flow]

    def assignments(self) -> Iterator[tuple[WorkerProcess, T]]:
        """Each idle process with the next work of the flow that has the fewest, until the caller has made it busy."""
        for worker in self._workers:
            while (
                self.waiting and worker.role == self._role and worker.ready and not (worker.leases or worker.outdated)
            ):
                flow, *others = self.waiting
                if others:
                    flow = min(self.waiting, key=self._busy().__getitem__)
                waiting = self.waiting.pop(flow)
                work = waiting.popleft()
                if waiting:
                    self.waiting[flow] = waiting
                yield worker, work

    def processes(self) -> list[WorkerProcess]:
        return [worker for worker in self._workers if worker.role == self._role]

    def wanted(self, most: int) -> list[Role]:
        """The processes to start. Past `most` there is still one for each flow that has none."""
        if not self.waiting:
            return []
        processes = self.processes()
        busy = {worker.last_flow for worker in processes if worker.leases}
        if len(processes) >= most and busy.issuperset(self.waiting):
            return []
        starting = sum(not worker.ready for worker in processes)
        room = max(most - len(processes), sum(flow not in busy for flow in self.waiting) - starting)
        return [self._role] * min(room, min(sum(map(len, self.waiting.values())), _MOST_STARTING) - starting)

    def _busy(self) -> Counter[str]:
        return Counter(worker.last_flow for worker in self._workers if worker.role == self._role and worker.leases)
