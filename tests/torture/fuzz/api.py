"""Schemathesis against a real daemon's API. A 500, a traceback or a hang is a finding."""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from support.daemon import Daemon

FLOW = "on: webhook\nsteps: [memory: {add: n}, store: {device: it, values: {n: 1}}, {if: input == 1, then: [fail: no]}]"
# Half of the requests name things that exist, or most would end at a 404.
CONFIG = """
[dictionaries.names]
values = ["it", "owner"]
[dictionaries.runs]
values = {runs}
[parameters]
"path.name" = {{dictionary = "names", probability = 0.5}}
"path.device" = {{dictionary = "names", probability = 0.5}}
"path.run" = {{dictionary = "runs", probability = 0.5}}
"""


def fuzz(daemon, seconds):
    daemon.start(it=FLOW)
    ends_at, rounds = time.monotonic() + seconds, 0
    while time.monotonic() < ends_at:
        daemon.api("DELETE", "/api/stop")
        daemon.post("/api/deploy")
        (daemon.root / "schemathesis.toml").write_text(CONFIG.format(runs=[daemon.trigger("it", n) for n in range(3)]))
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{daemon.url}/api/openapi.json"]
        options = ["-H", f"Authorization: Bearer {daemon.token}", "--checks", "not_a_server_error", "-n", "30"]
        subprocess.run([*command, *options, "--request-timeout", "20"], cwd=daemon.root, env=daemon.env, check=True)
        rounds += 1
    assert "Traceback" not in daemon.log, daemon.log
    print(f"{rounds} rounds, and no finding")


with tempfile.TemporaryDirectory(prefix="fuseway-fuzz-") as root, closing(Daemon(Path(root), "")) as host:
    try:
        fuzz(host, float((*sys.argv, 60)[2]))
    finally:
        print(host.log.partition("Traceback")[2][:6000])
