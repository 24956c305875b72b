"""One connection to the broker, in a thread of its own.

It never reconnects. A new connection gets a new paho client, so paho cannot resend a command past its ttl, or
acknowledge on one connection a packet id of another.
"""

import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

from paho.mqtt.client import PUBLISH, Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from ...engine.data import topics
from ...engine.data.errors import StepError
from ...engine.expressions.plain_scope import PlainScope
from ...engine.settings.mqtt import MqttSettings
from ..base.actor import log
from ..base.secrets import find_secret
from ..base.tls import client_context
from ..state.context import HostContext
from .packets import FOREVER, KEPT_BYTES, NOT_SENT, RECEIVE_MAXIMUM, OnVerdict, Outgoing, Publication, Session, Verdict

_KEEPALIVE_S = 30
_MOST_UNCONFIRMED = 100
_USUAL_IDS = 32767  # the packet ids above these are for QoS 2
_HEADER_BYTES = 64  # of a command's packet, besides its topic, id and payload
_PROPERTY_BYTES = 5  # besides its name and value
_FILTER_BYTES = 16  # of a subscription's packet, besides its filter
_MOST_HEAD_BYTES = 256 * 1024  # of a message's topic and properties
_USUAL_PROPERTY_BYTES = 1024


class _Message(NamedTuple):
    """The parts of paho's `MQTTMessage` that are read."""

    topic: str
    payload: bytearray
    qos: int
    mid: int
    dup: bool
    retain: bool
    properties: Properties


class _BufferedClient(Client):
    """paho makes four system calls a message, and after each it waits its turn behind the host's busy threads."""

    def __init__(self, client_id: str, on_publication: Callable[[_Message | MQTTMessage], None]) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTProtocolVersion.MQTTv5, manual_ack=True)
        self._on_publication = on_publication
        self.on_message = lambda _client, _data, message: on_publication(message)
        self.unread, self.unsent = bytearray(), bytearray()
        self.buffering = True
        self.next_id: int | None = None
        self.most_bytes = 0
        """The largest payload that a flow takes."""
        self.skipped = 0
        """The bytes that were left out of the message at hand."""

    def _mid_generate(self) -> int:
        chosen, self.next_id = self.next_id, None
        self._last_mid = self._last_mid % _USUAL_IDS + 1
        return chosen or self._last_mid

    def _handle_pubrec(self) -> MQTTErrorCode:
        """paho overlooks a refusal at QoS 2, and would report success."""
        packet = self._in_packet["packet"]
        number = int.from_bytes(packet[:2])
        if len(packet) > 2 and packet[2] >= 0x80 and number in self._out_messages:
            reason = ReasonCode(PacketTypes.PUBREC, identifier=packet[2])
            return self._do_on_publish(number, reason, _properties(PacketTypes.PUBREC))
        return super()._handle_pubrec()

    def _handle_publish(self) -> MQTTErrorCode:
        """paho's own reading of a message, above all of its properties, takes three times as long."""
        packet, flags = self._in_packet["packet"], self._in_packet["command"]
        qos, topic_end = flags >> 1 & 3, 2 + int.from_bytes(packet[:2])
        start = topic_end + (2 if qos else 0)
        length, digits = VariableByteIntegers.decode(packet[start : start + 4])  # type: ignore[no-untyped-call]
        end = start + digits + length
        if self.skipped and end > _MOST_HEAD_BYTES:  # its properties may be cut, so they count as its payload
            self.skipped += len(packet) - start - digits
            packet[start:], end = b"\0", start + 1
        try:
            if qos > 1 or end > len(packet) or end - start > _USUAL_PROPERTY_BYTES:
                return super()._handle_publish()
            message = _Message(
                topic=packet[2:topic_end].decode(),
                payload=packet[end:],
                qos=qos,
                mid=int.from_bytes(packet[topic_end:start]),
                dup=bool(flags & 8),
                retain=bool(flags & 1),
                properties=_read_properties(bytes(packet[start:end])),
            )
            self._on_publication(message)
            return MQTTErrorCode.MQTT_ERR_SUCCESS
        finally:
            self.skipped = 0

    def _sock_recv(self, bufsize: int) -> bytes:
        """Lets go of a large message as it comes. A broker that is told a maximum size drops it and tells nobody."""
        packet, most = self._in_packet["packet"], self.most_bytes + _MOST_HEAD_BYTES
        if len(packet) > most and self._in_packet["command"] & 0xF0 == PUBLISH:
            self.skipped += len(packet) - most
            del packet[most:]
        if not self.unread:
            self.unread += super()._sock_recv(65536)
        data = bytes(self.unread[:bufsize])
        del self.unread[:bufsize]
        return data

    def _sock_send(self, buf: bytes | bytearray) -> int:
        if not self.buffering:
            return super()._sock_send(bytes(buf))
        self.unsent += buf
        return len(buf)

    def flush(self) -> None:
        self.loop_write()
        if self.unsent and self.socket():
            with suppress(BlockingIOError):
                del self.unsent[: super()._sock_send(bytes(self.unsent))]


