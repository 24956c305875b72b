"""A daemon, a sink for its calls and a source of load, all on loopback."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

import httptools

from support.nats_servers import NatsServers

PATIENCE_S = 120
CONNECTIONS = 64
BODY = '{"id": "%s", "device": "d17", "temp": 21.5, "pad": "' + "x" * 235 + '"}'
RAISED_LIMITS = "limits: {runs_per_minute: 10000000, concurrent_runs: 128, waiting_runs: 100000}"
_CLUSTER_LIMITS = "limits: {runs_per_minute: 10000000, waiting_runs: 1000000, max_age: 1h}"
_DATA_STEPS = """
on: {webhook: {}}
steps:
  - set: {f: "{{ input.temp * 9 / 5 + 32 }}"}
  - if: input.temp > 20
    then:
      - set: {level: "{{ 'high' if vars.f > 70 else 'low' }}"}
      - set: {label: "{{ input.device }}:{{ vars.level }}"}
      - set: {out: {id: "{{ input.id }}", f: "{{ vars.f }}", label: "{{ vars.label }}"}}
"""


def flows_for(sink):
    def call(number, body):
        return f'- http: {{url: "{sink.url}?id={{{{ input.id }}}}&n={number}", json: "{{{{ {body} }}}}"}}\n'

    return {
        "data.yaml": _DATA_STEPS,
        "pipeline.yaml": f"{_DATA_STEPS}      {call(1, 'vars.out')}",
        "calls.yaml": "on: webhook\nsteps:\n" + "".join(call(number, "input") for number in (1, 2, 3)),
        "python.yaml": "on: webhook\nsteps:\n"
        + "- python: {call: 'units:warmer', args: {c: '{{ input.temp }}'}}\n" * 3,
        "units.py": "def warmer(c):\n    return c + 1\n",
    }


class Sink:
    """Answers every call with 200, and notes when each arrived."""

    def __init__(self, delay_s=0):
        self.arrivals, self.urls, self.delay_s = [], [], delay_s
        self._port = 0

    async def start(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _SinkConnection(self), "127.0.0.1", self._port, backlog=4096
        )
        self._port, self.down = self._server.sockets[0].getsockname()[1], False
        self.url = f"http://127.0.0.1:{self._port}/sink"
        return self

    async def stop(self):
        """New connections are refused, and open ones are cut at their next request."""
        self.down = True
        self._server.close()

    async def wait(self, count):
        await until(lambda: len(self.arrivals) >= count)


class _SinkConnection(asyncio.Protocol):
    def __init__(self, sink):
        self._sink, self._parser = sink, httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._transport.abort() if self._sink.down else self._parser.feed_data(data)

    def on_url(self, url):
        self._sink.urls.append(url)

    def on_message_complete(self):
        self._sink.arrivals.append(time.time())
        if self._sink.delay_s:
            asyncio.get_running_loop().call_later(self._sink.delay_s, self._answer)
        else:
            self._answer()

    def _answer(self):
        if not self._transport.is_closing():
            self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


class Connection(asyncio.Protocol):
    """One request at a time; `post` gives its status."""

    def connection_made(self, transport):
        self.transport, self._parser = transport, httptools.HttpResponseParser(self)

    def post(self, path, body):
        self._reply = asyncio.get_running_loop().create_future()
        head = f"POST {path} HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        self.transport.write(f"{head}\r\n\r\n{body}".encode())
        return self._reply

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_complete(self):
        if not self._reply.cancelled():
            self._reply.set_result(self._parser.get_status_code())


class Daemon:
    def __init__(self, root, options):
        self.root, self._options = root, options

    def start(self):
        address = self.root / "data" / "address"
        address.unlink(missing_ok=True)
        command = [sys.executable, "-m", "fuseway", "serve", "flows", "--data", "data", "--listen", "127.0.0.1:0"]
        with open(self.root / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*command, *self._options], cwd=self.root, stderr=log, start_new_session=True
            )
        while not address.exists():
            assert self.process.poll() is None, (self.root / "log").read_text()
            time.sleep(0.01)
        self.url, self.token = address.read_text().strip(), (self.root / "data" / "token").read_text().strip()

    def api(self, method, path, body=None):
        request = urllib.request.Request(
            self.url + path, body, method=method, headers={"Authorization": f"Bearer {self.token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
            return json.load(reply)

    async def connect(self):
        port = int(self.url.rpartition(":")[2])
        return (await asyncio.get_running_loop().create_connection(Connection, "127.0.0.1", port))[1]

    async def send(self, flow, numbers, connections=CONNECTIONS, may_be_refused=False):
        """Posts one webhook for each number, as fast as they are acknowledged."""
        numbers = iter(numbers)

        async def client():
            connection = await self.connect()
            try:
                for number in numbers:
                    status = await connection.post(f"/hooks/{flow}", BODY % number)
                    assert status == 202 or (may_be_refused and status == 429), status
            finally:
                connection.transport.close()

        await asyncio.gather(*(client() for _ in range(connections)))

    def runs(self):
        """This host's own."""
        if not hasattr(self, "_own_status"):
            cluster = self.api("GET", "/api/status")["cluster"]
            self._own_status = f"/api/status?host={cluster['host']}" if cluster else "/api/status"
        return self.api("GET", self._own_status)["runs"]

    async def rate(self, flow, count):
        """Runs a second, from the first send until the last has completed on disk."""
        completed, began = self.runs()["completed"] + count, time.monotonic()
        await self.send(flow, range(count))
        async with asyncio.timeout(PATIENCE_S):
            while (await asyncio.to_thread(self.runs))["completed"] < completed:
                await asyncio.sleep(0.03)
        return count / (time.monotonic() - began)

    def file_megabytes(self):
        return (self.root / "data" / "data.mdb").stat().st_size / 1e6

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def serving(files, *options):
    with tempfile.TemporaryDirectory(prefix="fuseway-bench-") as root:
        os.mkdir(f"{root}/flows")
        for name, text in files.items():
            Path(root, "flows", name).write_text(text)
        daemon = Daemon(Path(root), options)
        daemon.start()
        try:
            yield daemon
        except BaseException:
            time.sleep(0.5)  # a traceback is logged after its 500
            print((daemon.root / "log").read_text()[-3000:], file=sys.stderr)
            raise
        finally:
            daemon.kill()


