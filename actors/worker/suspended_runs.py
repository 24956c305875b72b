"""Parked runs that a worker keeps in memory, so that a loop which waits in each turn is not replayed in each turn.

The journal stays the truth: a run that is not found here is replayed from it.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..base import clock
from .run_world import RunWorld

_MOST_BYTES = 4 * 2**20  # of journals and inputs, which take about ten times as much memory
_LONGEST_S = 600


class _Kept(NamedTuple):
    world: RunWorld
    size: int
    since: float


class SuspendedRuns:
    def __init__(self, tell_host: Callable[..., None]) -> None:
        self._tell_host, self._bytes = tell_host, 0
        self._kept: dict[str, _Kept] = {}
        """Oldest first."""

    def keep(self, world: RunWorld) -> bool:
        """When it is full it refuses. Runs wake in rotation, so making room would only drop the next to wake."""
        assert world.execution
        self.drop(world.run)
        size = world.input_bytes + world.execution.journal_bytes
        if self._kept and self._bytes + size > _MOST_BYTES:
            return False
        self._kept[world.run] = _Kept(world, size, clock.monotonic())
        self._bytes += size
        self._tell_host("suspended", world.run, world.token)
        return True

    def take(self, run: str, *expected: int) -> RunWorld | None:
        """Only if its token, version, generation and the size of its journal are what the store says."""
        if (kept := self._kept.get(run)) and (execution := kept.world.execution):
            if expected == (kept.world.token, execution.run.version, execution.run.generation, execution.journal_bytes):
                return self._remove(run)
            self.drop(run)
        return None

    def drop(self, run: str) -> None:
        if run in self._kept:
            world = self._remove(run)
            self._tell_host("expired", run, world.token)
            assert world.execution
            world.execution.branches.unwind()

    def expire(self) -> None:
        while self._kept and (oldest := next(iter(self._kept.values()))).since < clock.monotonic() - _LONGEST_S:
            self.drop(oldest.world.run)

    def _remove(self, run: str) -> RunWorld:
        kept = self._kept.pop(run)
        self._bytes -= kept.size
        return kept.world
