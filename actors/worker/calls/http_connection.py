"""One HTTP/1.1 connection, which carries one request and its reply at a time."""

import asyncio
import math
import re
import select
import ssl
from typing import TYPE_CHECKING, cast

import httptools
import httpx

if TYPE_CHECKING:
    from .http_odd_reply import TolerantParser

MAX_HEAD = 2**17
_SAVED_AT_ONCE = 2**20
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
_KEPT_FOR = re.compile(rb'timeout\s*=\s*"?([0-9]{1,9})', re.IGNORECASE)
_MAX_WIRE_BYTES_PER_BODY_BYTE = 8  # chunks of one byte take six


Response = tuple[int, list[tuple[bytes, bytes]], bytes]
"""The status, the headers, and the body as it travelled."""


class ReplyTooBig(httpx.TransportError):
    """The body went past the caller's limit, and was not read to its end."""


class HeadTooBig(httpx.TransportError):
    """What surrounds the body (headers, 1xx replies, chunk extensions, trailers) went past MAX_HEAD."""


class NoReply(httpx.ReadError):
    """The connection ended before the first byte of a reply."""


class Connection(asyncio.Protocol):
    """The `on_…` methods are the parser's callbacks. They only take notes, on which `data_received` acts."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.idle_since = 0.0
        self.allowed_by: object = None
        self.kept_for_s = math.inf  # as the server's Keep-Alive says
        self.proxy_headers: bytes | None = None  # set if a proxy reads the requests
        self.is_writable = True
        self.is_full = False  # reading waits for `take`
        self._change: asyncio.Future[None] | None = None
        self._tunnels = False
        self._tls: ssl.SSLObject | None = None
        self._parser: httptools.HttpResponseParser | TolerantParser | None = None
        self._poll = select.poll()
        self._reply: asyncio.Future[Response] | None = None
        self._closed = False
        self._reset(head_only=False, limit=0, saved_limit=0)

    def _reset(self, head_only: bool, limit: int, saved_limit: int) -> None:
        self._head_only, self._limit, self._saved_limit = head_only, limit, saved_limit
        self._raw: list[bytes] | None = []  # while the reply can still be read anew
        self._status = 0  # until the head of the final reply is complete
        self._headers: list[tuple[bytes, bytes]] = []
        self._chunks: list[bytes] = []
        self._received = self._body_size = self._taken = 0
        self._length: int | None = None
        self._complete = self._keep_alive = self._saving = False

    def send(self, message: bytes, head_only: bool, limit: int, saved_limit: int = 0) -> asyncio.Future[Response]:
        """Writes a request. The future gives the whole reply, or an httpx.TransportError.

        With `saved_limit`, the body of a 2xx may be that large, and the reply holds only what `take` has left.
        """
        if self._closed or self._transport.is_closing():
            raise NoReply("the server closed the connection before the request was sent")
        self._reset(head_only, limit, saved_limit)
        if self._parser is None:
            self._parser = httptools.HttpResponseParser(self)
            self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # small devices send bare LF
        self._reply = reply = asyncio.get_running_loop().create_future()
        self._transport.write(message)
        return reply

    def write(self, piece: bytes) -> None:
        """More of the request's body."""
        if not self._closed and not self._transport.is_closing():
            self._transport.write(piece)

    def take(self) -> bytes:
        """What has come of a body that is being saved."""
        data, self._raw = b"".join(self._chunks), None
        self._chunks.clear()
        self._taken, self.is_full = self._body_size, False
        if not self._closed:
            self._transport.resume_reading()
        return data

    def change(self) -> asyncio.Future[None]:
        """Is done when the connection becomes writable or full, or the reply has ended."""
        self._change = asyncio.get_running_loop().create_future()
        return self._change

    def tunnel(self, message: bytes) -> asyncio.Future[Response]:
        """Sends a CONNECT, after which the connection stays open whatever the reply's headers say."""
        self._tunnels = True
        return self.send(message, head_only=True, limit=0)

    async def secured(self, context: ssl.SSLContext, name: str) -> "Connection":
        """The connection that takes this one's place."""
        if self._closed or self._transport.is_closing():
            raise ConnectionResetError
        inner = Connection()
        inner._transport = self._transport  # for `close`, if the server speaks before it is asked
        transport = await asyncio.get_running_loop().start_tls(self._transport, inner, context, server_hostname=name)
        if transport is None:
            raise ConnectionResetError
        inner.connection_made(transport)
        return inner

    @property
    def status(self) -> int:
        """Of a reply that broke off or could not be read, or 0."""
        line = None if self._status else _STATUS_LINE.match(b"".join((self._raw or [])[:12]))
        return int(line[1]) if line else self._status

    @property
    def is_open(self) -> bool:
        return not self._closed

    def is_quiet(self) -> bool:
        """Asks the socket, because a busy loop may not have seen the server hang up, and a POST is not sent twice."""
        return not self._closed and not self._transport.is_closing() and not self._poll.poll(0)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._tls = transport.get_extra_info("ssl_object")
        socket = transport.get_extra_info("socket")
        if socket is not None and socket.fileno() >= 0:  # a TLS peer may have hung up already
            self._poll.register(socket.fileno(), select.POLLIN)

    def pause_writing(self) -> None:
        self.is_writable = False

    def resume_writing(self) -> None:
        self.is_writable = True
        self._note_change()

    def data_received(self, data: bytes) -> None:
        if self._reply is None or self._parser is None:
            self.close()  # nothing was asked, so the next reply could not be told from this
            return
        self._received += len(data)
        if self._raw is not None:
            self._raw.append(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._keep_alive = False
            if not self._complete:
                if self._raw and isinstance(self._parser, httptools.HttpResponseParser):
                    self._read_anew(b"".join(self._raw))
                else:
                    cause = error if isinstance(error, httptools.HttpParserError) else "it switches protocols"
                    self._fail(httpx.RemoteProtocolError(f"the reply is not valid HTTP ({cause})"))
                return
        if self._body_size > self._limit or (self._status and not self._complete and self._declared() > self._limit):
            self._fail(ReplyTooBig("the body is too large"))
        elif self._received > MAX_HEAD + self._body_size * _MAX_WIRE_BYTES_PER_BODY_BYTE:
            self._fail(HeadTooBig("the headers are too large"))
        elif self._complete:
            self._finish()
        elif self._saving and not self.is_full and self._body_size - self._taken >= _SAVED_AT_ONCE:
            self.is_full = True
            self._transport.pause_reading()
            self._note_change()

    def _read_anew(self, received: bytes) -> None:
        from .http_odd_reply import TolerantParser

        self._reset(self._head_only, self._limit, self._saved_limit)
        self._parser = TolerantParser(self._on_head, self.on_body, self.on_message_complete, MAX_HEAD)
        self.data_received(received)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._parser = None
        if self._reply is None:
            return
        if not self._received:
            why = f" ({exc.reason})" if isinstance(exc, ssl.SSLError) else ""  # such as a missing client certificate
            self._fail(NoReply(f"the server closed the connection without a reply{why}"))
        elif self._status and exc is None and self._ends_at_close():
            if self._tls is None or _was_shut_down(self._tls):
                self._finish()
            else:
                self._fail(httpx.ReadError("the reply has no length and TLS was not closed, so it may be cut short"))
        else:
            self._fail(httpx.ReadError("the connection ended in the middle of the reply"))

    def on_message_begin(self) -> None:
        if self._complete:
            self._keep_alive = False

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:  # trailers are dropped
            self._headers.append((name, value))
            if len(name) == 10 and name.lower() == b"keep-alive" and (kept := _KEPT_FOR.search(value)):
                self.kept_for_s = int(kept[1])
            elif len(name) == 17 and b"\t" in value and name.lower() == b"transfer-encoding":
                raise ValueError  # this parser would take the chunks' sizes for body, so the other must read it

    def on_headers_complete(self) -> None:
        assert isinstance(self._parser, httptools.HttpResponseParser)
        if self._status:
            return
        status = self._parser.get_status_code()
        if status < 200:
            self._headers.clear()
            return
        self._keep_alive = self._parser.should_keep_alive()
        self._on_head(status, self._headers)

    def _on_head(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        self._status, self._headers = status, headers
        if self._saved_limit and status < 300:
            self._saving, self._limit = True, self._saved_limit
        if self._head_only or status in (204, 304):
            self._complete = True
            self._head_only = True

    def on_body(self, chunk: bytes) -> None:
        if self._complete:
            self._keep_alive = False
        else:
            self._body_size += len(chunk)
            self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._status:
            self._complete = True

    def header(self, wanted: bytes) -> bytes:
        return b",".join(value for name, value in self._headers if name.lower() == wanted).strip()

    def _declared(self) -> int:
        """The Content-Length, which the parser has checked, or -1."""
        if self._length is None:
            self._length = int(self.header(b"content-length") or -1)
        return self._length

    def _ends_at_close(self) -> bool:
        return self._declared() < 0 and not self.header(b"transfer-encoding").lower().endswith(b"chunked")

    def _finish(self) -> None:
        reply, self._reply = self._reply, None
        if reply is not None and not reply.done():
            reply.set_result((self._status, self._headers, b"".join(self._chunks)))
        self._chunks.clear()
        self._raw = None
        if self._change:
            self._note_change()
        if self._head_only:
            self._parser = None  # it may be waiting for the body that the headers describe
        if self._closed or self._tunnels:
            return
        # A server that answered before it had read the whole request would take the rest for the next one.
        if not self._keep_alive or self.is_full or self._transport.get_write_buffer_size():
            self.close()

    def _fail(self, error: httpx.TransportError) -> None:
        reply, self._reply = self._reply, None
        if reply is not None and not reply.done():
            reply.set_exception(error)
        self.close()
        self._note_change()

    def _note_change(self) -> None:
        change, self._change = self._change, None
        if change and not change.done():
            change.set_result(None)


def _was_shut_down(tls: ssl.SSLObject) -> bool:
    """The event loops tell a peer's close_notify from a cut connection to no one, but OpenSSL remembers it."""
    try:
        return not tls.read(1)
    except ssl.SSLError as error:
        return isinstance(error, ssl.SSLZeroReturnError)
