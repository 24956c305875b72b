"""A real `fuseway serve` in a folder of its own."""

import json
import os
import signal
import ssl
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import httpx

from .preloaded import Forked, can_fork
from .waiting import PATIENCE_S, until

ENDED = ("completed", "failed", "cancelled", "dropped")
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares each client the loading of certificates
_BEFORE_IMPORTS = ("clock", "limit", "not_installed")
_PLANT = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); import support.faults as f; f.plant_all"


class Daemon:
    usual_options = ("--workers", "1")
    forks = False
    """The suite sets it. A benchmark, or a test of the start itself, needs an interpreter of its own."""

    def __init__(self, root, partner_url):
        self.root, self.folder, self.data = root, root / "flows", root / "data"
        self.folder.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("FUSEWAY_")}
        self.env["FUSEWAY_DATA"] = str(self.data)
        self.process = self.client = self.url = None
        self._partner_url, self._planted = partner_url, set()

    def write(self, name, text):
        """Writes a workspace file (`.yaml` if it has no suffix). PARTNER stands for the partner's URL."""
        path = self.folder / (name if "." in name else f"{name}.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self._filled(text))

    def _filled(self, text):
        return textwrap.dedent(text).replace("PARTNER", self._partner_url)

    def start(self, *options, faults=(), **files):
        """Writes `files` and serves. A restart keeps the port. `faults` are from `support.faults`."""
        for name, text in files.items():
            self.write(name, text)
        address = self.data / "address"
        address.unlink(missing_ok=True)
        listen = self.url.removeprefix("http://") if self.url else "127.0.0.1:0"
        prelude = ""
        if faults := [[one] if isinstance(one, str) else one for one in faults]:
            self._planted.update(name for name, *_ in faults)
            (self.root / "fired").mkdir(exist_ok=True)
            prelude = f"{_PLANT}({json.dumps(faults)!r}); "
        arguments = ["serve", self.folder, "--listen", listen, *self.usual_options, *options]
        with open(self.root / "log", "ab") as log:
            how = {"env": self.env, "cwd": self.root, "stdout": log, "stderr": log}
            if self.forks and can_fork(self.env) and not any(name in _BEFORE_IMPORTS for name, *_ in faults):
                self.process = Forked(arguments, **how, prelude=prelude)
            else:
                command = [sys.executable, "-c", prelude + "from fuseway.cli.main import main; main()", *arguments]
                self.process = subprocess.Popen(command, **how, start_new_session=True)
        until(lambda: address.exists() or self.process.poll() is not None, "the daemon to start")
        assert self.process.poll() is None, self.log
        self.url, self.token = address.read_text().strip(), (self.data / "token").read_text().strip()
        if self.client:
            self.client.close()
        self.client = self.client_for(self.token)
        return self

    def client_for(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE_S, trust_env=False, verify=_NO_TLS)

    @property
    def log(self):
        return (self.root / "log").read_text(errors="replace") if (self.root / "log").exists() else ""

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        """Gives the exit code."""
        self.signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_S)

    def restart(self, *options, **files):
        self.kill()
        return self.start(*options, **files)

    def close(self):
        if self.client:
            self.client.close()
        if self.process:
            with suppress(ProcessLookupError):
                self.kill()
        idle = [name for name in self._planted if not (self.root / "fired" / name).exists()]
        assert not idle, f"these faults never fired: {idle}"

    def api(self, method, path, expect=None, **request):
        """Gives the JSON body. The status must be `expect`, or else any 2xx."""
        reply = self.client.request(method, path, **request)
        assert reply.status_code == expect if expect else reply.is_success, (reply.status_code, reply.text)
        return reply.json()

    def get(self, path, **query):
        return self.api("GET", path, params=query or None)

    def post(self, path, body=None, expect=None):
        return self.api("POST", path, expect, json=body)

    def items(self, path, **query):
        """Every page of a list."""
        found, cursor = [], {}
        while True:
            page = self.get(path, limit=1000, **query, **cursor)
            found += page["items"]
            if not page["next"]:
                return found
            cursor = {"cursor": page["next"]}

    def deploy(self, name, text, expect=None):
        return self.api("PUT", f"/api/flows/{name}", expect, content=self._filled(text))

    def hook(self, flow, body=None, **request):
        """Gives the run's id."""
        return self.api("POST", f"/hooks/{flow}", 202, json=body, **request)["run"]

    def trigger(self, flow, body=None):
        return self.post(f"/api/flows/{flow}/runs", body, 202)["run"]

    def run(self, run):
        return self.get(f"/api/runs/{run}")

    def wait(self, run, *statuses):
        """Gives the run once it has one of these statuses, or has ended."""
        found = until(lambda: (now := self.run(run))["status"] in (*statuses, *ENDED) and now, f"the run {run}")
        assert found["status"] in (statuses or ENDED), found
        return found

    def counts(self):
        """The number of runs in each status."""
        return self.get("/api/status")["runs"]

    def settle(self):
        """Waits until nothing is queued or running, and gives `counts`."""
        return until(lambda: not (now := self.counts())["queued"] + now["running"] and now, "the runs to settle")

    def workers(self):
        return until(lambda: self.get("/api/status")["workers"], "a worker")

    def cli(self, *arguments, expect=0, **options):
        command = [sys.executable, "-m", "fuseway", *map(str, arguments)]
        if self.forks and not options and can_fork(self.env):
            with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
                process = Forked(arguments, self.env, self.root, out, err)
                try:
                    code = process.wait(PATIENCE_S)
                finally:
                    process.kill()
                out.seek(0), err.seek(0)
                done = subprocess.CompletedProcess(command, code, out.read(), err.read())
        else:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
            done = subprocess.run(command, env=self.env, cwd=self.root, text=True, timeout=PATIENCE_S, **options)
        assert done.returncode == expect and "Traceback" not in (done.stderr or ""), done
        return done
