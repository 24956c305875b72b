"""Publishes the outbox: one command at a time for each device and topic, so that they keep their order."""

from __future__ import annotations

import time
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING

from ...engine.data.topics import encode_payload, is_topic
from ...storage.tables import device_commands
from ...storage.tables.device_commands import as_sent
from ..state.context import HostContext
from ..state.messages import Job
from ..transitions.steps import devices
from .packets import NOT_SENT, Outgoing, Verdict

if TYPE_CHECKING:
    from .connection import Connection

_NO_SUBSCRIBERS = 0x10
_RETRY_S = 2
_MOST_TIME_LOOKING = 0.1  # as a share of all time, however long the outbox is

Lane = tuple[str, str]


class Commands:
    """Lasts as long as its connection."""

    def __init__(self, host: HostContext, connection: Connection, suspects: list[Lane]) -> None:
        self._host, self._connection = host, connection
        self._on_their_way: set[Lane] = set()
        self._unanswered: dict[Lane, None] = {}  # oldest first
        self._resting = {
            lane: time.monotonic() + _RETRY_S * (1 + at / len(suspects)) for at, lane in enumerate(suspects)
        }
        self._went_first = suspects[:1]
        self._next_look = 0.0

    def suspects(self) -> list[Lane]:
        """Some brokers hang up on what they refuse. On the next connection, all else goes ahead of these.

        They go one by one and take turns at being first, since one that only followed the culprit is among them too.
        """
        return sorted([*self._resting, *islice(self._unanswered, 1)], key=self._went_first.__contains__)

    def advance(self) -> float | None:
        """Gives the time to come back."""
        if self._host.flags.stop or self._host.cluster.holding or self._host.flags.closing:
            return None
        began = time.monotonic()
        if began < self._next_look:
            return time.time() + self._next_look - began
        self._resting = {lane: until for lane, until in self._resting.items() if until > began}
        worked = time.thread_time()
        self._send_pending()
        self._next_look = began + (time.thread_time() - worked) / _MOST_TIME_LOOKING
        return time.time() + min(self._resting.values()) - began if self._resting else None

    def _send_pending(self) -> None:
        may_act = cache(self._host.cluster.may_act)  # one verdict for each look, which keeps a flow's order
        with self._host.store.reading() as tx:
            for command in device_commands.pending(tx):
                if len(self._on_their_way) >= self._connection.most_unconfirmed:
                    return
                if not may_act(command["flow"]):
                    continue
                lane, expires_at = (command["device"], command["topic"]), command["expires_at"]
                if lane not in self._on_their_way and lane not in self._resting and expires_at > time.time():
                    self._on_their_way.add(lane)
                    self._unanswered[lane] = None
                    self._publish(command)

    def _publish(self, command: device_commands.Command) -> None:
        message, most = _outgoing(command), self._connection.most_qos
        if message.qos > most:
            why = f"a {{}} leaves at QoS {most}, not {message.qos}, because the broker allows no more"
            self._host.submit(devices.report, command, "qos_lowered", why)
        self._connection.publish(message._replace(qos=min(message.qos, most)), partial(self._answered, command))

    def _answered(self, command: device_commands.Command, verdict: Verdict) -> None:
        host, lane = self._host, (command["device"], command["topic"])
        del self._unanswered[lane]
        free = partial(self._on_their_way.discard, lane)
        # A command's device may yet subscribe, or ask over HTTP. Plain MQTT is for whoever listens now.
        unheard = verdict.code == _NO_SUBSCRIBERS and not is_topic(command["device"])
        if verdict == NOT_SENT:
            free()
        elif verdict.refused or unheard:
            free()
            self._resting[lane] = time.monotonic() + _RETRY_S
            if verdict.refused:
                message = f"the broker refused a {{}} on {command['topic']}: {verdict.text}"
                host.submit(devices.report, command, "command_refused", message)
        else:
            host.mail.writer.post(
                Job(devices.delivered, (command["device"], command["id"]), lambda *_: host.mail.mqtt.post(free))
            )


def _outgoing(command: device_commands.Command) -> Outgoing:
    plain = is_topic(command["device"])
    payload, content_type = encode_payload(command["payload"] if plain else as_sent(command))
    options = {name: command[name] for name in ("qos", "retain", "lasting") if plain}
    return Outgoing(
        command["topic"], payload, content_type, command["command"], command["id"], command["expires_at"], **options
    )
