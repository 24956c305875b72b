"""What the demo runs on loopback: a daemon, a flaky partner and three simulated devices."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ...engine.data.errors import Refusal
from ..client.api import Api
from ..client.discovery import find_daemon
from ..terminal.output import Failure

T = TypeVar("T")
_TIMEOUT_S = 60


class Partner(ThreadingHTTPServer):
    request_queue_size = 64  # the runs that waited for it call at once

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.keys: defaultdict[str, list[str]] = defaultdict(list)
        """The idempotency key of each call, by path."""
        self.taken: defaultdict[str, list[str]] = defaultdict(list)
        """The same, of the calls that it answered with 200."""
        self.down = {"/invoices", "/warehouse"}
        self.courier_free = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    server: Partner

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.keys[self.path].append(key := self.headers.get("Idempotency-Key", ""))
        if self.path == "/courier":
            self.server.courier_free.wait()
        if is_up := self.path not in self.server.down:
            self.server.taken[self.path].append(key)
        with suppress(OSError):  # its caller may have been killed
            self.send_response(200 if is_up else 503)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b"{}")

    def log_message(self, *_arguments: Any) -> None:
        pass


class Services(NamedTuple):
    api: Api
    partner: Partner
    folder: Path
    console_link: str


def until(find: Callable[[], T | None], what: str) -> T:
    give_up_at = time.monotonic() + _TIMEOUT_S
    while not (found := find()):
        if time.monotonic() > give_up_at:
            raise Failure(f"the demo waited in vain for {what}")
        time.sleep(0.05)
    return found


@contextmanager
def set_up(listen: str) -> Iterator[Services]:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the daemon is not left behind
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fuseway-demo-")))
        partner = stack.enter_context(Partner())
        threading.Thread(target=partner.serve_forever, daemon=True).start()
        stack.callback(partner.shutdown)
        link = stack.enter_context(_daemon(folder, listen))
        stack.callback(partner.courier_free.set)
        api = Api(lambda: find_daemon(None, (folder / ".fuseway/token").read_text().strip(), folder / ".fuseway"))
        for file in Path(__file__).with_name("flows").glob("*.yaml"):
            text = file.read_text().replace("PARTNER_URL", f"http://127.0.0.1:{partner.server_port}")
            (folder / file.name).write_text(text.replace("DAEMON_URL", api.daemon.url))
        if problems := api.post("/deploy")["problems"]:
            raise Failure(f"the demo's flows cannot be deployed here: {problems[0]['message']}")
        threading.Thread(target=_tend_beds, args=(api,), daemon=True).start()
        yield Services(api, partner, folder, link)


@contextmanager
def _daemon(folder: Path, listen: str) -> Iterator[str]:
    """Gives the console's link."""
    log, data = folder / "daemon.log", folder / ".fuseway"
    command = [sys.executable, "-P", "-m", "fuseway", "serve", folder, "--data", data, "--listen", listen]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FUSEWAY_")}
    with log.open("wb") as output, subprocess.Popen(command, stderr=output, env=environment) as process:  # type: ignore[arg-type]
        try:
            until(lambda: (data / "address").exists() or process.poll() is not None, "the daemon")
            if not (link := re.search(r"http\S+/login\?code=[\w-]+", log.read_text())):
                raise Failure(f"the daemon did not start: {log.read_text().strip().removeprefix('error: ')}")
            yield link[0]
        finally:
            process.terminate()


def _tend_beds(api: Api) -> None:
    """Each bed dries until it is told to pump."""
    moisture = {f"bed-{number}": random.uniform(30, 50) for number in (1, 2, 3)}
    with suppress(OSError, HTTPException, Refusal, Failure):  # the daemon has gone
        while True:
            for bed in moisture:
                with closing(HTTPConnection(api.daemon.url.partition("//")[2], timeout=_TIMEOUT_S)) as connection:
                    connection.request(
                        "POST", f"/devices/{bed}/messages", json.dumps({"moisture": round(moisture[bed])})
                    )
                    connection.getresponse().read()
                    connection.request("GET", f"/devices/{bed}/commands")
                    commands = json.load(connection.getresponse())["items"]
                    for command in commands:
                        connection.request("DELETE", f"/devices/{bed}/commands/{command['id']}")
                        connection.getresponse().read()
                moisture[bed] += 25 if commands else -random.uniform(0, 3)
            time.sleep(2)
