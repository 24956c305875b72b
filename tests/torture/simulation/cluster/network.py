"""The real NATS client, joined to the simulated server by a cable that can be slow, lossy or cut."""

import asyncio
from types import SimpleNamespace

from nats.aio.client import Client

_MOST_PINGS = 3


class Cable:
    """One machine's way to the server. As with TCP, order is kept, and what is sent during a cut waits."""

    def __init__(self, server, random, note=lambda what: None):
        self.server, self._random, self._note = server, random, note
        self.latency_s, self.trouble, self.max_payload = 0.001, 0, 2**20
        """`trouble` is the share of requests and of answers that go wrong."""
        self.on_arrival = lambda: None
        self._held, self._last_at = None, 0

    @property
    def is_cut(self):
        return self._held is not None

    def cut(self):
        self._held = self._held or []

    def mend(self):
        """The kernel may still send what a closed connection had been given."""
        held, self._held, lingers = self._held or [], None, self._random.random() < 0.5
        for connection, action, arguments in held:
            if connection.is_connected or lingers or action == connection.forget:
                self.carry(connection, action, *arguments)

    def carry(self, connection, action, *arguments):
        if self.is_cut:
            self._held.append((connection, action, arguments))
            return
        now = self.server.now()
        self._last_at = max(self._last_at + 1e-7, now + self.latency_s * self._random.random())
        self.server.at(self._last_at, action, *arguments)

    def goes_wrong(self, *ways):
        if self.trouble and self._random.random() < self.trouble:
            self._note(way := self._random.choice(ways))
            return way
        return None

    def lateness_s(self):
        return self._random.choice((0.05, 0.5, 1.9, 2.5, 6))


class SimulatedClient(Client):
    def __init__(self, cable):
        super().__init__()
        self._cable, self._arrived, self.subscriptions = cable, asyncio.Queue(), {}
        """Those that the server knows of."""

    async def connect(self, _url, error_cb=None, **_options):
        if self._cable.is_cut:
            await asyncio.sleep(2)
            raise TimeoutError
        self._status, self._error_cb, self._max_payload = Client.CONNECTED, error_cb, self._cable.max_payload
        self._current_server = SimpleNamespace(server_version="2.9.10")
        self._cable.server.connections.append(self)
        self._reading_task = asyncio.create_task(self._read())
        self._ping_interval_task = asyncio.create_task(self._ping())

    async def _read(self):
        while True:
            await self._process_msg(*await self._arrived.get())

    async def _ping(self):
        unanswered = 0
        while unanswered <= _MOST_PINGS:
            await asyncio.sleep(1)
            unanswered = unanswered + 1 if self._cable.is_cut else 0
        await self.close()

    async def close(self):
        self.hang_up()
        await super().close()

    def hang_up(self):
        self._cable.carry(self, self.forget)

    def forget(self):
        if self in self._cable.server.connections:
            self._cable.server.connections.remove(self)

    async def flush(self, timeout=None):
        await asyncio.sleep(2 * self._cable.latency_s)

    async def _send_subscribe(self, sub):
        self._cable.carry(self, self.subscriptions.__setitem__, sub._id, sub._subject)

    async def _send_unsubscribe(self, sid, limit=0):
        self._cable.carry(self, self.subscriptions.pop, sid, None)

    async def _send_publish(self, subject, reply, payload, _size, headers):
        headers = headers and {getattr(name, "value", name): value for name, value in headers.items()}
        if not (reply and self._cable.goes_wrong("request lost")):
            self._cable.carry(self, self._cable.server.publish, subject, reply, bytes(payload), headers)

    def deliver(self, message, is_answer):
        cable = self._cable
        way = is_answer and cable.goes_wrong("acknowledgement lost", "acknowledgement late", "acknowledgement doubled")
        if way in ("acknowledgement late", "acknowledgement doubled"):
            cable.server.later(cable.lateness_s(), cable.carry, self, self._arrive, message)
        if way not in ("acknowledgement late", "acknowledgement lost"):
            cable.carry(self, self._arrive, message)

    def _arrive(self, message):
        self._arrived.put_nowait(message)
        self._cable.on_arrival()
