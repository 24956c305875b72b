"""A broker with one lasting session. It sends again whatever was not acknowledged on an earlier connection."""

from collections import deque
from dataclasses import dataclass
from functools import partial

from fuseway.actors.mqtt.packets import FOREVER, NOT_SENT, Publication, Session, Verdict

from ..books import require

_MOST_IN_FLIGHT = 4


@dataclass
class _Queued:
    topic: str
    payload: bytes
    packet: int
    sent_before: bool = False


class Connection:
    """Stands in for the host's own. What is asked of it takes effect at the broker's later turns, or is lost."""

    most_unconfirmed, most_qos = 10, 2

    def __init__(self, broker, host, _settings, on_connected, on_received, on_lost, _client_id):
        self.broker, self.host = broker, host
        self.on_connected, self.on_received, self.on_lost = on_connected, on_received, on_lost
        self.requests, self.in_flight = deque(), deque()
        broker.dialling = self

    def tell(self, callback, *arguments):
        self.host.mail.mqtt.post(partial(callback, *arguments))

    def acknowledge(self, packets):
        self.requests.extend(partial(self.broker.acknowledged, packet) for packet in packets)

    def subscribe(self, _topic_filter, number, _retain_handling, answer):
        self.requests.append(partial(self.broker.subscribe, number, answer))

    def publish(self, message, answer):
        require(not self.host.flags.stop, "mqtt: a command left under the emergency stop")
        self.requests.append(partial(self.broker.take_command, message, answer))

    def close(self, _timeout_s=0):
        self.requests.append(self.broker.hang_up)


class Broker:
    def __init__(self, simulation, on_acknowledged, on_command):
        self._simulation, self._random, self._clock = simulation, simulation.random, simulation.clock
        self._on_acknowledged, self._on_command = on_acknowledged, on_command
        self.queue, self._packets = deque(), 0
        self.dialling = self._connection = self.subscription = None
        self.down_until = self.slow_until = 0

    def publish(self, topic, payload):
        self._packets += 1
        self.queue.append(_Queued(topic, payload, self._packets))

    def hang_up(self):
        if connection := self._connection:
            connection.tell(connection.on_lost, connection, "the connection was lost")
        self._connection = None

    def _unsent(self):
        return list(self.queue)[len(self._connection.in_flight) : _MOST_IN_FLIGHT] if self.queue else []

    def timeout_s(self):
        busy = self.dialling or (self._connection and (self._connection.requests or self._unsent()))
        return self.slow_until - self._clock.elapsed if busy else None

    def turn(self):
        if self.dialling:
            self._accept()
        elif (unsent := self._unsent()) and not (self._connection.requests and self._random.random() < 0.5):
            self._send(unsent[: self._random.randint(1, len(unsent))])
        else:
            self._connection.requests.popleft()()

    def _accept(self):
        self.hang_up()
        connection = self._connection = self.dialling
        self.dialling = None
        if self._clock.elapsed < self.down_until:
            self.hang_up()
        else:
            connection.tell(connection.on_connected, connection, Session("broker", bool(self.subscription), FOREVER, 2))

    def _send(self, some):
        connection, publications = self._connection, []
        for one in some:
            self._simulation.note("mqtt: sent again" if one.sent_before else "mqtt: sent", one.payload)
            publications.append(
                Publication(
                    topic=one.topic,
                    payload=one.payload,
                    size=len(one.payload),
                    at=self._clock.wall,
                    packet=(one.packet, one.sent_before),
                    retained=False,
                    content_type="",
                    sender_id=None,
                    subscriptions=[self.subscription],
                    own=False,
                )
            )
            one.sent_before = True
            connection.in_flight.append(one.packet)
        connection.tell(connection.on_received, connection, publications)

    def acknowledged(self, packet):
        in_flight = self._connection.in_flight
        require(in_flight and in_flight.popleft() == packet, "mqtt: an acknowledgement was out of order")
        self._on_acknowledged(self.queue.popleft().payload)

    def subscribe(self, number, answer):
        self.subscription = number
        self._connection.tell(answer, Verdict(1, "granted"))

    def take_command(self, message, answer):
        connection = self._connection
        if connection.host.flags.stop or message.expires_at <= self._clock.wall:  # as the real connection holds it
            connection.tell(answer, NOT_SENT)
        elif not self._simulation.is_calm and self._random.random() < 0.2:
            connection.tell(answer, self._random.choice((Verdict(0x10, "no subscribers"), Verdict(0x87, "refused"))))
        else:
            self._on_command(message)
            connection.tell(answer, Verdict(0, "taken"))
