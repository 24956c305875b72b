"""Takes each kept signal or cancel to its run, once the run is in some host's store."""

import asyncio
import time
from itertools import groupby
from typing import Any

from ...engine.data.errors import Refusal
from ...engine.data.rows import from_row
from ..state.context import HostContext
from ..state.whereabouts import OnItsWay
from ..transitions.cluster import kept_requests
from ..transitions.cluster.kept_requests import Kept
from .asking import Asking
from .jetstream import JetStream
from .locating import Locator
from .service import Service

_SEARCH_EVERY_S = 60


class Keeper(Service):
    """Works on the link's own loop."""

    def __init__(self, context: HostContext, asking: Asking, locator: Locator) -> None:
        super().__init__(context)
        self._asking, self._locator = asking, locator
        self._delivering, self._searched_at = asyncio.Lock(), time.monotonic()

    async def keep(self, way: OnItsWay, by: tuple[str, str], action: str, *arguments: Any) -> bool:
        request = Kept(self.context.run_ids.new(time.time()), way.run.id, way.run.flow, *by, action, list(arguments))
        is_ours = action == "cancel" and await self._claim(way)
        if is_ours and await self.commit(kept_requests.cancel_unopened, way.envelope, request):
            return True
        await self.commit(kept_requests.keep, request)
        return False

    async def _claim(self, way: OnItsWay) -> bool:
        """A run that has not started is cancelled here, or its home would start it before the cancel came."""
        deployed, name = self.context.catalog.known.get(way.run.flow), self.cluster.name
        if not (way.envelope and deployed) or way.run.version is not None or deployed.record.replicated:
            return False
        key = f"parcel.{way.envelope.id}"
        return bool(await self._asking.call(lambda link: link.claims.change(key, lambda owner: owner or name)) == name)

    def waiting(self, *run: str) -> list[Kept]:
        with self.context.store.reading() as tx:
            return kept_requests.waiting(tx, *run)

    async def deliver_all(self, _jetstream: JetStream) -> None:
        if not (runs := [run for run, _ in groupby(request.run for request in self.waiting())]):
            return
        held = await self._asking.each(self.cluster.others_up(), "holds_which", runs)
        for host, its_runs in (held | {self.cluster.name: await self.holds_which(runs)}).items():
            for run in its_runs:
                await self.deliver(run, host)
        if time.monotonic() - self._searched_at > _SEARCH_EVERY_S:
            self._searched_at = time.monotonic()
            await self._give_up_if_gone(self.waiting()[:1])

    async def _give_up_if_gone(self, requests: list[Kept]) -> None:
        for request in requests:
            try:
                await self._locator.locate("run", request.run, to_change=False)
            except Refusal as refusal:
                if refusal.status == 404:
                    await self.commit(kept_requests.settle, request, refusal.message)

    async def holds_which(self, runs: list[str]) -> list[str]:
        return [run for run in runs if await self._locator.holds("run", run)]

    async def deliver(self, run: str, host: str) -> None:
        async with self._delivering:
            for request in self.waiting(run):
                here = host == self.cluster.name
                asked = self.carry_out(request) if here else self._asking.one(host, "kept", request, timeout_s=5)
                settled, refused = await asked
                if not settled:
                    return
                await self.commit(kept_requests.settle, request, refused)

    async def carry_out(self, row: Any) -> tuple[bool, str | None]:
        """Whether that settles it, and why it was refused."""
        try:
            await self.commit(kept_requests.carry_out, from_row(Kept, row))
        except Refusal as refusal:
            return refusal.status == 409, refusal.message  # else the run has moved on, or cannot take it just now
        return True, None
