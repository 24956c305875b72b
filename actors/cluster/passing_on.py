"""Takes input and envelopes to the home of a replicated flow, which answers once its log has them.

What may or may not have arrived is sent again, to whichever host is the home by then. The flow knows a repeat.
"""

import asyncio
import threading
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from ...engine.data.errors import Refusal
from ...engine.data.rows import from_row
from ...engine.records.runs import Identity, Message
from ...storage.tables import dedupe
from ...storage.tables.envelopes import Envelope
from ..base import clock
from ..ingress.offer import check_open, take_here
from ..state.context import HostContext
from ..state.flow_log import not_home
from ..state.messages import Answer, Job, settle
from ..transitions.cluster import inbox
from ..transitions.intake import accept
from .service import Service

_MOST_AT_ONCE, _MOST_BYTES = 256, 256 * 1024
_TIMEOUT_S, _RETRY_S = 3, 0.05
_PASSING = ("not_home", "not_confirmed", "shutting_down")


class _Input(NamedTuple):
    message: Message
    refusal: Refusal | None
    answer: Answer
    since: float


class PassingOn(Service):
    def __init__(self, context: HostContext) -> None:
        super().__init__(context)
        self._waiting: dict[str, dict[str, _Input]] = {}
        """By flow and run."""
        self._lock = threading.Lock()
        self._sending: set[asyncio.Task[None]] = set()
        self._taking: dict[str, Future[Any]] = {}
        self.cluster.answers.update(input=self._take_input, envelopes=self._take_envelopes)

    def pass_on(self, message: Message, refusal: Refusal | None, answer: Answer) -> None:
        """On any thread."""
        log = self.cluster.live_log(message.flow)
        # The short way cannot be tried again elsewhere, so it is only for a home that is sure of itself.
        if not (log and self.cluster.in_touch and log.is_leased()) or message.flow in self._waiting:
            return self._queue(_Input(message, refusal, answer, clock.monotonic()))

        def answered(run: Any, error: Exception | None) -> None:
            if isinstance(error, Refusal) and error.code == "not_home":
                self._queue(_Input(message, refusal, answer, clock.monotonic()))
            else:
                answer(run, error)

        return take_here(self.context, message, refusal, log.gated(answered))

    def _queue(self, one: _Input) -> None:
        flow = one.message.flow
        with self._lock:
            is_first = flow not in self._waiting
            self._waiting.setdefault(flow, {})[one.message.run] = one
        try:
            if is_first:
                self.cluster.loop.call_soon_threadsafe(self._start_sending, flow)
        except RuntimeError:  # the link has closed
            self._give_up(flow)

    def _start_sending(self, flow: str) -> None:
        self._sending.add(task := asyncio.create_task(self._send_all(flow)))
        task.add_done_callback(self._sending.discard)

    async def _send_all(self, flow: str) -> None:
        """One request at a time, which keeps the order."""
        try:
            while batch := self._next_batch(flow):
                if not await self._send(flow, batch):
                    await asyncio.sleep(_RETRY_S)
        except BaseException:
            self._give_up(flow)
            raise

    def _next_batch(self, flow: str) -> list[_Input]:
        with self._lock:
            waiting = [one for _, one in sorted(self._waiting[flow].items())[:_MOST_AT_ONCE]]
            if not waiting:
                del self._waiting[flow]
        size = 0
        for count, one in enumerate(waiting, 1):
            if (size := size + len(one.message.packed)) > _MOST_BYTES:
                return waiting[:count]
        return waiting

    async def _send(self, flow: str, batch: list[_Input]) -> bool:
        """Gives whether all were answered."""
        if not self.cluster.replicates(self.context.catalog.known[flow]):
            for one in batch:
                take_here(self.context, one.message, one.refusal, self._taken_off(one).answer)
            return True
        try:
            results = await self.ask_home(flow, "input", [(one.message, _as_row(one.refusal)) for one in batch])
        except Refusal:
            results = [(None, _as_row(not_home(flow)))] * len(batch)
        answered = 0
        for one, (run, row) in zip(batch, results, strict=True):
            if not ((error := _refusal(row)) and error.code in _PASSING):
                self._taken_off(one).answer(run, error)
            elif clock.monotonic() > one.since + self.cluster.patience_s:
                self._taken_off(one).answer(None, _no_home(flow))
            else:
                continue
            answered += 1
        return answered == len(batch)

    def _taken_off(self, one: _Input) -> _Input:
        with self._lock:
            return self._waiting[one.message.flow].pop(one.message.run)

    def _give_up(self, flow: str) -> None:
        with self._lock:
            waiting = self._waiting.pop(flow, {})
        for one in waiting.values():
            one.answer(None, _no_home(flow))

    async def ask_home(self, flow: str, question: str, content: Any) -> Any:
        cluster = self.cluster
        if cluster.in_touch and cluster.live_log(flow):
            return await cluster.answers[question](flow, content)
        return await cluster.ask(cluster.homes.get(flow, ""), question, flow, content, timeout_s=_TIMEOUT_S)

    # At the home

    async def _take_input(self, flow: str, inputs: list[Any]) -> list[Any]:
        taken = [self._take(flow, from_row(Message, message), _refusal(refusal)) for message, refusal in inputs]
        for future in reversed(taken):  # once the last is kept, so are the others
            if not future.done():
                await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
        return [(None, _as_row(error)) if (error := one.exception()) else (one.result(), None) for one in taken]

    def _take(self, flow: str, message: Message, refusal: Refusal | None) -> Future[Any]:
        context, now = self.context, clock.now()
        if future := self._taking.get(message.run):
            return future
        future = self._taking[message.run] = Future()
        answer = settle(future)
        future.add_done_callback(partial(self._taking.pop, message.run))
        try:
            check_open(context)
            if not (log := self.cluster.live_log(flow)):
                raise not_home(flow)
        except Refusal as refused:
            answer(None, refused)
            return future
        with context.store.reading() as tx:
            seen = dedupe.get(tx, flow, accept.passed_on(message.run), now)
        if seen:
            context.mail.writer.post(Job(lambda _commit: message.run, (), log.gated(answer), refusable=True))
        else:
            identity = message.identity and from_row(Identity, message.identity)
            message = message._replace(identity=identity, accepted_at=now, order=context.run_ids.new(now))
            take_here(context, message, refusal, log.gated(answer))
        return future

    async def _take_envelopes(self, flow: str, rows: list[Any]) -> bool:
        future: Future[Any] = Future()
        if not (log := self.cluster.live_log(flow)) or self.context.flags.closing or self.context.flags.store_full:
            return False
        arguments = (flow, [from_row(Envelope, row) for row in rows])
        self.context.mail.writer.post(Job(inbox.receive_at_home, arguments, log.gated(settle(future)), refusable=True))
        (result,) = await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
        return not isinstance(result, BaseException)


def _no_home(flow: str) -> Refusal:
    why = f"no home of {flow} confirmed this in time, so it may or may not have been taken; send it again"
    return Refusal(503, "not_confirmed", why)


def _as_row(error: BaseException | None) -> Any:
    if isinstance(error, Refusal):
        return error.status, error.code, error.message, error.facts
    return error and (500, "internal", "the flow's home failed to accept it", {})


def _refusal(row: Any) -> Refusal | None:
    return Refusal(row[0], row[1], row[2], **row[3]) if row else None
