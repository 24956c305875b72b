"""The MQTT connection's buffered reading, which lets go of large messages as they come, against plain paho."""

from contextlib import suppress
from types import SimpleNamespace

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

from fuseway.actors.mqtt import connection

from .pieces import split

# Small enough for a fuzzer's inputs to pass them.
MOST_BYTES = 16
connection.KEPT_BYTES = 8
MOST_HEAD_BYTES = connection._MOST_HEAD_BYTES = 64


class Socket:
    def __init__(self, pieces):
        self.pieces, self.sent = pieces, b""

    def recv(self, most):
        if not self.pieces:
            raise BlockingIOError
        piece = self.pieces.pop(0)
        if piece[most:]:
            self.pieces.insert(0, piece[most:])
        return piece[:most]

    def send(self, data):
        self.sent += data
        return len(data)

    def close(self):
        pass


def _theirs(pieces):
    """Gives the messages up to the first that breaks the protocol, and whether none does."""
    client, messages = Client(CallbackAPIVersion.VERSION2, "a", protocol=MQTTv5, manual_ack=True), []

    def note(_client, _data, message):
        if len(message.topic.encode()) > MOST_HEAD_BYTES - 8:  # the real limit is above any topic's length
            raise ValueError
        packet = client._in_packet["packet"]
        start = 2 + len(message.topic.encode()) + 2 * bool(message.qos)
        length, digits = VariableByteIntegers.decode(packet[start:])
        if start + digits + length > len(packet):
            raise ValueError
        Properties(PacketTypes.PUBLISH).unpack(packet[start : start + digits + length])  # none may reach the payload
        messages.append((message, start + digits + length, length))

    client._sock = socket = Socket([])
    client.on_message = note
    with suppress(Exception):  # paho refuses with all kinds, and the connection ends at any
        for piece in pieces:
            socket.pieces.append(piece)
            while socket.pieces:
                if client.loop_read() or client._in_messages:  # no subscription asks for QoS 2
                    return messages, False
        return messages, True
    return messages, False


def _ours(pieces):
    client = connection._BufferedClient("a", lambda message: connection.Connection._message(link, message))
    received = []
    flow = SimpleNamespace(limits=SimpleNamespace(message_size=MOST_BYTES))
    host = SimpleNamespace(catalog=SimpleNamespace(devices=[(flow, None)]), mail=SimpleNamespace())
    host.mail.mqtt = SimpleNamespace(post=lambda call: call())
    link = SimpleNamespace(_client=client, _host=host, _received=[], _marks=[])
    link._on_received = lambda _link, publications: received.extend(publications)
    client._sock = socket = Socket([])
    try:
        for piece in pieces:
            socket.pieces.append(piece)
            connection.Connection._read(link)
    except Exception as error:
        return received + link._received, error
    return received, None


def check(data):
    if len(data) < 3:
        return False
    pieces = split(data[1:], data[0])
    (theirs, is_sound), (ours, error) = _theirs(pieces), _ours(pieces)
    if is_sound and error:
        raise error
    assert len(ours) == len(theirs) if is_sound else len(ours) >= len(theirs), (ours, theirs)
    for got, (message, head_bytes, property_bytes) in zip(ours, theirs, strict=False):
        packet = (message.mid, message.dup) if message.qos else None
        assert (got.topic, got.packet, got.retained) == (message.topic, packet, message.retain), got
        size = len(message.payload)
        if head_bytes > MOST_HEAD_BYTES and got.size == size + property_bytes:  # properties were cut, and counted
            assert got.size > MOST_BYTES, got
            continue
        assert (got.size, got.payload) == (size, message.payload[: size if size <= MOST_BYTES else 8]), got
        assert got.sender_id == dict(getattr(message.properties, "UserProperty", ())).get("message-id"), got
    return bool(theirs)


def _publish(payload, properties=b""):
    rest = b"\0\3a/b\0\7" + VariableByteIntegers.encode(len(properties)) + properties + payload
    return b"\x32" + VariableByteIntegers.encode(len(rest)) + rest


def samples():
    named = b"\x26\0\x0amessage-id\0\1x\x03\0\4json\x0b\1"
    packets = (_publish(b"{}", named), _publish(b"x" * 200, named), _publish(b"x" * 90, named[:16] * 6))
    others = b"\x20\3\0\0\0\x90\4\0\1\0\1\x40\2\0\1\x50\3\0\1\x87\xd0\0\x30\5\0\1a\0b"
    return [bytes([seed]) + packet + others + packets[0] for packet in packets for seed in (0, 2)]