class Connection:
    """Its methods are for the MQTT actor, in whose thread every callback is made."""

    def __init__(
        self,
        host: HostContext,
        settings: MqttSettings,
        on_connected: Callable[["Connection", Session], None],
        on_received: Callable[["Connection", list[Publication]], None],
        on_lost: Callable[["Connection", str], None],
        client_id: str,
    ) -> None:
        self.most_unconfirmed, self.most_qos = 1, 2
        self._host, self._settings, self._client_id = host, settings, client_id
        self._on_connected, self._on_received, self._on_lost = on_connected, on_received, on_lost
        self._client = _BufferedClient(client_id, self._message)
        self._marks = host.cluster.mqtt_marks
        self._requests: deque[Callable[[], object]] = deque()
        self._waiting: dict[int | None, OnVerdict] = {}
        self._unwritten: list[OnVerdict] = []  # at QoS 0, which the broker does not answer
        self._received: list[Publication] = []
        self._broker: Any = None
        self._why_lost: str | None = None
        self._closing = False
        self._waker, self._wakee = socket.socketpair()
        self._waker.setblocking(False)
        self._thread = threading.Thread(target=self._live, name="mqtt connection", daemon=True)
        self._thread.start()

    def acknowledge(self, packets: list[int]) -> None:
        self._ask(lambda: [self._client.ack(packet, 1) for packet in packets])

    def subscribe(self, topic_filter: str, number: int, retain_handling: int, answer: OnVerdict) -> None:
        def send() -> None:
            if verdict := self._filter_beyond_broker(topic_filter):
                self._host.mail.mqtt.post(partial(answer, verdict))
                return
            properties = _properties(PacketTypes.SUBSCRIBE)
            if getattr(self._broker, "SubscriptionIdentifierAvailable", 1):
                properties.SubscriptionIdentifier = number
            shared = topic_filter.startswith(topics.SHARED)
            options = SubscribeOptions(qos=min(1, self.most_qos), noLocal=not shared, retainHandling=retain_handling)
            self._waiting[self._client.subscribe(topic_filter, options=options, properties=properties)[1]] = answer

        self._ask(send)

    def unsubscribe(self, topic_filter: str, answer: OnVerdict) -> None:
        def send() -> None:
            if verdict := self._filter_beyond_broker(topic_filter):
                self._host.mail.mqtt.post(partial(answer, verdict))
            else:
                self._waiting[self._client.unsubscribe(topic_filter)[1]] = answer

        self._ask(send)

    def _filter_beyond_broker(self, topic_filter: str) -> Verdict | None:
        """What the broker would hang up on."""
        size = len(topic_filter.encode()) + _FILTER_BYTES
        if size > getattr(self._broker, "MaximumPacketSize", size):
            return Verdict(0x95, "Packet too large")
        if topic_filter.startswith(topics.SHARED) and not getattr(self._broker, "SharedSubscriptionAvailable", 1):
            return Verdict(0x9E, "Shared subscriptions are not supported")
        if {"+", "#"} & set(topic_filter) and not getattr(self._broker, "WildcardSubscriptionAvailable", 1):
            return Verdict(0xA2, "Wildcard subscriptions are not supported")
        return None

    def publish(self, message: Outgoing, answer: OnVerdict) -> None:
        def send() -> None:
            left_s, client = message.expires_at - time.time(), self._client
            # Sent again under the same id, it ends the exchange that a lost connection left open at the broker.
            packet = _USUAL_IDS + 1 + message.number % _USUAL_IDS if message.qos == 2 else None
            held = left_s <= 0 or self._host.flags.stop or self._host.cluster.holding or packet in self._waiting
            if verdict := NOT_SENT if held else self._beyond_broker(message):
                self._host.mail.mqtt.post(partial(answer, verdict))
                return
            properties = _properties(
                PacketTypes.PUBLISH,
                MessageExpiryInterval=None if message.lasting else min(max(int(left_s), 1), FOREVER),
                ContentType=message.content_type,
                UserProperty=[("message-id", message.id), *self._marks],
            )
            client.next_id = packet
            sent = client.publish(message.topic, message.payload, message.qos, message.retain, properties)
            if message.qos:
                self._waiting[sent.mid] = answer
            else:
                self._unwritten.append(answer)

        self._ask(send)

    def _beyond_broker(self, message: Outgoing) -> Verdict | None:
        """What the broker would hang up on."""
        size = len(message.payload) + len((message.topic + message.id).encode()) + _HEADER_BYTES
        size += sum(_PROPERTY_BYTES + len(name + value) for name, value in self._marks)
        if size > getattr(self._broker, "MaximumPacketSize", size):
            return Verdict(0x95, "Packet too large")
        if message.retain and not getattr(self._broker, "RetainAvailable", 1):
            return Verdict(0x9A, "Retain not supported")
        return None

    def close(self, timeout_s: float = 0) -> None:
        """What was asked before still goes out."""
        self._ask(partial(setattr, self, "_closing", True))
        self._thread.join(timeout_s)

    def _ask(self, request: Callable[[], object]) -> None:
        self._requests.append(request)
        with suppress(OSError):  # it is already ringing, or the connection has ended
            self._waker.send(b"!")

    def _live(self) -> None:
        try:
            self._connect()
            self._converse()
        except (OSError, UnicodeError, StepError) as error:
            self._why_lost = self._why_lost or str(error)
        except Exception as error:
            log.exception("the MQTT connection failed")
            self._why_lost = repr(error)
        finally:
            for end in (self._client.socket(), self._waker, self._wakee):
                if end:
                    end.close()
            self._host.mail.mqtt.post(partial(self._on_lost, self, self._why_lost or "the connection was lost"))

    def _connect(self) -> None:
        client, settings, scope = self._client, self._settings, PlainScope({}, time.time(), find_secret)
        if settings.username:
            client.username_pw_set(
                settings.username.render(scope), settings.password.render(scope) if settings.password else None
            )
        if settings.address.tls:
            files = settings.ca_file, settings.cert_file, settings.key_file
            client.tls_set_context(client_context(*files, folder=self._host.workspace))
        client.max_inflight_messages = _MOST_UNCONFIRMED
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_publish = lambda _client, _data, packet, reason, _properties: self._answered(packet, reason)
        client.on_subscribe = lambda _client, _data, packet, reasons, _properties: self._answered(packet, reasons[0])
        client.on_unsubscribe = lambda _client, _data, packet, reasons, _properties: self._answered(packet, reasons[0])
        properties = _properties(PacketTypes.CONNECT, SessionExpiryInterval=FOREVER, ReceiveMaximum=RECEIVE_MAXIMUM)
        server, port, _ = settings.address
        client.connect(server, port, _KEEPALIVE_S, clean_start=False, properties=properties)

    def _converse(self) -> None:
        client = self._client
        while connection := client.socket():
            while self._requests:
                self._requests.popleft()()
            client.flush()
            while self._unwritten and client.socket() and not client.unsent:
                self._host.mail.mqtt.post(partial(self._unwritten.pop(), Verdict(0, "written")))
            if self._closing:
                if not client.unsent:
                    client.buffering = False
                    client.disconnect()
                return
            poll, descriptor = select.poll(), connection.fileno()
            poll.register(self._wakee, select.POLLIN)
            poll.register(descriptor, select.POLLIN | (select.POLLOUT if client.unsent else 0))
            ready = dict(poll.poll((client.keepalive or _KEEPALIVE_S) * 1000 // 6))  # the broker may have shortened it
            if self._wakee.fileno() in ready:
                self._wakee.recv(4096)
            if descriptor in ready:
                self._read()
            client.loop_misc()

    def _read(self) -> None:
        client = self._client
        client.most_bytes = max((deployed.limits.message_size for deployed, _ in self._host.catalog.devices), default=0)
        while not client.loop_read() and client.unread:
            pass
        if self._received:
            self._host.mail.mqtt.post(partial(self._on_received, self, self._received))
            self._received = []

    def _connected(self, _client: Client, _data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._why_lost = f"the broker refused the connection: {reason}"
        else:
            self._broker = properties
            self.most_unconfirmed = min(getattr(properties, "ReceiveMaximum", _MOST_UNCONFIRMED), _MOST_UNCONFIRMED)
            self.most_qos = getattr(properties, "MaximumQoS", 2)
            name = f"{self._settings.url} {self._client_id}"
            expiry_s = getattr(properties, "SessionExpiryInterval", FOREVER)
            session = Session(name, flags.session_present, expiry_s, self.most_qos)
            self._host.mail.mqtt.post(partial(self._on_connected, self, session))

    def _disconnected(self, _client: Client, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._why_lost = f"the broker ended the connection: {reason}"

    def _answered(self, packet: int, reason: Any) -> None:
        if answer := self._waiting.pop(packet, None):
            self._host.mail.mqtt.post(partial(answer, Verdict(reason.value, str(reason))))

    def _message(self, message: _Message | MQTTMessage) -> None:
        properties = message.properties
        labels = getattr(properties, "UserProperty", ())
        size = len(message.payload) + self._client.skipped
        self._received.append(
            Publication(
                topic=message.topic,
                payload=bytes(message.payload[: size if size <= self._client.most_bytes else KEPT_BYTES]),
                size=size,
                at=time.time(),
                packet=(message.mid, bool(message.dup)) if message.qos else None,
                retained=bool(message.retain),
                content_type=topics.media_type(getattr(properties, "ContentType", "")),
                sender_id=dict(labels).get("message-id"),
                subscriptions=getattr(properties, "SubscriptionIdentifier", []),
                own=any(mark in labels for mark in self._marks),
            )
        )


@lru_cache(maxsize=256)  # most messages of a subscription have the same
def _read_properties(packed: bytes) -> Properties:
    properties = _properties(PacketTypes.PUBLISH)
    properties.unpack(packed)  # type: ignore[no-untyped-call]
    return properties


def _properties(packet_type: int, **values: object) -> Properties:
    properties = Properties(packet_type)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        if value is not None:
            setattr(properties, name, value)
    return properties
