"""`retry --latest` for a filter: plans a page of runs in a thread, commits it, and counts what came of each."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from ...engine.data.values import Json
from ...storage.tables import runs
from ..base import clock
from ..state import finding
from ..state.context import HostContext
from ..transitions.runs.latest import Move
from .latest import Planner

_PAGE, _MOST_GROUPS = 200, 50


async def retry_all(
    host: HostContext,
    wanted: finding.Wanted,
    commit: Callable[[list[Move]], Awaitable[list[Json]]],
    progress: dict[str, Json],
) -> dict[str, Json]:
    matched = await asyncio.to_thread(_in_order, host, wanted)
    planner, done, reasons, plans = Planner(host, clock.now()), 0, _Groups(), _Groups()
    progress["total"] = len(matched)
    while done < len(matched):
        moves = await asyncio.to_thread(planner.moves, matched[done : done + _PAGE])
        for move, result in zip(moves, await commit(moves), strict=True):
            if isinstance(result, str):
                reasons.add(move, {"reason": result})
            elif result:
                plans.add(move, result)
        progress["done"] = done = done + len(moves)
    tally = {"retried": plans.counts.total(), "skipped": reasons.counts.total()}
    return tally | {"reasons": reasons.view(), "plans": plans.view()}


def _in_order(host: HostContext, wanted: finding.Wanted) -> list[str]:
    """Oldest first, but a child before the parent that waits for it, which would retry it on its old version."""

    def depth(run_id: str) -> int:
        with host.store.reading() as tx:
            run = runs.get(tx, run_id)
        return len(run.chain) if run and run.awaited_at else 0

    matched = wanted.chosen(finding.every(host.store, wanted))
    return sorted(matched, key=depth, reverse=True)


class _Groups:
    """Runs that fare alike, with one of each group to look at."""

    def __init__(self) -> None:
        self.counts = Counter[int]()
        self._firsts: dict[int, dict[str, Json]] = {}

    def add(self, move: Move, result: dict[str, Json]) -> None:
        self.counts[key := hash(repr((move.flow, result)))] += 1
        if len(self._firsts) < _MOST_GROUPS:
            self._firsts.setdefault(key, {"flow": move.flow, "run": move.run} | result)

    def view(self) -> list[dict[str, Json]]:
        groups = (first | {"count": self.counts[key]} for key, first in self._firsts.items())
        return sorted(groups, key=lambda group: -group["count"])
