"""One HTTP connection. Plain webhooks take a short way past ASGI, which would cost as much as all the rest."""

import re
from collections.abc import Callable
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ..base.replies import Reply

Headers = list[tuple[bytes, bytes]]
Respond = Callable[[int, Headers, bytes], None]
TakeWebhook = Callable[[str, bytes, Headers, bytes, Respond], None]
"""Takes a flow's name, the query, the headers and the body, and later calls back with the reply."""

_OPENING = b"POST /hooks/"
_PLAIN_WEBHOOK = re.compile(rb"POST /hooks/([\w.:-]+)(?:\?([!-\"$-~]*))? HTTP/1\.1\r\n")
_NOT_PLAIN = {b"transfer-encoding", b"expect", b"upgrade", b"prefer"}
_MOST_HEAD, _MOST_QUICK_BODY = 64 * 1024, 64 * 1024
REQUEST_TIMEOUT_S, IDLE_TIMEOUT_S = 30, 75
_SLOWEST_BYTES_PER_S = 1000
_INVALID = "Invalid HTTP request received."


def _has_bare_lf(head: bytearray) -> bool:
    """Such a head may end in a way that the short way would wait past."""
    return head.count(b"\n") != head.count(b"\r\n")


class _Head:
    """The parser's callbacks, for the short way."""

    def __init__(self) -> None:
        self.headers: Headers = []
        self.plain, self.length = True, 0

    def on_header(self, name: bytes, value: bytes) -> None:
        name, value = name.lower(), value.rstrip(b" \t")
        self.headers.append((name, value))
        if name == b"content-length":
            self.length = int(value)
        elif name in _NOT_PLAIN or (name in (b"connection", b"proxy-connection") and value.lower() != b"keep-alive"):
            self.plain = False


class Connection(HttpToolsProtocol):
    """From its first request that is not a plain webhook, a connection is uvicorn's, with the bytes read so far."""

    def __init__(self, *arguments: Any, fast_path: TakeWebhook, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._fast_path = fast_path
        self._unread: bytearray | None = bytearray()
        self._head = _Head()
        self._head_parser = httptools.HttpRequestParser(self._head)
        self._target: re.Match[bytes] | None = None
        self._answering = self._last = self._in_head = self._half_closed = False
        self._receiving, self._received = True, 0
        self.quiet_since = self.loop.time()
        """When the request that is arriving began, or else when the last one was answered."""

    def data_received(self, data: bytes) -> None:
        if not self._receiving:
            self._receiving, self._received, self.quiet_since = True, 0, self.loop.time()
        self._received += len(data)
        if self._unread is None:
            self._pass_on(data)
            return
        self._unread += data
        if not self._answering:
            self._read()
        elif len(self._unread) > _MOST_HEAD:
            self.flow.pause_reading()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A sender that has closed its half may still listen, so it gets the answer to each whole request."""
        self._half_closed = True
        return self._owes_answer

    def _close_if_done(self) -> None:
        if self._half_closed and not self._owes_answer:
            self.transport.close()

    def _read(self) -> None:
        unread, head = self._unread, self._head
        assert unread is not None
        if self._target is None:
            end = unread.find(b"\r\n\r\n") + 4
            if end == 3 and len(unread) < _MOST_HEAD and _OPENING.startswith(unread[:12]) and not _has_bare_lf(unread):
                return None
            head.headers, head.length = [], 0
            if not (target := _PLAIN_WEBHOOK.match(raw := bytes(unread[:end]))) or self.flow.write_paused:
                return self._hand_over()
            try:
                self._head_parser.feed_data(raw)
            except (httptools.HttpParserError, httptools.HttpParserUpgrade):
                return self._hand_over()
            if not head.plain or head.length > _MOST_QUICK_BODY or end > _MOST_HEAD:
                return self._hand_over()
            self._target = target
        start = len(self._target.string)
        if len(unread) >= start + head.length:
            target, body = self._target, bytes(unread[start : start + head.length])
            del unread[: start + head.length]
            self._head_parser.feed_data(body)
            self._target, self._answering, self._receiving = None, True, bool(unread)
            self._fast_path(target[1].decode(), target[2] or b"", head.headers, body, self._answer)
        return None

    def _answer(self, status: int, headers: Headers, body: bytes) -> None:
        self._answering, self.quiet_since = False, self.loop.time()
        if self.transport.is_closing():
            return
        lines = map(b"%b: %b\r\n".__mod__, (*self.server_state.default_headers, *headers))
        ending = b"connection: close\r\n\r\n" if self._last else b"\r\n"
        self.transport.write(b"".join((STATUS_LINE[status], *lines, ending, body)))
        if self._last:
            self.transport.close()
        elif self._unread:
            self._read()
        if not (self._answering and len(self._unread or b"") > _MOST_HEAD) and not self.pipeline:
            self.flow.resume_reading()
        self._close_if_done()

    def _hand_over(self) -> None:
        unread, self._unread = bytes(self._unread or b""), None
        self._pass_on(unread)

    def _pass_on(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            self._parse(memoryview(data))
        except httptools.HttpParserError:
            self.logger.warning(_INVALID)
            self.send_400_response(_INVALID)
        if self._in_head and self._received > _MOST_HEAD:
            self._refuse_head()

    def _parse(self, data: memoryview) -> None:
        while True:
            try:
                return self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as offer:
                data = data[offer.args[0] :]
            self._decline_upgrade()

    def _decline_upgrade(self) -> None:
        """The parser skips the body of a request that offers an upgrade, so a new one gets the head without it."""
        start = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
        self.parser.feed_data(b"\r\n".join((start, *headers, b"", b"")))

    def _refuse_head(self) -> None:
        self.refuse(431, "head_too_big", "the request's headers are larger than 64KiB")

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def on_message_begin(self) -> None:
        self._in_head, self._receiving, self._received = True, True, self._received or 1
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > _MOST_HEAD:
            self._refuse_head()
            raise ValueError  # ends the parsing
        if self.parser.get_method() == b"CONNECT":  # an upgrade that cannot be declined
            raise ValueError
        if not self.parser.should_upgrade():
            self._in_head = False
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._receiving, self._received = False, 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self.quiet_since = self.loop.time()
        super().on_response_complete()
        self._close_if_done()

    @property
    def _owes_answer(self) -> bool:
        cycle = self.cycle
        unanswered = cycle is not None and not cycle.response_complete and not (cycle.more_body and not self.pipeline)
        return self._answering or unanswered

    @property
    def is_being_served(self) -> bool:
        """The host owes it an answer, and does not wait for it."""
        return self._owes_answer and not self.flow.write_paused

    def close_if_slow(self, now: float) -> None:
        waited_s = now - self.quiet_since
        if self.is_being_served:
            self.quiet_since = now
        elif self._receiving and waited_s > REQUEST_TIMEOUT_S + self._received / _SLOWEST_BYTES_PER_S:
            self.refuse(408, "too_slow", "the request came too slowly, so nothing was done")
        elif not self._receiving and waited_s > IDLE_TIMEOUT_S:
            self.transport.abort()

    def refuse(self, status: int, code: str, message: str) -> None:
        answered = self.cycle and self.cycle.response_started and not (self._in_head and self.cycle.response_complete)
        if self._received and not self.transport.is_closing() and not answered:
            reply, self._last = Reply({"error": {"code": code, "message": message}}), True
            self._answer(status, reply.raw_headers, bytes(reply.body))
        self.transport.abort()

    def shutdown(self) -> None:
        self._last = True
        if not self._answering:
            super().shutdown()
