"""An HTTP server on loopback that stands for the other side of a flow's calls."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from .waiting import until


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def key(self):
        return self.headers.get("idempotency-key")

    @property
    def json(self):
        return json.loads(self.body)


class Partner:
    """Answers 200 `{"ok": true}`, unless `replies[path]` says otherwise.

    A reply is a status, `(status, json)`, `(status, json, headers)`, or a function of the Call that gives one.
    """

    def __init__(self):
        self.calls, self.replies, self._gates = [], {}, {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.partner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def to(self, path):
        return [call for call in self.calls if call.path == path]

    def wait(self, path, count=1):
        until(lambda: len(self.to(path)) >= count, f"{count} calls to {path}")
        return self.to(path)

    def hold(self, path):
        """Calls to this path are recorded, but not answered until `release`."""
        self._gates[path] = threading.Event()

    def release(self, path):
        self._gates.pop(path).set()

    def answer(self, call):
        gate = self._gates.get(call.path)
        self.calls.append(call)
        if gate:
            gate.wait()
        reply = self.replies.get(call.path, 200)
        reply = reply(call) if callable(reply) else reply
        reply = (reply, {"ok": reply < 300}) if isinstance(reply, int) else reply
        return (*reply, {})[:3]

    def close(self):
        for path in list(self._gates):
            self.release(path)
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the tests kill callers
            super().handle()

    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        status, value, extra = self.server.partner.answer(call)
        payload = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", **extra, "Content-Length": len(payload)}.items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def log_message(self, *arguments):
        pass
