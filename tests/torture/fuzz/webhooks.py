"""A connection with the webhooks' short way, against uvicorn's own and against h11, for requests in any pieces."""

import asyncio
import re
from contextlib import suppress

import h11
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from fuseway.web.ingress.connection import Connection

from .pieces import Transport, split

_PLAIN = b"POST /hooks/a?b=1 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}"
WORDS = [
    *(_PLAIN, b"\r\n", b"\r\n\r\n", b"0\r\n\r\n", b"POST /hooks/a HTTP/1.1\r\n", b"HTTP/1.0", b"GET ", b"%41"),
    *(b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n", b"Expect: 100-continue\r\n", b"Prefer: wait=1\r\n"),
    *(b"Connection: close\r\n", b"Connection: keep-alive\r\n", b"Proxy-Connection: close\r\n"),
    b"Connection: upgrade\r\nUpgrade: h2c\r\n",
]
_LOOP = asyncio.new_event_loop()


class Server:
    """Notes each whole request, and answers it with its number."""

    def __init__(self, protocol, **options):
        self.requests, self.transport, self._state = [], Transport(), ServerState()
        self.protocol = protocol(_CONFIG, self._state, {"server": self}, _LOOP, **options)
        self.protocol.connection_made(self.transport)
        self._owed = 0

    def note(self, method, path, query, headers, body):
        self.requests.append((method, body, path, query, [(name, value.strip(b" \t")) for name, value in headers]))
        return [(b"number", b"%d" % len(self.requests)), (b"content-length", b"0")]

    def take_webhook(self, flow, query, headers, body, respond):
        def answer():
            self._owed -= 1
            respond(202, reply, b"")

        reply = self.note("POST", f"/hooks/{flow}", query, headers, body)
        self._owed += 1
        _LOOP.call_soon(answer)

    async def settle(self):
        while True:
            before = len(self.requests), len(self.transport.written)
            for _ in range(3 if self._state.tasks or self._owed else 0):
                await asyncio.sleep(0)
            if before == (len(self.requests), len(self.transport.written)):
                return

    async def end(self):
        await self.settle()
        self.protocol.connection_lost(None)
        await asyncio.gather(*self._state.tasks)
        self.answered = list(map(int, re.findall(rb"\r\nnumber: (\d+)", self.transport.written)))
        self.refused = b"HTTP/1.1 400 " in self.transport.written
        return self


async def _app(scope, receive, send):
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
    if message["type"] == "http.request":
        request = (scope[part] for part in ("method", "path", "query_string", "headers"))
        headers = scope["state"]["server"].note(*request, body)
        await send({"type": "http.response.start", "status": 202, "headers": headers})
        await send({"type": "http.response.body"})


_CONFIG = uvicorn.Config(_app, ws="none", lifespan="off", interface="asgi3", log_config=None, proxy_headers=False)


async def _ours(pieces, waits):
    server = Server(Connection, fast_path=lambda *request: server.take_webhook(*request))
    for piece in pieces:
        if waits or server.transport.paused:
            await server.settle()
        if server.transport.closed:
            break
        assert not server.transport.paused, "the connection stopped reading for good"
        server.protocol.data_received(piece)
    return await server.end()


async def _uvicorns(data):
    """Each request is answered before the next byte comes, so a bad one cannot take earlier ones with it."""
    server = Server(HttpToolsProtocol)
    for piece in split(data, 4):
        server.protocol.data_received(piece)
        if (cycle := server.protocol.cycle) and not cycle.more_body:
            await server.settle()
        if server.transport.closed:
            break
    return await server.end()


def _h11s(data):
    """The method and body of each request, as far as h11 can read."""
    with suppress(h11.RemoteProtocolError):
        while data:
            reader, body = h11.Connection(h11.SERVER), b""
            reader.receive_data(data)
            request = reader.next_event()
            while isinstance(event := reader.next_event(), h11.Data):
                body += event.data
            if not isinstance(event, h11.EndOfMessage):
                return
            yield request.method.decode(), body
            data = reader.trailing_data[0]


def check(data):
    if len(data) < 3:
        return False
    waits, seed, sent = data[0] % 2, data[1], data[2:]
    ours = _LOOP.run_until_complete(_ours(split(sent, seed), waits))
    assert ours.answered == list(range(1, len(ours.answered) + 1)), "the answers are out of order"
    assert ours.refused or len(ours.answered) == len(ours.requests), "a request was taken and not answered"
    for request, strict in zip(ours.requests, _h11s(sent), strict=False):
        assert request[:2] == strict, (request, strict)
    if re.search(rb"(?i)upgrade|connect ", sent):  # uvicorn loses the body of such a request, and we do not
        return False
    theirs = _LOOP.run_until_complete(_uvicorns(sent))
    expected = theirs.requests[: len(ours.requests)] if theirs.refused else theirs.requests
    assert ours.requests == expected, (ours.requests, theirs.requests, ours.transport.written)
    return bool(ours.requests)


def samples():
    others = (
        b"",
        _PLAIN,
        b"POST /hooks/a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
        b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: keep-alive\r\n\r\n",
        _PLAIN.replace(b"Host", b"Connection: upgrade\r\nUpgrade: h2c\r\nHost"),
    )
    return [opening + _PLAIN + other + _PLAIN for other in others for opening in (b"\0\0", b"\1\2")]
