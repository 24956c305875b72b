"""The run that a request names, whether it is in this host's store or on its way between two."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Depends, Request

from ...actors.host import Host
from ...actors.state.explain import Explainer, Explanation
from ...actors.state.whereabouts import OnItsWay, WithRows, still_on_its_way
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.records.journal import Record
from ...engine.records.runs import Run
from ...storage.store import Tx
from ..base.privacy import Sight
from ..base.views import live_calls, stored_run
from ..forwarding import way_of


class NamedRun:
    def __init__(self, host: Host, run_id: str, way: OnItsWay | None) -> None:
        self._host, self._id, self.way = host, run_id, way

    @contextmanager
    def reading(self) -> Iterator[tuple[Tx, Run]]:
        with self._host.store.reading() as tx:
            if self.way and self.way.run.flow not in self._host.catalog.known:
                raise still_on_its_way(self.way)
            yield (WithRows(tx, self.way.rows), self.way.run) if self.way else (tx, stored_run(tx, self._id))

    def calls(self) -> list[Record]:
        return [] if self.way else live_calls(self._host, self._id)

    def whereabouts(self) -> dict[str, Json]:
        return {"on_its_way": {"to": self.way.to}} if self.way else {}

    def why(self, tx: Tx, run: Run, sight: Sight) -> Explanation:
        if not self.way:
            return Explainer(self._host, tx, sight.of_data).run(run)
        to = f"the host {self.way.to}" if self.way.to else "a host that will run it"
        advised = [("If it does not arrive, see whether that host is up", "fuseway hosts")]
        return Explanation(f"This run of {run.flow} is on its way to {to}", [], list(advised))

    async def changing(self, run: Run, change: Callable[[], Awaitable[Any]]) -> Any:
        """Makes the change if the run is here. Afterwards `way` is set if it is not, as it may have left meanwhile."""
        if self.way:
            return None
        try:
            return await change()
        except Refusal as refusal:
            if refusal.status != 404 or not (where := await self._host.cluster.locate("run", self._id)):
                raise
            self.way = where.on_its_way or OnItsWay(run, [], where.host)
            return None


async def _named_run(request: Request, run: str) -> NamedRun:
    return NamedRun(request.app.state.host, run, way_of(request))


TheRun = Annotated[NamedRun, Depends(_named_run)]
