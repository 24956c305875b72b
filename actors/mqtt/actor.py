"""The MQTT actor: it keeps a connection to the broker that the settings name, and works it."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...engine.settings.mqtt import MqttSettings
from ..base.actor import Actor, Mailbox, log
from ..state.context import HostContext
from .commands import Commands, Lane
from .health import STEADY_S, Health
from .ingress import Intake
from .lost_sessions import LostSessions
from .packets import Publication, Session
from .subscriptions import Subscriptions

if TYPE_CHECKING:
    from .connection import Connection

_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.1, 5.0
_CLOSING_S = 2


class Mqtt(Actor[Callable[[], Any]]):
    """Its messages are calls to make in its thread."""

    def __init__(self, mailbox: Mailbox[Any], on_crash: Callable[[BaseException], None], host: HostContext) -> None:
        super().__init__(mailbox, on_crash)
        self._host = host
        self._settings: MqttSettings | None = None
        self._connection: Connection | None = None
        self._commands: Commands | None = None
        self._suspects: list[Lane] = []
        self._error: str | None = None
        self._backoff_s, self._connect_at = _FIRST_BACKOFF_S, 0.0

    def begin(self) -> None:
        self._subscriptions = Subscriptions(self._host)
        self._lost_sessions = LostSessions(self._host, self._subscriptions)
        self._health = Health(self._host)
        self._intake = Intake(self._host, self._subscriptions)
        self._intake.unmatched = (self._host.flags.mqtt_status or {}).get("unmatched", 0)

    def handle(self, messages: list[Callable[[], Any]]) -> None:
        for call in messages:
            call()
        host, catalog = self._host, self._host.catalog
        settings = None if host.flags.offline else catalog.settings.mqtt
        if settings != self._settings:
            self._disconnect()
            self._settings, self._error, self._backoff_s, self._connect_at = settings, None, _FIRST_BACKOFF_S, 0.0
            self._health.moved()
        if settings is None:
            if not host.flags.offline:
                self._health.end_all()
            host.flags.broker_faults = frozenset()
            self.deadline = host.flags.mqtt_status = host.cluster.mqtt_session = None
            return
        self._subscriptions.follow(catalog)
        packets, offer_at = self._intake.advance()
        if packets and self._connection:
            self._connection.acknowledge(packets)
        review_at = None
        if not host.flags.closing:
            review_at = self._health.review(settings.url, self._error, self._subscriptions.at_qos_0)
        host.flags.broker_faults = self._health.faults
        times = (offer_at, review_at, self._commands.advance() if self._commands else None, self._connect(settings))
        look_at = self._lost_sessions.advance(settings, self._client_id(settings))
        self.deadline = min((at for at in (*times, look_at) if at is not None), default=None)
        host.flags.mqtt_status = {
            "url": settings.url,
            "connected": self._subscriptions.settled,
            "error": self._error,
            "unmatched": self._intake.unmatched,
        }

    def end(self) -> None:
        self._lost_sessions.close()
        if self._connection:
            self._connection.close(_CLOSING_S)

    def _client_id(self, settings: MqttSettings) -> str:
        host = self._host
        return settings.client_id + host.cluster.mqtt_suffix if settings.client_id else f"fuseway-{host.store.tag}"

    def _connect(self, settings: MqttSettings) -> float | None:
        """Gives the time to come back."""
        if self._connection or self._host.flags.closing:
            return None
        if (wait_s := self._connect_at - time.monotonic()) > 0:
            return time.time() + wait_s
        from .connection import Connection  # a host with no broker does not pay for importing paho

        self._connect_at = time.monotonic()
        callbacks = self._connected, self._received, self._lost
        self._connection = Connection(self._host, settings, *callbacks, self._client_id(settings))
        return None

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close(_CLOSING_S)  # or it could take the session back from its successor
        if self._commands:
            self._suspects = self._commands.suspects()
        self._connection = self._commands = None
        self._subscriptions.connected(None)
        self._intake.disconnected()
        self._lost_sessions.close()

    def _connected(self, connection: Connection, session: Session) -> None:
        if connection is self._connection:
            log.info("connected to the MQTT broker")
            self._error, self._commands = None, Commands(self._host, connection, self._suspects)
            self._subscriptions.connected(connection)
            self._health.connected(session)

    def _received(self, connection: Connection, publications: list[Publication]) -> None:
        if connection is self._connection:
            self._intake.receive(publications)

    def _lost(self, connection: Connection, why: str) -> None:
        if connection is not self._connection:
            return
        if why != self._error:
            log.warning("no connection to the MQTT broker: %s", why)
        now = time.monotonic()
        if self._commands and now - self._connect_at > STEADY_S:
            self._backoff_s = _FIRST_BACKOFF_S
        self._error, self._connect_at = why, now + self._backoff_s
        self._backoff_s = min(self._backoff_s * 2, _LONGEST_BACKOFF_S)
        self._health.lost()
        self._disconnect()
