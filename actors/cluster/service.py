"""What the cluster's services share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

from ...engine.data.values import pack
from ...storage.tables.dedupe import digest
from ..base import clock
from ..state.context import HostContext
from ..transitions.cluster.membership import Membership, Streak

T = TypeVar("T")


class Service:
    def __init__(self, context: HostContext) -> None:
        self.context, self.cluster = context, cast(Membership, context.cluster)

    async def commit(self, transition: Callable[..., T], *arguments: Any) -> T:
        result: T = await asyncio.wrap_future(self.context.request(transition, *arguments))
        return result

    def failed(self, work: str, cause: str) -> None:
        """If it keeps failing, an alert says so. `work` is a service's name, or words such as "write the log"."""
        now = clock.monotonic()
        before = self.cluster.failing.get(work, Streak(now, now, 0, ""))
        self.cluster.failing[work] = Streak(before.first_at, now, before.failures + 1, cause[:300])

    def worked(self, work: str) -> None:
        self.cluster.failing.pop(work, None)


def key_for(kind: str, *names: Any) -> str:
    """A bucket's keys allow few characters."""
    return f"{kind}.{digest(pack(names))}"


async def woken(wakeup: asyncio.Event, timeout_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await wakeup.wait()
    wakeup.clear()


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Raises only when all have ended, so that no stray one is still at work during the next try."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results  # type: ignore[return-value]
