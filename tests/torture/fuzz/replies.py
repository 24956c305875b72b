"""The HTTP client's reading of a reply, against h11, with which httpx reads one."""

import asyncio

import h11
import httpx

from fuseway.actors.worker.calls.http_connection import Connection
from fuseway.actors.worker.calls.http_reply import read_cookies, read_headers

from .pieces import Transport, split

WORDS = [
    *(b"\r\n", b"\r\n\r\n", b"0\r\n\r\n", b"HTTP/1.1 200 OK\r\n", b"HTTP/1.0 ", b"HTTP/1.1 100 Continue\r\n\r\n"),
    *(b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n", b"Connection: close\r\n", b"gzip, ", b";a=b"),
    *(b"Connection: upgrade\r\nUpgrade: h2c\r\n", b"Keep-Alive: timeout=5\r\n", b"101", b"204", b"304"),
]
_NEXT = b"HTTP/1.1 201 Created\r\nContent-Length: 4\r\n\r\nnext"
_LOOP = asyncio.new_event_loop()


def check(data):
    if len(data) < 3:
        return False
    head_only, seed, reply = data[0] % 8 == 7, data[1], data[2:]
    whole, in_pieces = (_LOOP.run_until_complete(_ours(split(reply, how), head_only)) for how in (0, seed))
    theirs = _theirs(reply, head_only)
    if theirs == "refused":  # we may take more than h11 does
        assert whole == in_pieces or None in (whole, in_pieces), (whole, in_pieces)
        return False
    assert whole == in_pieces == theirs, (whole, in_pieces, theirs)
    return True


async def _ours(pieces, head_only):
    connection, transport = Connection(), Transport()
    connection.connection_made(transport)
    reply = connection.send(b"", head_only, 2**20)
    while pieces and not reply.done():
        connection.data_received(pieces.pop(0))
    if not reply.done():
        connection.connection_lost(None)
    elif connection.is_open and not pieces:
        following = connection.send(b"", False, 2**20)
        connection.data_received(_NEXT)
        assert following.result()[::2] == (201, b"next"), "a kept connection misread its next reply"
    try:
        status, headers, body = reply.result()
    except httpx.TransportError:
        return None
    read_cookies(read_headers(headers).get("set-cookie", ""))
    return status, _comparable(headers), body


def _theirs(data, head_only):
    """None if the reply is cut short."""
    reader = h11.Connection(h11.CLIENT)
    reader.send(h11.Request(method="HEAD" if head_only else "GET", target="/", headers=[("Host", "a")]))
    reader.send(h11.EndOfMessage())
    reader.receive_data(data)
    head, body, ended = None, b"", False
    try:
        while not isinstance(event := reader.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                ended = True
                reader.receive_data(b"")
            elif isinstance(event, h11.Response):
                head = event
            elif isinstance(event, h11.Data):
                body += event.data
    except h11.RemoteProtocolError:
        return None if ended and head else "refused"
    return head.status_code, _comparable(head.headers), body


def _comparable(headers):
    """h11 rewrites the headers that frame the body."""
    named = ((name.lower(), value.strip()) for name, value in headers)
    return [header for header in named if header[0] not in (b"content-length", b"transfer-encoding")]


def samples():
    replies = (
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: a=b; c\r\n\r\nhi",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n0\r\nSum: 1\r\n\r\n",
        b"HTTP/1.1 103 Early\r\nLink: </a>\r\n\r\nHTTP/1.1 204 None\r\nKeep-Alive: timeout=5\r\n\r\n",
        b"HTTP/1.0 500 Bad\nFolded: a\n b\n\nuntil the end",
    )
    return [opening + reply for reply in replies for opening in (b"\0\1", b"\7\2")]
