"""Gives each tick of a schedule to one host."""

import time

from ...engine.data.rows import from_row
from ...engine.triggers.schedule import Schedule
from ...storage.tables import guards, runs, schedules
from ...storage.tables.schedules import Ticking, by_id
from ..state.catalog import Deployed
from ..state.context import HostContext
from ..transitions.intake.ticks import Turns, follow
from .jetstream import JetStream, Unanswered
from .service import Service, all_of, key_for

_ROUNDING_S = 0.0005


class Ticks(Service):
    def __init__(self, context: HostContext) -> None:
        super().__init__(context)
        self.cluster.answers["ticking"] = self._is_ticking

    def look_at_all(self) -> None:
        for flow, deployed in self.context.catalog.flows.items():
            for name in by_id(deployed.flow.on.schedule):
                self.cluster.tick_due(flow, name)

    async def settle(self, jetstream: JetStream) -> None:
        await all_of(self._settle(jetstream, *due) for due in list(self.cluster.due_ticks))

    async def _settle(self, jetstream: JetStream, flow: str, name: str) -> None:
        del self.cluster.due_ticks[flow, name]
        try:
            while not await self._try(jetstream, flow, name):
                pass
        except BaseException:
            self.cluster.due_ticks[flow, name] = None
            raise

    async def _try(self, jetstream: JetStream, flow: str, name: str) -> bool:
        """False if another host was quicker."""
        deployed = self.context.catalog.flows.get(flow)
        with self.context.store.reading() as tx:
            ticking, paused = schedules.get(tx, flow, name), guards.get_pause(tx, flow)
        if not (deployed and ticking and (schedule := by_id(deployed.flow.on.schedule).get(name))):
            return True
        if self.cluster.replicates(deployed):  # its home ticks as a single host does
            return True
        if self.context.flags.stop:
            self.cluster.due_ticks[flow, name] = None
            return True
        entry = await jetstream.counters.get(key := key_for("schedule", flow, name))
        turns = found = from_row(Turns, entry.value) if entry.value else Turns(0, None, None, 0, {}, {})
        skips: dict[str, int] = {}
        tag = self.context.store.tag
        owed = turns.won.get(tag, 0) > ticking.settled
        if turns.own_skips.get(tag, 0) != ticking.skipped:
            turns = turns._replace(own_skips=turns.own_skips | {tag: ticking.skipped})
        may_start = not (paused or owed or self.context.flags.closing or self.cluster.is_elsewhere(deployed.flow))
        may_start &= self.cluster.takes_shared_work or deployed.needs_home
        if may_start and ticking.held and ticking.held > max(turns.due, ticking.settled):
            turns, skips = await self._take_turn(jetstream, deployed, schedule, name, ticking, turns)
        if turns != found and not await jetstream.counters.swap(key, turns, entry.revision):
            return False
        await self.commit(follow, flow, name, turns, skips)
        return not owed

    async def _take_turn(
        self, jetstream: JetStream, deployed: Deployed, schedule: Schedule, name: str, ticking: Ticking, turns: Turns
    ) -> tuple[Turns, dict[str, int]]:
        due = ticking.held or 0
        first = min(schedule.after(max(turns.due, ticking.settled)), due)
        skips = {"missed": missed} if (missed := schedule.due(first, due + _ROUNDING_S)[1] - 1) else {}
        if time.time() - due > deployed.limits.max_age:
            skips["max_age"] = 1
        elif schedule.overlap == "skip" and await self._overlaps(jetstream, turns.host, deployed.record.name, name):
            skips["overlap"] = 1
        else:
            turns = turns._replace(last=due, host=self.cluster.name, won=turns.won | {self.context.store.tag: due})
        return turns._replace(due=due, skipped=turns.skipped + sum(skips.values())), skips

    async def _overlaps(self, jetstream: JetStream, host: str | None, flow: str, name: str) -> bool:
        """A host that does not answer holds no schedule up. This host's own run is looked at when the tick starts."""
        if host not in self.cluster.others_up():
            return False
        try:
            return bool(await jetstream.ask(host or "", "ticking", flow, name, timeout_s=0.5))
        except Unanswered:
            return False

    async def _is_ticking(self, flow: str, name: str) -> bool:
        with self.context.store.reading() as tx:
            ticking = schedules.get(tx, flow, name)
            run = runs.get(tx, ticking.run) if ticking and ticking.run else None
        return run is not None and not run.ended
