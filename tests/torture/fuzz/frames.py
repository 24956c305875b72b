"""What a worker sends to the host."""

import tempfile
from contextlib import closing
from pathlib import Path

from fuseway.actors.ingress.offer import offer
from fuseway.actors.state.catalog import Candidate, Deploy
from fuseway.actors.transitions.intake.compose import Arrival
from fuseway.actors.worker.run_world import RunWorld
from fuseway.engine.data.values import pack
from fuseway.engine.flows.loader import load_flow
from fuseway.engine.settings.workspace import Settings
from fuseway.storage.tables import runs
from fuseway.testing.stage import Stage
from fuseway.testing.virtual_time import VirtualClock

PLAIN = "steps: [memory: {add: n}]"
VICTIM = Deploy("owner", [Candidate(load_flow(PLAIN, name), PLAIN, None) for name in ("victim", "bystander")])


def check(data):
    """The bytes come from a worker that holds a run. The host must live on, and another flow must still run."""
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        VirtualClock(1_900_000_000).installed() as clock,
        closing(Stage(Path(folder), Path(folder), Settings(), clock)) as stage,
    ):
        stage.start(VICTIM, RunWorld)
        accepted = []
        for flow in ("victim", "bystander"):
            arrival = Arrival("manual", None, {}, clock.wall)
            offer(stage.host, stage.host.catalog.get(flow), arrival, lambda run, _error: accepted.append(run))
            for _ in range(1000):
                if not (due := [player for patience, player in stage.waiting() if patience <= 0]):
                    break
                due[0].turn()
                if data and (holder := next((worker for worker in stage.pool.workers if worker.leases), None)):
                    holder.wire.write(data)
                    holder.kill()
                    data = b""
            clock.advance(2)
        with stage.host.store.reading() as tx:
            assert runs.get(tx, accepted[1]).status == "completed"


def samples():
    run = f"{1_900_000_000_000 << 20:016x}00000000"
    record = ["0#~0", 3, 0, "memory", 0, 0, None]
    memory = {"operation": "add", "key": "n", "value": 1, "default": None, "ttl_s": None}
    return [
        pack(["report", run, 1, 0, [pack(record), 1, [["fan_out", "a"]]], ["completed", 1, None, None, None]]),
        pack(["report", run, 1, 0, [b"", 0, []], ["waiting", None, None, 1.9e9, {"0 host": 1.9e9}]]),
        pack(
            [
                "report",
                run,
                1,
                0,
                [b"", 0, []],
                ["failed", None, {"code": "a", "message": "b", "step": "c"}, None, None],
            ]
        ),
        pack(["effect", run, 1, 1, [b"", 0, []], ["memory", record, "0", memory, 1]]),
        pack(["breaker_admits", run, 1, 1, "victim", "0 host", 1.0, [1.9e9, 0, True, False]]),
        pack(["breaker_note", run, 1, 1, "victim", "0 host", True, False, 1.9e9]),
        pack(["suspended", run, 1]) + pack(["expired", run, 1]),
        pack(["function", run, 1, 1, None, "victim", "a:b", pack({}), [run, "victim", 1, "key", 1, ""], 1.0]),
        pack(["answer", 1, pack(record)]) + pack(["loaded", 1]) + pack(["beat", False, False]),
    ]
