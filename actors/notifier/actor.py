"""Drains the outbox. Each channel sends one delivery at a time, on a thread that nothing waits for."""

import threading
import time
from collections.abc import Callable

from ...engine.data.errors import Refusal
from ...storage.tables import notification_outbox
from ...storage.tables.notification_outbox import Delivery
from ..base import descriptors
from ..base.actor import Actor, Mailbox, log
from ..state.context import HostContext
from ..state.messages import Job
from . import outbox
from .outbox import Outcome

_CHANNELS = ("email", "chat")
_PURPOSES = ("alert", "failure", "notify")  # the most urgent first
_REST_S = 0.5  # after a failure, so that a full outbox does not hammer a server that is down

Done = tuple[str, float]
"""A channel, and the seconds for which it should rest."""


class Notifier(Actor[Done]):
    def __init__(self, mailbox: Mailbox[Done], on_crash: Callable[[BaseException], None], host: HostContext) -> None:
        super().__init__(mailbox, on_crash)
        self._host = host
        self._busy: set[str] = set()
        self._rest_until = dict.fromkeys(_CHANNELS, 0.0)

    def begin(self) -> None:
        self._host.submit(outbox.count_interrupted)

    def handle(self, messages: list[Done]) -> None:
        for channel, rest_s in messages:
            self._busy.discard(channel)
            self._rest_until[channel] = time.monotonic() + rest_s
        self.deadline = None
        if not (self._host.flags.offline or self._host.flags.closing):
            times = [self._advance(channel) for channel in _CHANNELS if channel not in self._busy]
            self.deadline = min((at for at in times if at is not None), default=None)

    def _advance(self, channel: str) -> float | None:
        """Gives the time to come back."""
        host, now = self._host, time.time()
        if (rest_s := self._rest_until[channel] - time.monotonic()) > 0:
            return now + rest_s
        with host.store.reading() as tx:
            firsts = [
                first
                for purpose in _PURPOSES
                if (first := next(notification_outbox.waiting(tx, channel, purpose), None))
            ]
        if firsts and not outbox.is_set(host, channel):
            self._busy.add(channel)
            host.mail.writer.post(Job(outbox.discard, (channel, _PURPOSES), lambda *_: self.mailbox.post((channel, 0))))
            return None
        firsts = [first for first in firsts if not self._held(first)]
        # A time further off than the longest delay means that the clock was set back.
        ready = next((first for first in firsts if not now < first.due <= now + outbox.LONGEST_DELAY_S), None)
        if ready is None:
            return min((first.due for first in firsts), default=None)
        if descriptors.are_few():  # the attempt would be wasted, and a failure's email gets only one
            return now + _REST_S
        self._busy.add(channel)
        threading.Thread(target=self._deliver, args=(ready,), name=f"notifier {channel}", daemon=True).start()
        return None

    def _held(self, delivery: Delivery) -> bool:
        host = self._host
        if delivery.purpose == "failure":  # another host may have sent this hour's
            return not host.cluster.in_touch
        return delivery.purpose == "notify" and (host.flags.stop is not None or host.cluster.holding)

    def _deliver(self, delivery: Delivery) -> None:
        def done(_result: object = None, _error: object = None) -> None:
            rest_s = 0 if outcome and outcome.sent else max(_REST_S, outcome.wait_s if outcome else 0)
            self.mailbox.post((delivery.channel, rest_s))

        if outcome := self._attempt(delivery):
            self._host.mail.writer.post(Job(outbox.settle, (delivery, outcome), done))
        else:
            done()

    def _attempt(self, delivery: Delivery) -> Outcome | None:
        """None if it was not tried after all."""
        host = self._host
        if delivery.purpose == "failure":
            if not (first := host.cluster.is_first_email(delivery.subject, delivery.id)):
                if first is not None:
                    host.request(lambda commit: notification_outbox.delete(commit.tx, delivery)).exception()
                return None
            taken = host.request(outbox.take, delivery)
            if taken.exception() or not taken.result():
                return None
        if delivery.flow and not self._is_kept(delivery, delivery.flow):
            return None

        def held() -> bool:
            return delivery.purpose == "notify" and (
                self._held(delivery) or not host.cluster.may_act(delivery.flow or "")
            )

        return try_sending(host, delivery, held)

    def _is_kept(self, delivery: Delivery, flow: str) -> bool:
        """The wait is short, since alerts share the channel."""
        host = self._host
        try:
            if its_log := host.cluster.logs.get(flow):
                host.kept(its_log).result(1)
        except (TimeoutError, Refusal):
            return False
        with host.store.reading() as tx:
            return notification_outbox.has(tx, delivery)


def try_sending(host: HostContext, delivery: Delivery, held: Callable[[], bool]) -> Outcome | None:
    try:
        from .channels import send  # a host that sends nothing does not pay for the clients

        return send(host.catalog.settings, delivery, held)
    except Exception as error:  # one odd delivery must not block its channel; the error's text may hold a secret
        log.error("sending by %s raised %s", delivery.channel, type(error).__name__)
        return Outcome(problem="an internal error", again=delivery.to)
