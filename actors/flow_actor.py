"""One flow's actor: it owns the flow's queue and slots, and decides which run starts when."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from ..engine.errors import Refusal
from ..engine.runs import Ticket
from ..storage import runs
from .actor import Actor, Mailbox
from .commit import Commit
from .hub import Hub
from .messages import FlowMessage, Left, Offer, Queued, Snapshot
from .transitions import intake, leases
from .writer import Job


class FlowActor(Actor[FlowMessage]):
    def __init__(
        self, mailbox: Mailbox[FlowMessage], on_crash: Callable[[BaseException], None], hub: Hub, name: str
    ) -> None:
        super().__init__(mailbox, on_crash)
        self._hub, self._name = hub, name
        self._queue: OrderedDict[str, Ticket] = OrderedDict()
        self._running: set[str] = set()
        self._early: list[Offer] | None = []
        """Offers that came before the snapshot; None once it is here."""
        self._jobs: list[Job] = []

    def begin(self) -> None:
        self._hub.writer.post(Job(self._take_snapshot, alone=True))

    def _take_snapshot(self, commit: Commit) -> None:
        """Runs in the writer, so that each notice is either part of the snapshot or comes after it."""
        running = list(runs.ids(commit.tx, [self._name], ["running"]))
        commit.after(self.mailbox.post, Snapshot(self, runs.tickets(commit.tx, self._name), running))

    def handle(self, messages: list[FlowMessage]) -> None:
        for message in messages:
            if self._early is None:
                self._receive(message)
            elif isinstance(message, Offer):
                self._early.append(message)
            elif isinstance(message, Snapshot) and message.asked_by is self:
                self._restore(message, self._early)
        self._start_runs()
        jobs, self._jobs = self._jobs, []
        self._hub.writer.post_all(jobs)

    def abandon(self, messages: list[FlowMessage]) -> None:
        self._hub.writer.post_all(self._jobs)
        for offer in (*(self._early or ()), *messages):
            if isinstance(offer, Offer) and not offer.taken:
                offer.taken = True
                offer.answer(None, Refusal(503, "unavailable", "the flow is restarting; send this again"))

    def _restore(self, snapshot: Snapshot, early: list[Offer]) -> None:
        self._queue.update((ticket.run, ticket) for ticket in snapshot.queued)
        self._running.update(snapshot.running)
        for offer in early:
            self._take(offer)
        self._early = None

    def _receive(self, message: FlowMessage) -> None:
        if isinstance(message, Offer):
            self._take(message)
        elif isinstance(message, Left):
            self._running.discard(message.run)
            self._queue.pop(message.run, None)
        elif isinstance(message, Queued):
            self._running.discard(message.ticket.run)
            self._queue[message.ticket.run] = message.ticket
            if message.ticket.started:
                self._queue.move_to_end(message.ticket.run, last=False)

    def _take(self, offer: Offer) -> None:
        """Queues the message before it is on disk, so that its start can share its commit."""
        message = offer.message
        self._jobs.append(Job(intake.accept, (message,), partial(self._accepted, offer), refusable=True))
        offer.taken = True
        self._queue[message.run] = Ticket(message.run, message.accepted_at)

    def _accepted(self, offer: Offer, run: Any, error: Exception | None) -> None:
        if run != offer.message.run:
            self.mailbox.post(Left(offer.message.run, None))
        offer.answer(run, error)

    def _start_runs(self) -> None:
        slots = self._hub.catalog.known[self._name].limits.concurrent_runs
        while self._queue and len(self._running) < slots and not (self._hub.closing or self._hub.starting):
            run, _ = self._queue.popitem(last=False)
            self._running.add(run)
            self._jobs.append(Job(leases.start, (run,), partial(self._started, run)))

    def _started(self, run: str, _result: Any, error: Exception | None) -> None:
        if error:
            self.mailbox.post(Left(run, None))
