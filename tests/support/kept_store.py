"""Writes tests/stores/format-N.gz, a store with a run in every status. Run it once, when a format is new:

PYTHONPATH=tests .venv/bin/python -m support.kept_store
"""

import gzip
import tempfile
from contextlib import closing
from pathlib import Path

from fuseway.storage.layout import FORMAT

from .daemon import Daemon
from .partner import Partner

FILES = {
    "fuseway": "retention: {completed: 36500d, failed: 36500d, readings: 36500d}",
    "held": "steps: []",
    "order": """
        steps:
          - {id: visit, memory: {add: visits}}
          - store: {device: pump, values: {level: 1}}
          - {id: code, lookup: {map: codes, key: standard}}
          - http: "{{ secrets.SHOP }}/first"
          - {if: "input in ['waiting', 'cancelled']", then: [wait: {signal: go}]}
          - http: {url: "{{ secrets.SHOP }}/{{ input }}", retry: {attempts: 2, delay: 1ms}}
          - return: {visit: "{{ steps.visit }}", code: "{{ steps.code }}"}
    """,
    "late": "limits: {max_age: 1s}\nsteps: []",
}


def fill(daemon, partner):
    partner.replies["/failed"] = 503
    partner.hold("/running")
    daemon.env["FUSEWAY_SECRET_SHOP"] = partner.url
    daemon.start(**FILES)
    daemon.api("PUT", "/api/maps/codes/standard", json="V19")
    for status in ("completed", "failed", "waiting"):
        daemon.wait(daemon.trigger("order", status), status)
    daemon.post(f"/api/runs/{daemon.wait(daemon.trigger('order', 'cancelled'), 'waiting')['id']}/cancel")
    daemon.post("/api/stop", {"confirm": "STOP"})
    daemon.wait(daemon.trigger("late", "dropped"), "dropped")
    daemon.api("DELETE", "/api/stop")
    daemon.post("/api/flows/held/pause")
    daemon.trigger("held", "queued")
    daemon.trigger("order", "running")
    partner.wait("/running")
    daemon.api("PUT", "/api/credit", json={"balance": 0})
    daemon.wait(daemon.trigger("order", "paused"), "paused")
    daemon.cli("backup", "kept")
    return (daemon.root / "kept").read_bytes()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as root,
        closing(Partner()) as shop,
        closing(Daemon(Path(root), shop.url)) as host,
    ):
        stored = gzip.compress(fill(host, shop), mtime=0)
        with open(Path(__file__).parents[1] / f"stores/format-{FORMAT}.gz", "xb") as file:
            file.write(stored)
