"""Real NATS servers with JetStream on loopback: one, or a cluster."""

import asyncio
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException

import nats

from .programs import free_port, program
from .waiting import PATIENCE_S, until

_COUNTS = ("in_msgs", "out_msgs", "in_bytes", "out_bytes")


class NatsServers:
    def __init__(self, root, nodes=1, config="", synced=False):
        """`config` is added to each one's own. `synced` has them write to disk first, as in production, if they can."""
        self._program, self._config = program("nats-server", "nats-server"), config
        self.version = subprocess.check_output([self._program, "-v"], text=True).split()[-1] if synced else ""
        self._sync = ", sync_interval: always" if synced and not self.version.startswith("v2.9.") else ""
        self._folders, self._processes = [root / f"n{node}" for node in range(nodes)], {}
        free = set()
        while len(free) < 3 * nodes:
            free.add(free_port())
        self.ports, self._monitors, self._routes = ([free.pop() for _ in range(nodes)] for _ in range(3))
        self.urls = [f"nats://127.0.0.1:{port}" for port in self.ports]
        try:
            for node in range(nodes):
                self._launch(node)
            self.ready()
        except BaseException:
            self.close()
            raise

    def start(self, node):
        """Starts a killed server on its old ports and store."""
        self._launch(node)
        self.ready()

    def kill(self, node):
        process = self._processes.pop(node)
        process.kill()
        process.wait()

    def manage(self, work):
        """Gives `work` a JetStream client, as an operator has one."""

        async def connected():
            async with await nats.connect(self.urls[0]) as client:
                return await work(client.jetstream())

        with ThreadPoolExecutor(1) as thread:  # a browser test may have left a loop running in this one
            return thread.submit(asyncio.run, connected()).result()

    def edit_stream(self, name, **changes):
        async def edit(js):
            await js.update_stream((await js.stream_info(name)).config, **changes)

        self.manage(edit)

    def close(self):
        for node in list(self._processes):
            self.kill(node)

    def ready(self):
        """Waits until the live servers answer and, if they are a majority, follow one leader."""
        until(lambda: all(self._is_listening(node) for node in self._processes), "NATS to start")
        if 2 * len(self._processes) > len(self.ports):
            until(lambda: self.leaders()["meta"] is not None, "JetStream to elect a leader")

    def leaders(self):
        """`{"meta": node, "streams": {name: node}}`, with None where there is no live leader."""
        reports = {node: self._ask(node, "/jsz?accounts=true&streams=true") or {} for node in self._processes}
        alone, streams = len(self.ports) == 1, {}
        for node, report in reports.items():
            for account in report.get("account_details") or ():
                for stream in account.get("stream_detail") or ():
                    if alone or (stream.get("cluster") or {}).get("leader") == f"n{node}":
                        streams[stream["name"]] = node
                    streams.setdefault(stream["name"], None)
        followed = {report.get("meta_cluster", {}).get("leader") for report in reports.values()}
        return {"meta": next((node for node in reports if alone or followed == {f"n{node}"}), None), "streams": streams}

    def unhealthy(self, patience_s=10):
        """The live servers that do not say within this time that they are up to date."""
        left, give_up_at = list(self._processes), time.monotonic() + patience_s
        while (left := [node for node in left if not self._is_healthy(node)]) and time.monotonic() < give_up_at:
            time.sleep(0.1)
        return left

    def _is_healthy(self, node):
        return (self._ask(node, "/healthz", 2) or {}).get("status") == "ok"

    def traffic(self):
        """`{in_msgs, out_msgs, in_bytes, out_bytes}` of the live servers' clients, past and present. In is to NATS."""
        clients = [client for node in self._processes for client in self._ask(node, "/connz?state=all")["connections"]]
        return {count: sum(client[count] for client in clients) for count in _COUNTS}

    def _launch(self, node):
        folder = self._folders[node]
        folder.mkdir(parents=True, exist_ok=True)
        lines = [
            f"server_name: n{node}",
            f'listen: "127.0.0.1:{self.ports[node]}"',
            f'http: "127.0.0.1:{self._monitors[node]}"',
            f'jetstream {{store_dir: "{folder}"{self._sync}}}',
        ]
        if len(self.ports) > 1:  # a client that was told of the other servers could go round its proxies
            routes = json.dumps([f"nats://127.0.0.1:{port}" for port in self._routes])
            listen = f'listen: "127.0.0.1:{self._routes[node]}"'
            lines.append(f"cluster {{name: test, {listen}, routes: {routes}, no_advertise: true}}")
        (folder / "conf").write_text("\n".join([*lines, self._config, ""]))
        with open(folder / "log", "wb") as log:
            self._processes[node] = subprocess.Popen([self._program, "-c", folder / "conf"], stdout=log, stderr=log)

    def _is_listening(self, node):
        log = (self._folders[node] / "log").read_text()
        assert self._processes[node].poll() is None, log
        return "Server is ready" in log

    def _ask(self, node, path, timeout=PATIENCE_S):
        connection = HTTPConnection("127.0.0.1", self._monitors[node], timeout=timeout)
        try:
            connection.request("GET", path)
            return json.load(connection.getresponse())
        except (OSError, HTTPException):
            return None
        finally:
            connection.close()
