"""Runs a run's branches side by side, and parks the run once all of them are waiting."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from .world import World


class Parked(Exception):
    """Unwinds a run that has nothing to do but wait."""


class Branches:
    def __init__(self, world: World) -> None:
        self.wake_at: float | None = None
        self.notifications = 0
        self._world = world
        self._busy = 1
        self._suspended = self._broken = False
        self._waiting: dict[asyncio.Future[None], float | None] = {}
        self._for_credit: set[asyncio.Future[None]] = set()

    async def wait(self, until: float | None, *, for_credit: bool = False) -> None:
        """Returns when it is worth looking again, or raises Parked."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiting[waiter] = until
        if for_credit:
            self._for_credit.add(waiter)
        self._rest()
        timed = until is not None and not (waiter.done() or self._suspended)
        cancel = self._world.call_at(until or 0, lambda: self._wake(waiter)) if timed else None
        try:
            await waiter
        finally:
            self._for_credit.discard(waiter)
            if cancel:
                cancel()

    def notify_waiter(self) -> None:
        """Something that a branch may be waiting for has happened."""
        self.notifications += 1
        for waiter in list(self._waiting):
            self._wake(waiter)

    def offer_credit(self) -> None:
        for waiter in [waiter for waiter in self._waiting if waiter in self._for_credit]:
            self._wake(waiter)

    async def together(self, branches: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
        """Returns when every branch has ended. A branch deals with its own step failures."""
        left = len(branches)

        async def follow(branch: Callable[[], Coroutine[Any, Any, None]]) -> None:
            nonlocal left
            try:
                await branch()
            except BaseException:
                self._broken = True  # it is raised only once the others have been unwound
                raise
            finally:
                left -= 1
                if left:  # the last branch to end hands its turn back to the caller
                    self._rest()

        self._busy += max(left - 1, 0)
        results = await asyncio.gather(*map(follow, branches), return_exceptions=True)
        if errors := [result for result in results if result is not None]:
            raise next((error for error in errors if not isinstance(error, Parked)), errors[0])

    def _wake(self, waiter: asyncio.Future[None]) -> None:
        if waiter in self._waiting and not self._suspended:
            del self._waiting[waiter]
            self._busy += 1
            waiter.set_result(None)

    def _rest(self) -> None:
        self._busy -= 1
        if self._busy or not self._waiting:
            return
        self.wake_at = min((until for until in self._waiting.values() if until is not None), default=None)
        self._suspended = not self._broken and self._world.suspend(self.wake_at)
        if not self._suspended:
            self.unwind()

    def resume(self) -> None:
        self._suspended = False
        self.notify_waiter()

    def unwind(self) -> None:
        """Raises Parked in every branch. They are all waiting."""
        waiting, self._waiting = self._waiting, {}
        self._busy = len(waiting)
        for waiter in waiting:
            waiter.set_exception(Parked())
