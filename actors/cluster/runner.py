"""The cluster link: a thread that keeps a connection to NATS, and runs each service while the host is in touch."""

import asyncio
import random
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from itertools import cycle
from typing import Any, TypeVar

from ...engine.data.errors import Refusal
from ..base.actor import log
from ..state.context import HostContext
from ..transitions.cluster import flow_handover
from ..transitions.cluster.membership import SILENT_S
from ..transitions.reporting import events
from .drain import Drain
from .failover import Failover
from .failures import CONNECTION, Failures
from .grants import Grants
from .heartbeats import Heartbeats
from .jetstream import JetStream, Unanswered, cause_of
from .passing_on import PassingOn
from .quotas import Quotas
from .replication import Replication
from .safeguards import Safeguards
from .service import Service, woken
from .stop import ClusterStop
from .ticks import Ticks
from .transfer import Receiver, Sender

T = TypeVar("T")
_LOOK_S = 0.25
_START_TIMEOUT_S = 8
_MOVE_TIMEOUT_S = 30


class Runner(Service):
    def __init__(self, context: HostContext, emergency: ClusterStop) -> None:
        super().__init__(context)
        self.heartbeats, self.quotas = Heartbeats(context, emergency), Quotas(context)
        self._replication, self._ticks = Replication(context), Ticks(context)
        self.failover, self.passing_on = Failover(context, self._link), PassingOn(context)
        self.grants, self._failures = Grants(context), Failures(context)
        self._drain, self._safeguards = Drain(context, self.move), Safeguards(context)
        self._jetstream: JetStream | None = None
        self._in_touch, self._closing = asyncio.Event(), asyncio.Event()
        self._tried = threading.Event()
        self.more_services: dict[str, tuple[Callable[[JetStream], Awaitable[None]], float]] = {}
        self._fatal: Refusal | None = None
        self._thread = threading.Thread(target=self._run, name="cluster", daemon=True)
        self.cluster.answers.update(refresh=lambda: self.call(self._refresh), home=self._home_of)

    def start(self) -> None:
        """Returns when the host has caught up with the cluster, or has found that it cannot yet."""
        self.cluster.holding = True
        self.grants.recover()
        self._thread.start()
        self._tried.wait(_START_TIMEOUT_S)
        if self._fatal:
            raise self._fatal

    def close(self) -> None:
        if self._thread.is_alive():
            self.cluster.loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(10)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self.cluster.loop) as runner:
                runner.run(self._serve())
        except BaseException as error:
            log.exception("the cluster link crashed")
            self.context.fail(error)

    async def _serve(self) -> None:
        context, rows = self.context, self._replication
        sender = Sender(context, rows, self.passing_on)
        services: dict[str, tuple[Callable[[JetStream], Awaitable[None]], float]] = {
            "share": (rows.sync, 1),
            "homes": (self._settle_homes, 2),
            "send": (sender.send, 1),
            "own parcels": (Receiver(context, rows, self.cluster.name).receive, 1),
            "any parcels": (Receiver(context, rows, None).receive, 1),
            "ticks": (self._ticks.settle, 0.5),
            "grants": (self.grants.release, 1),
            "gate": (self.quotas.serve, 1),
            **self.more_services,
            "drain": (self._drain.empty, 0.5),
            "safeguards": (self._safeguards.look, 0.25),
            "silent hosts": (self.heartbeats.poll, 2),
        }
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._keep(name, *service)) for name, service in services.items()]
            tasks += [group.create_task(self._stay_connected()), group.create_task(self._watch())]
            tasks.append(group.create_task(self.failover.run()))
            await self._closing.wait()
            await self.failover.leave()
            jetstream = self._jetstream if self.cluster.in_touch else None
            self._jetstream = None  # so that it stays open for the last words
            self._in_touch.clear()
            for task in tasks:
                task.cancel()
        if jetstream:
            with suppress(*Unanswered, Refusal):
                async with asyncio.timeout(3):
                    await rows.push(jetstream)
                    await sender.send(jetstream)
                    await self.quotas.refresh(jetstream)
                    await self.heartbeats.beat(jetstream, left=True)
            await jetstream.close()

    async def _keep(self, name: str, work: Callable[[JetStream], Awaitable[None]], every_s: float) -> None:
        """A service finds its work in the store or the bucket, so after any failure it only has to be run again."""
        while not self._closing.is_set():
            await self._in_touch.wait()
            jetstream = self._jetstream
            try:
                if jetstream:
                    await work(jetstream)
                    self.worked(name)
            except (*Unanswered, Refusal) as error:
                log.debug("the cluster service '%s' will try again: %r", name, error)
                self.failed(name, cause_of(error, jetstream.last_error if jetstream else None))
                await asyncio.sleep(_LOOK_S)
            except Exception as error:
                self.failed(name, repr(error))
                log.exception("the cluster service '%s' failed", name)
                await asyncio.sleep(5)
            else:
                await woken(self.cluster.wakeups[name], every_s)

    async def _stay_connected(self) -> None:
        cluster = self.cluster
        urls = random.sample(cluster.settings.nats, len(cluster.settings.nats))
        for attempt, url in enumerate(cycle(urls), 1):
            jetstream = JetStream(cluster.settings)
            try:
                await jetstream.connect(url, cluster.name, self.context.workspace)
                await self.heartbeats.listen(jetstream)
                await self._replication.listen(jetstream)
                await jetstream.answer(cluster.name, cluster.answers)
                await self._use(jetstream)
            except (*Unanswered, ValueError) as error:
                self._complain(jetstream.last_error or error)
                if self.cluster.in_touch:
                    self.failed(CONNECTION, cause_of(jetstream.last_error or error))
            finally:
                self._jetstream = None
                self._set_touch(False)
                if not self._closing.is_set():
                    await jetstream.close()
            if attempt % len(urls) == 0:
                self._tried.set()
                await asyncio.sleep(2 * _LOOK_S)

    async def _use(self, jetstream: JetStream) -> None:
        self._jetstream = jetstream
        beating = asyncio.create_task(self.heartbeats.keep_beating(jetstream))
        try:
            while jetstream.client.is_connected:
                if not self.cluster.in_touch:
                    await self._catch_up(jetstream)
                await asyncio.sleep(_LOOK_S)
        finally:
            beating.cancel()
        raise ConnectionError("the connection was closed")

    async def _catch_up(self, jetstream: JetStream) -> None:
        """The stop first; then deploys and pauses, before anything is taken from the cluster."""
        try:
            await jetstream.provision()
            await self.heartbeats.catch_up(jetstream)
            await self._replication.catch_up(jetstream)
            await self.quotas.refresh(jetstream)
            await self._safeguards.find_lacks()
            await self.heartbeats.beat(jetstream)
        except (*Unanswered, Refusal) as error:
            self._complain(error, jetstream.last_error)
            if isinstance(error, Refusal) and error.code == "name_in_use":
                self._fatal = error
                self._tried.set()
        else:
            self._ticks.look_at_all()
            self._set_touch(True)
            self._tried.set()

    def _complain(self, error: Exception, reported: Exception | None = None) -> None:
        why = cause_of(error, reported)
        if why != self.cluster.error:
            log.warning("not in touch with the cluster: %s", why)
        self.cluster.error = why

    def _set_touch(self, in_touch: bool) -> None:
        cluster = self.cluster
        if in_touch == cluster.in_touch:
            return
        cluster.in_touch, self.heartbeats.changed_at = in_touch, time.monotonic()
        if in_touch:
            log.info("in touch with the cluster, as the host %s", cluster.name)
            cluster.error = None
            self._in_touch.set()
        else:
            self._in_touch.clear()
        self._hold(not in_touch and cluster.settings.on_partition == "hold")

    def _hold(self, holding: bool) -> None:
        self.cluster.holding = holding
        self.context.mail.wake_all()

    async def _watch(self) -> None:
        cluster, heartbeats = self.cluster, self.heartbeats
        while True:
            await asyncio.sleep(_LOOK_S)
            if cluster.in_touch and time.monotonic() - heartbeats.stored_at > SILENT_S:
                self._complain(TimeoutError("JetStream does not answer"))
                self._set_touch(False)
            waited_enough = time.monotonic() - heartbeats.changed_at > cluster.settings.unreachable_after
            if self.cluster.holding and waited_enough and cluster.settings.on_partition == "continue":
                self._hold(False)  # it started while cut off
            heartbeats.report_the_unreachable()
            self._failures.report()
            self.quotas.turn_away()

    async def _refresh(self, jetstream: JetStream) -> None:
        await self._replication.pull(jetstream)
        await self.quotas.refresh(jetstream)

    async def _home_of(self, flow: str) -> str | None:
        deployed = self.context.catalog.known.get(flow)
        return None if deployed and self.cluster.awaits_home(deployed) else self.cluster.homes.get(flow)

    def _link(self) -> JetStream:
        if not self._jetstream:
            raise ConnectionError("there is no connection to NATS")
        return self._jetstream

    async def _settle_homes(self, jetstream: JetStream) -> None:
        await self._replication.find_homes(jetstream)
        for flow, deployed in self.context.catalog.flows.items():
            wanted = deployed.flow.host
            if wanted in self.cluster.others_up() and self.cluster.homes.get(flow) == self.cluster.name:
                await self.move(flow, wanted or "", deployed.creator, "host: in the flow")

    async def move(self, flow: str, to: str, by: str, how: str) -> None:
        """Lets the runs that are executing end or park, and starts no other meanwhile."""
        if self.cluster.replicates(self.context.catalog.known[flow]):
            await self.failover.hand_over(flow, to)
            await self.commit(lambda commit: events.audit(commit, by, how, "move", flow, to=to))
            return
        until = time.monotonic() + _MOVE_TIMEOUT_S
        self.cluster.leaving.add(flow)
        try:
            while not await self.commit(flow_handover.hand_over, flow, to, by, how):
                if time.monotonic() > until:
                    advice = "try again, or cancel it"
                    raise Refusal(409, "flow_busy", f"a run of {flow} kept on for {_MOVE_TIMEOUT_S} s; {advice}")
                await asyncio.sleep(0.05)
        finally:
            self.cluster.leaving.discard(flow)
            self.context.mail.flow(flow).wake()

    async def call(self, work: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Gives `work` the connection."""
        if not (self._jetstream and self.cluster.in_touch):
            raise Refusal(503, "cut_off", "this host is not in touch with its cluster, so nothing was done")
        try:
            return await work(self._jetstream, *arguments)
        except Unanswered:
            raise Refusal(503, "cut_off", "the cluster did not answer, so this may or may not have been done") from None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """For other threads."""
        return asyncio.run_coroutine_threadsafe(work, self.cluster.loop)
