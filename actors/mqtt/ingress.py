"""Offers the broker's messages to their flows, and acknowledges them in order once they are on disk."""

import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from ...engine.data import topics
from ...engine.data.bodies import read_body, read_reply
from ...engine.data.errors import Refusal
from ...engine.data.units import format_size
from ...engine.data.values import Json
from ...engine.records.runs import Message
from ...engine.steps.device import read_device
from ...engine.triggers.device import Device
from ...storage.store import Tx
from ...storage.tables import dedupe
from ..ingress.offer import check_open, hand_over, keep
from ..state.catalog import Deployed
from ..state.context import HostContext
from ..state.messages import Answer, Arrival, FlowMessage, Job, Offer
from ..transitions.intake.compose import compose
from ..transitions.reporting import events
from .packets import KEPT_BYTES, RECEIVE_MAXIMUM, Publication
from .subscriptions import Subscriptions

_MOST_IN_ROUND = RECEIVE_MAXIMUM // 2  # the other half arrives meanwhile
_MOST_WAITING = 10 * RECEIVE_MAXIMUM  # only QoS 0, which the broker does not pace, can reach this
_FIRST_REST_S, _LONGEST_REST_S = 0.02, 1.0


@dataclass(slots=True)
class _Delivery:
    publication: Publication
    stored_for: set[str] = field(default_factory=set)
    done: bool = False


class Intake:
    """Works in rounds. A flow gets its share of a round in one piece, so nothing overtakes what it holds back."""

    def __init__(self, host: HostContext, subscriptions: Subscriptions) -> None:
        self.unmatched = 0
        self._host, self._subscriptions = host, subscriptions
        self._waiting: deque[_Delivery] = deque()
        self._unanswered = 0
        self._round_size, self._rest_s, self._rest_until = _MOST_IN_ROUND, _FIRST_REST_S, 0.0
        self._held = False

    @property
    def idle(self) -> bool:
        return not self._waiting

    def receive(self, publications: list[Publication]) -> None:
        before = len(self._waiting)
        for publication in publications:
            if publication.packet or len(self._waiting) < _MOST_WAITING:
                self._waiting.append(_Delivery(publication, done=publication.own))
        if lost := before + len(publications) - len(self._waiting):
            why = "MQTT messages at QoS 0 were dropped, because too many were waiting; publish at QoS 1"
            self._host.submit(lambda commit: events.alert(commit, "messages_dropped", None, why, times=lost))

    def disconnected(self) -> None:
        """The broker sends again what was not acknowledged."""
        self._waiting = deque(delivery for delivery in self._waiting if not delivery.publication.packet)

    def advance(self) -> tuple[list[int], float | None]:
        """Gives the packets to acknowledge, and when to come back."""
        packets: list[int] = []
        while not self._unanswered:
            while self._waiting and self._waiting[0].done:
                if packet := self._waiting.popleft().publication.packet:
                    packets.append(packet[0])
            now = time.monotonic()
            if self._held:
                self._held, self._round_size, self._rest_until = False, 0, now + self._rest_s
                self._rest_s = min(self._rest_s * 2, _LONGEST_REST_S)
            if not self._waiting:
                break
            if now < self._rest_until:
                return packets, time.time() + self._rest_until - now
            if self._round_size:
                self._rest_s = _FIRST_REST_S
            self._round_size = min(self._round_size * 2 or 1, _MOST_IN_ROUND)
            self._offer_round()
        return packets, None

    def _offer_round(self) -> None:
        host, offers = self._host, dict[str, list[FlowMessage]]()
        try:
            check_open(host)
        except Refusal:
            self._held = True
            return
        with host.store.reading() as tx:
            for delivery in islice(self._waiting, self._round_size):
                if delivery.done:
                    continue
                delivery.done = True  # unless an answer says otherwise
                targets = self._subscriptions.targets(delivery.publication)
                self.unmatched += targets is None
                for deployed, inbound in targets or ():
                    flow = deployed.record.name
                    if flow not in delivery.stored_for and (offer := self._prepare(tx, delivery, deployed, inbound)):
                        offers.setdefault(flow, []).append(offer)
        for flow, share in offers.items():
            host.mail.flow(flow).post_all(share)

    def _prepare(self, tx: Tx, delivery: _Delivery, deployed: Deployed, inbound: Device) -> Offer | None:
        """None if it goes another way."""
        message, refusal = _compose(self._host, delivery.publication, deployed, inbound)
        identity = message.identity
        self._unanswered += 1

        def offered(_run: Any, error: Exception | None) -> None:
            self._host.mail.mqtt.post(partial(self._offered, delivery, message, error))

        if refusal:  # without its identity, so that a corrected message is not taken for a repeat
            keep(self._host, message._replace(identity=None), refusal, self._ending(delivery, message))
        elif self._host.cluster.replicates(deployed):
            hand_over(self._host, message, offered)
        elif identity and identity.may_repeat and dedupe.get(tx, message.flow, identity.digest, message.accepted_at):
            self._host.mail.writer.post(Job(events.repeat, (message,), self._ending(delivery, message), refusable=True))
        else:
            return Offer(message, offered)
        return None

    def _offered(self, delivery: _Delivery, message: Message, error: Exception | None) -> None:
        if error is None or self._holds_back(error):
            self._ended(delivery, message.flow, error)
        else:
            refusal = error if isinstance(error, Refusal) else Refusal(500, "internal", "the host failed to accept it")
            keep(self._host, message, refusal, self._ending(delivery, message))

    def _holds_back(self, error: Exception) -> bool:
        """One flow's full queue does not: every other flow's messages would wait behind it."""
        if not isinstance(error, Refusal):
            return False
        halted = bool(self._host.flags.stop or self._host.cluster.holding)
        return error.status == 503 or (error.status == 429 and (error.code == "backlog" or halted))

    def _ending(self, delivery: _Delivery, message: Message) -> Answer:
        return lambda _, error: self._host.mail.mqtt.post(partial(self._ended, delivery, message.flow, error))

    def _ended(self, delivery: _Delivery, flow: str, error: Exception | None) -> None:
        self._unanswered -= 1
        if error:
            delivery.done, self._held = False, True
        else:
            delivery.stored_for.add(flow)


def _compose(
    host: HostContext, publication: Publication, deployed: Deployed, inbound: Device
) -> tuple[Message, Refusal | None]:
    context: dict[str, Json] = {"topic": publication.topic, "retained": publication.retained}
    payload, refusal = publication.payload, None
    if (device := topics.device_in(inbound.topic, publication.topic)) is not None:
        try:
            context["device"] = read_device(device)
        except ValueError as error:
            refusal = Refusal(400, "bad_device", f"the topic does not name a device: {error}")
    given: Json
    if publication.size > min(limit := deployed.limits.message_size, len(payload)):
        refusal = Refusal(413, "msg_too_big", f"the message is larger than the {format_size(limit)} allowed")
        given = {"size": publication.size, "start": payload[:KEPT_BYTES].decode(errors="replace")}
    else:
        try:
            given = read_body(payload, publication.content_type)
        except Refusal as unreadable:
            refusal, given = unreadable, read_reply(payload, publication.content_type)
    arrival = Arrival("device", given, context, publication.at, payload, publication.sender_id, publication.packet)
    message, unfit = compose(host.run_ids.new(arrival.at), deployed, arrival, inbound)
    return message, refusal or unfit
