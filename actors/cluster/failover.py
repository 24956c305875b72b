"""Sees to it that each replicated flow has one home: claims flows whose home is gone, and hands its own over.

A home acts only within a lease, which each of its appends renews. Whoever wants the flow notes the log's last entry,
waits for longer than that entry's lease, and appends a claim that expects it still to be the last. So no clock is
compared with another's.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...engine.data.errors import Refusal
from ...storage.tables import log_positions
from ..base import clock
from ..base.actor import log as logger
from ..state.catalog import Catalog, Deployed
from ..state.context import HostContext
from ..state.flow_log import FlowLog, not_home
from ..transitions.cluster import log_holding
from ..transitions.cluster.log_rows import State
from .jetstream import JetStream, Unanswered, cause_of
from .log_reading import Entry, LogReader, entry_in
from .log_writing import Fenced, LogWriter
from .placement import Placement
from .service import Service, woken

_LOOK_S = 0.25
_LEASE_MARGIN = 8 / 7  # for clocks that run at different rates
_SECOND_CHOICE_S = 2  # after this, a host no longer waits for the one that should have claimed
_STEADY = 2  # times `failover_after`, for which a host must have been there before flows are spread to it
_LEAVE_TIMEOUT_S = 5


@dataclass
class _Watch:
    """What is known of a log that this host may have to claim."""

    reader: LogReader
    sequence: int = -1
    last: Entry | None = None
    seen_at: float = 0
    due_at: float | None = None


@dataclass
class _Held:
    log: FlowLog
    writer: LogWriter
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Failover(Service):
    def __init__(self, context: HostContext, link: Callable[[], JetStream]) -> None:
        """`link` gives the connection, or raises if there is none."""
        super().__init__(context)
        self._link = link
        self._held: dict[str, _Held] = {}
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._flows: tuple[Catalog | None, list[Deployed]] = (None, [])
        self._takers: dict[str, str | None] = {}
        self._willing_since: dict[str, float] = {}
        self._strays_at = 0.0

    async def run(self) -> None:
        cluster = self.cluster
        try:
            while True:
                for log in cluster.logs.values():
                    log.give_up(clock.monotonic() - cluster.patience_s)
                if cluster.in_touch and (cluster.logs or self._replicated()):
                    self._look()
                await woken(cluster.wakeups["failover"], _LOOK_S)
        finally:
            for task in list(self._tasks.values()):
                task.cancel()
            for log in cluster.logs.values():
                log.end()

    def _replicated(self) -> list[Deployed]:
        if self._flows[0] is not (catalog := self.context.catalog):
            self._flows = (catalog, [one for one in catalog.known.values() if one.record.replicated])
        return self._flows[1]

    def _placement(self) -> Placement:
        return Placement(self.cluster, self._replicated(), closing=self.context.flags.closing)

    def _start(self, job: str, flow: str, work: Callable[..., Coroutine[Any, Any, object]], *arguments: Any) -> None:
        """Unless it is under way. A job that fails is found again by the next look."""

        what = f"do the job '{job}' for {flow}"

        async def guarded() -> None:
            try:
                await work(*arguments)
                self.worked(what)
            except (*Unanswered, Refusal, Fenced) as error:
                logger.debug("'%s' of %s will be tried again: %r", job, flow, error)
                self.failed(what, cause_of(error))
            except Exception as error:
                self.failed(what, repr(error))
                logger.exception("'%s' of %s failed", job, flow)
                await asyncio.sleep(5)
            finally:
                del self._tasks[job, flow]

        if (job, flow) not in self._tasks:
            self._tasks[job, flow] = asyncio.create_task(guarded())

    def _look(self) -> None:
        cluster, placement, now = self.cluster, self._placement(), clock.monotonic()
        self._willing_since = {host: self._willing_since.get(host, now) for host in placement.willing}
        self._takers = {
            one.record.name: placement.assign(one)
            for one in self._replicated()
            if not placement.can_keep(cluster.homes.get(one.record.name), one.record.name)
        }
        for flow in dict.fromkeys([*(one.record.name for one in self._replicated()), *cluster.logs]):
            if held := self._held.get(flow):
                self._tend(flow, held, placement)
            elif self._is_in_question(flow) and not self.context.flags.closing:
                self._start("claim", flow, self._contend, flow)
        if now > self._strays_at + 1:
            self._strays_at = now
            self._send_strays_home()

    def _send_strays_home(self) -> None:
        with self.context.store.reading() as tx:
            for flow in (one.record.name for one in self._replicated() if one.record.name not in self.cluster.logs):
                if self.cluster.home_elsewhere(flow) and log_holding.has_strays(tx, flow):
                    self._start("strays", flow, self.commit, log_holding.send_strays_home, flow)

    # Getting a flow

    def _is_in_question(self, flow: str) -> bool:
        cluster, replicated = self.cluster, self.context.catalog.known[flow].record.replicated
        return flow in cluster.logs or (
            replicated and (cluster.homes.get(flow) == cluster.name or flow in self._takers)
        )

    async def _contend(self, flow: str) -> None:
        """Losing touch ends it, since a home could not have been heard meanwhile."""
        watch = _Watch(LogReader(flow))
        while self.cluster.in_touch and not self.context.flags.closing and self._is_in_question(flow):
            if flow in self._held or await self._step(flow, watch):
                return
            await asyncio.sleep(_LOOK_S / 2)

    async def _step(self, flow: str, watch: _Watch) -> bool:
        cluster, log = self.cluster, self.cluster.logs.get(flow)
        if log or not watch.last or not watch.last.lease_s or clock.monotonic() >= self._lease_end(watch):
            stored = await self._link().logs.last(flow)
            if (sequence := stored.sequence if stored else 0) != watch.sequence:
                watch.sequence, watch.last = sequence, stored and entry_in(stored)
                watch.seen_at, watch.due_at = clock.monotonic(), None
        last = watch.last
        if log and self._epoch_of_copy(flow) > (last.epoch if last else 0):
            await self._claim(flow, watch)
            self.context.submit(log_holding.note_gone_back, flow)
            return True
        if last is None or last.closed:
            return await self._begin_log(flow, watch)
        ours = self._is_ours(flow, last)
        if log and not ours:
            await self.commit(log_holding.discard, log)
        if cluster.homes.get(flow) != last.owner and clock.monotonic() < watch.seen_at + _LOOK_S:
            await self.commit(log_holding.name_home, flow, last.owner)
        if not last.whole:  # nothing was acknowledged yet, and only that host has the flow's past
            return last.host == cluster.name and (ours or self._has_lapsed(watch)) and await self._claim(flow, watch)
        if not self._is_our_turn(flow, watch, ours=ours):
            return False
        if ours:
            return await self._claim(flow, watch)
        await watch.reader.read_to(self._link().logs, watch.sequence)
        if watch.reader.too_new:
            raise Refusal(409, "log_too_new", f"a later release wrote the log of {flow}; upgrade this host")
        ready = watch.reader.sequence == watch.sequence and watch.reader.state is not None
        return ready and self._has_lapsed(watch) and await self._claim(flow, watch, watch.reader.state)

    async def _begin_log(self, flow: str, watch: _Watch) -> bool:
        """There is none, or it was closed."""
        cluster, log = self.cluster, self.cluster.logs.get(flow)
        if log and watch.last and watch.last.store != self.context.store.tag:
            await self.commit(log_holding.discard, log)
        elif not self.context.catalog.known[flow].record.replicated:
            if log:
                await self.commit(log_holding.keep_as_local, log)
                await self.commit(log_holding.name_home, flow, cluster.homes.get(flow) or cluster.name)
        elif cluster.homes.get(flow) == cluster.name:
            return await self._claim(flow, watch)
        return False

    def _epoch_of_copy(self, flow: str) -> int:
        with self.context.store.reading() as tx:
            return position.epoch if (position := log_positions.get(tx, flow)) else 0

    def _next_epoch(self, flow: str, last: Entry | None) -> int:
        """A NATS server can fall behind unnoticed, and then lead. Its log must not win over a host's later copy."""
        known = max(last.epoch if last else 0, self._epoch_of_copy(flow))
        for name, peer in self.cluster.peers.items():
            if peer.beat.get("copies", {}).get(flow, 0) > known:
                advice = "if that host is gone for good, 'fuseway hosts --forget' it to go on from the log as it is"
                raise Refusal(409, "log_went_back", f"the host {name} has a later copy than NATS has; {advice}")
        return max(known + 1, int(clock.now()))  # so that a log which is begun anew outranks the copies of an old one

    def _is_ours(self, flow: str, last: Entry) -> bool:
        """Whether this store has all that the log has. One from an old backup has not."""
        with self.context.store.reading() as tx:
            position = log_positions.get(tx, flow)
        if position is None or last.store != self.context.store.tag:
            return False
        return not last.whole or (position.epoch, position.number) >= (last.epoch, last.number)

    @staticmethod
    def _lease_end(watch: _Watch) -> float:
        return watch.seen_at + (watch.last.lease_s if watch.last else 0) * _LEASE_MARGIN

    def _has_lapsed(self, watch: _Watch) -> bool:
        assert watch.last
        peer, flow = self.cluster.peers.get(watch.last.owner), watch.reader.flow
        may_return = peer and not peer.beat["left"] and flow not in peer.beat.get("lacks", ())
        if peer and may_return and peer.silent_s < self.cluster.settings.failover_after:
            return False
        return clock.monotonic() >= self._lease_end(watch)

    def _is_our_turn(self, flow: str, watch: _Watch, *, ours: bool) -> bool:
        assert watch.last
        cluster, owner, now = self.cluster, watch.last.owner, clock.monotonic()
        if owner == cluster.name and (ours or flow not in cluster.lacks):
            return True
        if ours:  # it was handed to a host that does not take it
            return now > watch.seen_at + cluster.settings.failover_after
        if flow not in self._takers or cluster.homes.get(flow) != owner:
            return False
        if self._takers[flow] == cluster.name:
            return True
        watch.due_at = (watch.due_at or now) if self._has_lapsed(watch) else None
        is_late = watch.due_at is not None and now > watch.due_at + _SECOND_CHOICE_S
        return is_late and cluster.name in self._placement().takers(self.context.catalog.known[flow])

    async def _claim(self, flow: str, watch: _Watch, state: State | None = None) -> bool:
        last, taken_from = watch.last, None
        writer = LogWriter(self.context, self._link, flow, self._next_epoch(flow, last), watch.sequence, last)
        await writer.claim()
        if last and state is not None:
            await self.commit(log_holding.adopt, flow, state, writer.epoch, last.last_id)
            logger.info("took %s over from the host %s", flow, taken_from := last.host, extra={"flow": flow})
        log, cursor = await self.commit(log_holding.go_live, flow, writer.epoch, taken_from)
        held = self._held[flow] = _Held(log, writer)
        self._start(f"write {writer.epoch} {watch.sequence}", flow, self._write, held, cursor)
        self.context.submit(log_holding.name_home, flow, self.cluster.name)
        self.cluster.wake("beat")
        return True

    async def _write(self, held: _Held, cursor: Any) -> None:
        flow = held.log.flow
        try:
            await held.writer.write(held.log, cursor)
        except Fenced:
            logger.warning("the log of %s has gone on without this host", flow, extra={"flow": flow})
        finally:
            self.context.submit(log_holding.doubt, held.log)
            held.over.set()
        while held.log.live:
            await asyncio.sleep(_LOOK_S / 10)
        del self._held[flow]
        self.cluster.wakeups["failover"].set()

    # Giving a flow up

    def _tend(self, flow: str, held: _Held, placement: Placement) -> None:
        cluster, deployed = self.cluster, self.context.catalog.known[flow]
        if not held.log.live or ("hand over", flow) in self._tasks or flow in cluster.leaving:
            return
        if not deployed.record.replicated:
            self._start("hand over", flow, self.hand_over, flow, "")
        elif cluster.homes.get(flow) != cluster.name:
            self._start("name home", flow, self._name_home, held.log)
        elif to := self._better_home(deployed, placement):
            placement.load.update({cluster.name: -1, to: 1})
            self._start("hand over", flow, self.hand_over, flow, to)

    async def _name_home(self, log: FlowLog) -> None:
        """If the hint is right, this is how an idle host finds that it was fenced."""
        await asyncio.wrap_future(self.context.kept(log))
        await self.commit(log_holding.name_home, log.flow, self.cluster.name)

    def _better_home(self, deployed: Deployed, placement: Placement) -> str | None:
        cluster, name = self.cluster, self.cluster.name
        must_leave = cluster.draining or deployed.record.name in cluster.lacks
        loads = [placement.load[host] for host in placement.willing]
        if not (must_leave or (placement.load[name] > min(loads, default=0) + 1 and not cluster.leaving)):
            return None
        others = [host for host in placement.takers(deployed) if host != name]
        if must_leave:
            return next(iter(others), None)
        if deployed.record.removed or any(job == "hand over" for job, _ in self._tasks):  # one at a time
            return None
        steady_by = clock.monotonic() - _STEADY * cluster.settings.failover_after
        emptier = (host for host in others if placement.load[host] < placement.load[name] - 1)
        return next((host for host in emptier if self._willing_since[host] < steady_by), None)

    async def hand_over(self, flow: str, to: str) -> None:
        """Input waits from the release until the new home has the flow."""
        cluster = self.cluster
        if not ((held := self._held.get(flow)) and held.log.live):
            raise not_home(flow)
        cluster.leaving.add(flow)
        try:
            await asyncio.wrap_future(self.context.kept(held.log))  # so the snapshot is whole
            while not await self.commit(log_holding.release, held.log):
                await asyncio.sleep(0.02)
            held.writer.finish(to, closed=not self.context.catalog.known[flow].record.replicated)
            await held.over.wait()
            if to:
                await self.commit(log_holding.name_home, flow, to)
        finally:
            cluster.leaving.discard(flow)
            self.context.mail.flow(flow).wake()

    async def leave(self) -> None:
        """At a shutdown, so that no other host has to wait for a lease."""
        if not (self._held and self.cluster.in_touch):
            return
        placement, known = self._placement(), self.context.catalog.known
        handovers = [self.hand_over(flow, placement.assign(known[flow]) or "") for flow in self._held]
        with suppress(TimeoutError):
            async with asyncio.timeout(_LEAVE_TIMEOUT_S):
                await asyncio.gather(*handovers, return_exceptions=True)
