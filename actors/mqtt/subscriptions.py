"""Keeps the broker's session subscribed to what the flows need, and says which flows a copy of a message is for."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ...engine.data import topics
from ...engine.data.values import pack, unpack
from ...engine.triggers.device import Device
from ...storage.layout import Table
from ..state.catalog import Catalog, Deployed
from ..state.context import HostContext
from ..state.messages import Job
from ..transitions.reporting import events
from ..writer.commit import Commit
from .packets import Publication, Verdict

if TYPE_CHECKING:
    from .connection import Connection

_KEY = b"mqtt"
_MOST_RETIRED = 1000
_SEND_RETAINED, _SEND_RETAINED_IF_NEW, _SEND_NO_RETAINED = range(3)

Target = tuple[Deployed, Device]


class Subscriptions:
    def __init__(self, host: HostContext, of_lost_host: list[Any] | None = None) -> None:
        """`of_lost_host` is what another host had `saved`. Its subscriptions are only ended."""
        self._host, self._is_own = host, of_lost_host is None
        with host.store.reading() as tx:
            saved = of_lost_host or tx.load(Table.META, _KEY, [0, {}, [], [], []])
        self.saved: list[Any] = saved
        self._last: int = saved[0]
        self._numbers: dict[str, int] = dict(saved[1])
        """Each filter's subscription identifier. A later subscription has a higher one."""
        self._retired: dict[int, int] = dict(saved[2])
        """For an identifier that is no longer used, the highest that there was at its end."""
        self._stale: set[str] = set(saved[3])
        """Filters that the broker may still hold, each with its prefix."""
        self._prefix = host.cluster.mqtt_share
        if (former := saved[5] if len(saved) > 5 else "") != self._prefix:  # the numbers stay, for what is queued
            self._stale |= {former + topic_filter for topic_filter in self._numbers}
        self._had_retained: set[str] = set(saved[4])
        self._wanted: dict[str, bool] = {}
        """Whether each filter wants retained messages."""
        self._catalog: Catalog | None = None
        self._connection: Connection | None = None
        self._asked: dict[str, tuple[int, bool]] = {}
        self._refused: set[str] = set()
        self._at_qos_0: set[str] = set()
        self._unsaved = self._unanswered = 0
        self._in_step = self._left = False

    @property
    def settled(self) -> bool:
        return self._in_step and not self._unanswered

    @property
    def at_qos_0(self) -> set[str] | None:
        """The filters that the broker granted no more. None until it has answered them all."""
        return self._at_qos_0 & self._wanted.keys() if self.settled else None

    def connected(self, connection: Connection | None) -> None:
        self._connection, self._asked, self._unanswered, self._in_step = connection, {}, 0, False

    def follow(self, catalog: Catalog) -> None:
        if catalog is not self._catalog:
            self._catalog, self._in_step = catalog, False
            self._plan(catalog)
        if self._left != (self._host.cluster.mqtt_leaves or not self._is_own):
            self._left, self._asked, self._in_step = not self._left, {}, False
        # The store knows of a subscription before the broker does, so that none is ever left behind.
        if self._connection and not (self._in_step or self._unsaved):
            self._in_step = True
            self._tell_broker(self._connection)

    def _plan(self, catalog: Catalog) -> None:
        wanted: dict[str, bool] = {}
        for _, inbound in catalog.devices:
            wanted[inbound.topic] = wanted.get(inbound.topic, False) or inbound.retained
        self._wanted = wanted
        for gone in self._numbers.keys() - wanted.keys():
            self._retired[self._numbers.pop(gone)] = self._last
            self._stale.add(self._prefix + gone)
        for new in sorted(wanted.keys() - self._numbers.keys()):
            self._numbers[new] = self._last = self._last + 1
        self._stale -= {self._prefix + topic_filter for topic_filter in wanted}
        self._had_retained = {topic_filter for topic_filter in self._had_retained if wanted.get(topic_filter)}
        self._save()

    def _save(self) -> None:
        def saved() -> None:
            self._unsaved -= 1

        if not self._is_own:
            return
        retired = list(self._retired.items())[-_MOST_RETIRED:]
        state = pack(
            [self._last, self._numbers, retired, sorted(self._stale), sorted(self._had_retained), self._prefix]
        )
        self.saved = unpack(state)
        self._unsaved += 1
        self._host.mail.writer.post(Job(_store, (state,), lambda *_: self._host.mail.mqtt.post(saved)))

    def _tell_broker(self, connection: Connection) -> None:
        for topic_filter, retained in self._wanted.items():
            number = self._numbers[topic_filter]
            if self._asked.get(topic_filter) == (number, retained) and topic_filter not in self._refused:
                continue
            self._asked[topic_filter] = (number, retained)
            self._unanswered += 1
            answer = partial(self._subscribed, connection, topic_filter, retained)
            if self._left:
                connection.unsubscribe(self._prefix + topic_filter, partial(self._unsubscribed, connection, ""))
            elif topic_filter.startswith(topics.SHARED):  # the host's own commands would come back
                answer(Verdict(0x9E, "Shared subscriptions are not supported"))
            elif retained and not self._prefix:
                again = topic_filter in self._had_retained
                connection.subscribe(topic_filter, number, _SEND_RETAINED_IF_NEW if again else _SEND_RETAINED, answer)
            else:
                connection.subscribe(self._prefix + topic_filter, number, _SEND_NO_RETAINED, answer)
        for topic_filter in self._stale:
            self._unanswered += 1
            connection.unsubscribe(topic_filter, partial(self._unsubscribed, connection, topic_filter))

    def _subscribed(self, connection: Connection, topic_filter: str, retained: bool, verdict: Verdict) -> None:
        if connection is not self._connection:
            return
        self._unanswered -= 1
        inbounds = [
            (deployed, inbound) for deployed, inbound in self._host.catalog.devices if inbound.topic == topic_filter
        ]
        flows = {deployed.record.name for deployed, _ in inbounds}
        (self._at_qos_0.discard if verdict.code else self._at_qos_0.add)(topic_filter)
        if verdict.refused:
            self._refused.add(topic_filter)
            self._host.submit(_report_refusal, flows, topic_filter, verdict.text)
            return
        if topic_filter in self._refused:
            self._refused.remove(topic_filter)
            for flow in flows:
                self._host.submit(events.end_alert, "step_not_starting", flow, topic_filter)
        if retained and self._prefix:
            asking = {deployed.record.name for deployed, inbound in inbounds if inbound.retained}
            self._host.submit(_report_no_retained, asking, topic_filter)
        elif retained and topic_filter not in self._had_retained:
            self._had_retained.add(topic_filter)
            self._save()

    def _unsubscribed(self, connection: Connection, topic_filter: str, verdict: Verdict) -> None:
        if connection is self._connection:
            self._unanswered -= 1
            if not verdict.refused:
                self._stale.discard(topic_filter)
                self._save()

    def targets(self, publication: Publication) -> list[Target] | None:
        """None if no flow takes the message, in this copy or another.

        A broker may send one copy for each subscription that matches. A flow takes only the copy for the oldest
        of its own, which is the one that was surely there when the message was published. In a cluster the copies go
        to different hosts, whose subscriptions differ in age, so it takes the copy for its first trigger.
        """
        assert self._catalog
        topic, matching = publication.topic, dict[str, list[Target]]()
        for deployed, inbound in self._catalog.devices:
            wanted = (inbound.retained or not publication.retained) and topics.matches(inbound.topic, topic)
            if wanted and inbound.serves(topics.device_in(inbound.topic, topic)):
                matching.setdefault(deployed.record.name, []).append((deployed, inbound))
        if not matching:
            return None
        return [found[0] for found in matching.values() if self._is_its_copy(found, publication.subscriptions)]

    def _is_its_copy(self, found: list[Target], carried: list[int]) -> bool:
        numbers = [self._numbers[inbound.topic] for _, inbound in found if inbound.topic not in self._refused] or [0]
        oldest = min(numbers)
        if not carried or (numbers[0] if self._prefix else oldest) in carried:
            return True
        # What was queued for a filter that a deploy replaced has no copy for its successor.
        return any(oldest > self._retired.get(number, self._last) or number > self._last for number in carried)


def _store(commit: Commit, state: bytes) -> None:
    if commit.tx.get(Table.META, _KEY) != state:
        commit.tx.put(Table.META, _KEY, state)


def _report_refusal(commit: Commit, flows: set[str], topic_filter: str, why: str) -> None:
    for flow in sorted(flows):
        message = f"{flow} gets no messages from {topic_filter}, because the subscription was refused: {why}"
        events.alert(commit, "step_not_starting", flow, message, subject=topic_filter)


def _report_no_retained(commit: Commit, flows: set[str], topic_filter: str) -> None:
    for flow in sorted(flows):
        message = (
            f"{flow} gets new messages from {topic_filter} but no retained ones, "
            "because the broker sends none to a cluster; remove 'retained: true'"
        )
        events.alert(commit, "step_not_starting", flow, message, subject=f"retained {topic_filter}")
