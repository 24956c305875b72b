"""One flow's actor: it owns the flow's queue and guard state, and turns its scheduler's decisions into commits."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...engine.data.errors import Refusal
from ...engine.data.values import pack
from ...engine.guards.scheduler import Decisions, Scheduler
from ...storage.tables import batches, runs
from ..base import clock
from ..base.actor import Actor, Mailbox
from ..base.tuning import never_preempt
from ..state.context import HostContext
from ..state.messages import (
    BreakerNote,
    BreakerQuestion,
    FlowMessage,
    Job,
    Left,
    Offer,
    Paused,
    ProbeNow,
    Queued,
    Resumed,
    Snapshot,
    ToRun,
)
from ..transitions.intake import accept, batching
from ..transitions.runs import guard_actions, leases
from ..transitions.runs.snapshot import blank_snapshot, take_snapshot
from .breakers import FlowBreakers

_QUIET_RUNS = 4


class FlowActor(Actor[FlowMessage]):
    def __init__(
        self, mailbox: Mailbox[FlowMessage], on_crash: Callable[[BaseException], None], host: HostContext, name: str
    ) -> None:
        super().__init__(mailbox, on_crash)
        self._host, self._name = host, name
        self._restored = False
        self._copy: str | None = None
        """That of a replicated flow, from which the queue was built."""
        self._requests: list[FlowMessage] = []
        """What came before the snapshot and is no part of it."""
        self._jobs: list[Job] = []
        self._to_gather: set[str] = set()
        """Messages that are on their way to a batch."""

    def on_start(self) -> None:
        super().on_start()
        never_preempt()

    def begin(self) -> None:
        self._restored, self._copy = False, self._copy_in_store()
        self._to_gather.clear()
        host, name = self._host, self._name
        blank = name in host.mail.blank
        host.mail.blank.discard(name)
        if blank and not host.cluster.replicates(host.catalog.known[name]):  # a log brings runs without notices
            with host.store.reading() as tx:
                self._restore(blank_snapshot(tx, name, self))
        else:
            host.mail.writer.post(Job(take_snapshot, (name, self), partial(_post_error, self.mailbox)))

    def handle(self, messages: list[FlowMessage]) -> None:
        host, now = self._host, clock.now()
        if not self._restored:
            messages = self._await_snapshot(messages)
            if not self._restored:
                return
        scheduler = self._scheduler
        deployed = host.catalog.known[self._name]
        homeless = host.cluster.awaits_home(deployed)  # first, or an old queue could start under a new copy
        if self._copy != self._copy_in_store():
            self._requests = []
            self.begin()
            self._await_snapshot(messages)
            return
        scheduler.rules = deployed.rules
        scheduler.waiting_elsewhere = host.flags.backlog.besides(self._name)
        if scheduler.stopped and not host.flags.stop:
            scheduler.release(now)
        scheduler.stopped, was_idle = bool(host.flags.stop), scheduler.idle
        unable = homeless or self._name in host.cluster.leaving or bool(deployed.flow.unloadable)
        scheduler.idle = host.flags.closing or host.flags.starting or host.cluster.holding or unable
        if was_idle and not scheduler.idle:
            scheduler.release(now)
        self._count_gathered(messages, gathers=bool(deployed.flow.batch))
        for message in messages:
            self._receive(message, now)
        self._carry_out(scheduler.decide(now))
        host.flags.backlog.report(self._name, 0 if scheduler.rules.root else scheduler.backlog)
        if scheduler.gathered is not None:
            host.flags.backlog.queued[self._name] = scheduler.backlog - scheduler.gathered
        host.cluster.report_load(self._name, scheduler)
        self.deadline = scheduler.wake_at
        jobs, self._jobs, self._requests = self._jobs, [], []
        load = len(scheduler.running) + scheduler.queue.waiting + len(self._to_gather)
        self._post(jobs + self._breakers.unsaved(), quiet=load <= _QUIET_RUNS)
        if self._name not in host.catalog.flows and not (scheduler.running or scheduler.queue):
            self._retire()

    def _copy_in_store(self) -> str | None:
        return log.copy if (log := self._host.cluster.logs.get(self._name)) else None

    def _count_gathered(self, messages: list[FlowMessage], *, gathers: bool) -> None:
        for message in messages if self._to_gather else ():
            if isinstance(message, Left | Queued):
                self._to_gather.discard(message.run if isinstance(message, Left) else message.ticket.run)
        self._scheduler.gathered = None
        if gathers:
            with self._host.store.reading() as tx:
                self._scheduler.gathered = batches.gathering(tx, self._name)["messages"] + len(self._to_gather)

    def _retire(self) -> None:
        """A removed flow needs a thread again only if one of its parked runs wakes, or it is deployed again."""
        if self.mailbox.fall_dormant(partial(self._host.mail.start_flow_actor, self._name, self.mailbox)):
            self.retire()

    def _post(self, jobs: list[Job], *, quiet: bool) -> None:
        for job in jobs:
            job.flow, job.quiet = self._name, quiet
        if quiet and jobs:
            self._host.flags.quiet_input_at = clock.monotonic()
        self._host.mail.writer.post_all(jobs)

    def abandon(self, messages: list[FlowMessage]) -> None:
        self._post(self._jobs, quiet=False)
        for message in (*self._requests, *messages):
            if isinstance(message, Offer) and not message.taken:
                message.taken = True
                message.answer(None, Refusal(503, "unavailable", "the flow is restarting; send this again"))
            elif isinstance(message, BreakerQuestion | BreakerNote):
                self._host.mail.pool.post(ToRun.reply(*message.asker, None, accepted=False))

    def _await_snapshot(self, messages: list[FlowMessage]) -> list[FlowMessage]:
        for index, message in enumerate(messages):
            if isinstance(message, Exception):  # a crash answers those who wait, and in the end pauses the flow
                raise message
            if isinstance(message, Snapshot) and message.asked_by is self:
                self._restore(message)
                return [*self._requests, *messages[index + 1 :]]
            if not isinstance(message, Snapshot | Queued | Left | Paused | Resumed):
                self._requests.append(message)
        return []

    def _restore(self, snapshot: Snapshot) -> None:
        rules = self._host.catalog.known[self._name].rules
        scheduler = self._scheduler = Scheduler(rules, self._stored_holder, snapshot.scheduler)
        for ticket in snapshot.queued:
            scheduler.restore(ticket)
            scheduler.release(ticket.queued_at)
        scheduler.running.update(snapshot.running)
        scheduler.in_outage.update(snapshot.in_outage)
        scheduler.catch_up(snapshot.pause.since if snapshot.pause else None, clock.now())
        self._breakers = FlowBreakers(self._host, self._name, snapshot.breakers)
        self._restored = True

    def _stored_holder(self, key: str) -> str | None:
        with self._host.store.reading() as tx:
            return runs.holder_of_key(tx, self._name, key)

    def _receive(self, message: FlowMessage, now: float) -> None:
        scheduler = self._scheduler
        if isinstance(message, Offer):
            self._take(message, now)
        elif isinstance(message, Left):
            scheduler.leave(message.run, message.status, now, for_outage=message.for_outage)
        elif isinstance(message, Queued):
            scheduler.arrive(message.ticket, now)
        elif isinstance(message, Paused):
            scheduler.pause(message.since)
        elif isinstance(message, Resumed):
            scheduler.resume(now)
        elif isinstance(message, ProbeNow):
            self._jobs += self._breakers.probe_now(now)
        elif not isinstance(message, Snapshot | Exception):
            self._jobs += self._breakers.handle(message, self._host.catalog.known[self._name], now)

    def _take(self, offer: Offer, now: float) -> None:
        """Queues the message before it is on disk, so that its start can share its commit."""
        scheduler, ticket = self._scheduler, offer.message.ticket()
        jobs = self._host.cluster.take_input(offer, scheduler, now)
        guard = jobs is None and scheduler.refusal(ticket, now)
        offer.taken = True
        if jobs is not None:
            self._jobs += jobs
        elif guard:
            offer.refuse(guard, scheduler.rules.limits)
        elif scheduler.gathered is not None:
            arguments = (offer.message, batching.offer)
            self._jobs.append(Job(accept.accept, arguments, partial(_accepted, self.mailbox, offer), True))
            self._to_gather.add(ticket.run)
            scheduler.gathered += 1
        else:
            self._jobs.append(Job(accept.accept, (offer.message,), partial(_accepted, self.mailbox, offer), True))
            scheduler.arrive(ticket, now)

    def _carry_out(self, decisions: Decisions) -> None:
        jobs, flow = self._jobs, self._name
        jobs += [Job(guard_actions.drop, drop) for drop in decisions.drops]
        for ticket in decisions.starts:
            jobs.append(Job(leases.start, (ticket.run, ticket.token), partial(_started, self.mailbox, ticket.run)))
        if decisions.hits:
            jobs.append(Job(guard_actions.count_hits, (flow, decisions.hits)))
        jobs += [Job(guard_actions.trip, (flow, *tripped)) for tripped in decisions.tripped.items()]
        if decisions.state_changed:
            jobs.append(Job(guard_actions.save_state, (flow, "scheduler", pack(self._scheduler.saved()))))


def _post_error(mailbox: Mailbox[FlowMessage], _result: Any, error: Exception | None) -> None:
    if error:
        mailbox.post(error)


def _accepted(mailbox: Mailbox[FlowMessage], offer: Offer, run: Any, error: Exception | None) -> None:
    if run != offer.message.run:
        mailbox.post(Left(offer.message.run, None))
    offer.answer(run, error)


def _started(mailbox: Mailbox[FlowMessage], run: str, _result: Any, error: Exception | None) -> None:
    if error:
        mailbox.post(Left(run, None))