@asynccontextmanager
async def cluster(size, limits=_CLUSTER_LIMITS, **flows):
    """Three NATS servers, and the hosts a, b and c, or the first of them."""
    with (
        tempfile.TemporaryDirectory() as root,
        closing(NatsServers(Path(root), 3, synced=True)) as nats,
        ExitStack() as stack,
    ):
        files = {f"{name}.yaml": text for name, text in flows.items()}
        settings = (f"{limits}\ncluster: {json.dumps({'nats': nats.urls, 'host': name})}" for name in "abc"[:size])
        hosts = [stack.enter_context(serving(files | {"fuseway.yaml": text}, "--workers", "1")) for text in settings]
        await until(lambda: all(_hosts_up(host) == size for host in hosts))
        yield nats, hosts


def _hosts_up(host):
    return sum(other["state"] == "up" for other in host.api("GET", "/api/hosts")["items"])


async def home_of(flow, hosts):
    def name():
        return hosts[0].api("GET", f"/api/flows/{flow}")["home"]

    await until(name)
    return hosts["abc".index(name())]


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.02)


def percentile(values, percent):
    return sorted(values)[min(len(values) * percent // 100, len(values) - 1)]


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def processes_of(daemon):
    found = [daemon.process.pid]
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            found += [int(pid)] * (int(_stat(pid)[1]) == daemon.process.pid)
    return found


def cpu_seconds(daemon):
    return sum(int(ticks) for pid in processes_of(daemon) for ticks in _stat(pid)[11:15]) / os.sysconf("SC_CLK_TCK")


def megabytes(daemon, kind, only_host=False):
    total = 0
    for pid in [daemon.process.pid] if only_host else processes_of(daemon):
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition(f"\n{kind}:")[2].split()[0])
    return total * 1024 / 1e6
