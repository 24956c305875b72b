"""Empties the broker's sessions of lost hosts, which would be dealt a share of every replicated flow's messages."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from ...engine.settings.mqtt import MqttSettings
from ..base.actor import log
from ..state.context import HostContext
from .ingress import Intake
from .packets import Publication, Session
from .subscriptions import Subscriptions

if TYPE_CHECKING:
    from .connection import Connection

_LOOK_S = 0.5
_QUIET_S = 5  # a broker does not say that a queue is empty
_FIRST_REST_S, _LONGEST_REST_S = 5, 300  # a host that lives takes its session back each time


class _Emptying:
    """Connects as the lost host, ends its subscriptions and takes in its queue. If it returns, it subscribes again."""

    def __init__(self, host: HostContext, settings: MqttSettings, client_id: str, saved: list[Any]) -> None:
        self._host, self._settings, self._client_id = host, settings, client_id
        self._subscriptions = Subscriptions(host, saved)
        self._intake = Intake(host, self._subscriptions)
        self._connection: Connection | None = None
        self._connect_at, self._rest_s, self._busy_at = 0.0, _FIRST_REST_S, 0.0
        self._done = False

    def advance(self) -> None:
        from .connection import Connection

        now = time.monotonic()
        if self._done or now < self._connect_at:
            return
        if self._connection is None:
            callbacks = self._connected, self._received, self._lost
            self._connection = Connection(self._host, self._settings, *callbacks, self._client_id)
        self._subscriptions.follow(self._host.catalog)
        if packets := self._intake.advance()[0]:
            self._connection.acknowledge(packets)
        if packets or not (self._subscriptions.settled and self._intake.idle):
            self._busy_at = now
        elif now > self._busy_at + _QUIET_S:
            log.info("emptied the MQTT session %s, whose host is gone", self._client_id)
            self._done = True
            self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._subscriptions.connected(None)
        self._intake.disconnected()

    def _connected(self, connection: Connection, _session: Session) -> None:
        if connection is self._connection:
            self._subscriptions.connected(connection)

    def _received(self, connection: Connection, publications: list[Publication]) -> None:
        if connection is self._connection:
            self._intake.receive(publications)

    def _lost(self, connection: Connection, why: str) -> None:
        if connection is self._connection:
            log.warning("could not empty the MQTT session %s, whose host is gone: %s", self._client_id, why)
            self._connect_at, self._rest_s = time.monotonic() + self._rest_s, min(2 * self._rest_s, _LONGEST_REST_S)
            self.close()


class LostSessions:
    def __init__(self, host: HostContext, own: Subscriptions) -> None:
        self._host, self._own = host, own
        self._emptying: dict[str, _Emptying] = {}

    def advance(self, settings: MqttSettings, own_id: str) -> float | None:
        """Gives the time to come back."""
        host, cluster = self._host, self._host.cluster
        replicated = any(deployed.record.replicated for deployed, _ in host.catalog.devices)
        cluster.mqtt_session = (own_id, self._own.saved) if replicated else None
        # With no subscriber left, the broker would keep new messages for nobody.
        able = replicated and self._own.settled and not (cluster.mqtt_leaves or host.flags.closing)
        lost = cluster.lost_mqtt_sessions() if able else {}
        for client_id in self._emptying.keys() - lost.keys():
            self._emptying.pop(client_id).close()
        for client_id in lost.keys() - self._emptying.keys() - {own_id}:
            self._emptying[client_id] = _Emptying(host, settings, client_id, lost[client_id])
        for one in self._emptying.values():
            one.advance()
        return time.time() + _LOOK_S if replicated else None

    def close(self) -> None:
        while self._emptying:
            self._emptying.popitem()[1].close()
