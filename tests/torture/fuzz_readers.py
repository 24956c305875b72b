"""Coverage-guided fuzzing of what parses outside input. Any exception but a reader's own refusal is a finding."""

import gzip
import logging
import sys
import tempfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fuseway"]):
    from fuseway.actors.ingress.offer import offer
    from fuseway.actors.state.catalog import Candidate, Deploy
    from fuseway.actors.transitions.intake.compose import Arrival
    from fuseway.actors.worker.run_world import RunWorld
    from fuseway.engine.data import bodies, units
    from fuseway.engine.data.errors import Refusal, StepError
    from fuseway.engine.data.values import dump_json, pack, to_value
    from fuseway.engine.expressions.plain_scope import PlainScope
    from fuseway.engine.flows import lint
    from fuseway.engine.flows.loader import Site, load_flow
    from fuseway.engine.reading.document import InvalidDocument, decode
    from fuseway.engine.settings.workspace import Settings, load_settings
    from fuseway.storage.tables import runs
    from fuseway.testing.cases import load_suite
    from fuseway.testing.stage import Stage
    from fuseway.testing.virtual_time import VirtualClock

ROOT = Path(__file__).parents[2]
LABELS = ("", "application/json", "application/x-www-form-urlencoded", "multipart/form-data; boundary=B", "text/plain")
PLAIN = "steps: [memory: {add: n}]"
VICTIM = Deploy("owner", [Candidate(load_flow(PLAIN, name), PLAIN, None) for name in ("victim", "bystander")])


def read_flow(data):
    for load in (load_settings, load_suite) if data[:1] == b"#" else ():
        with suppress(InvalidDocument):
            load(decode(data))
    with suppress(InvalidDocument):
        flow = load_flow(decode(data), "fuzzed", Site(Settings()))
        lint.Linter([flow], Site(Settings(public_url="https://a.test")), bool, str).warnings(flow, decode(data))
        for template in (template for step in flow.all_steps() for _, template in step.templates()):
            with suppress(StepError):
                to_value(template.render(PlainScope({"input": {"qty": 3, "price": 1.5, "lines": [{"net": "1"}]}}, 0)))


def read_units(data):
    for parse in (units.parse_duration, units.parse_size, units.parse_rate, units.parse_time):
        with suppress(ValueError):
            parse(data.decode(errors="replace"))


def read_body(data):
    choice, label, body = data[:1] or b"\0", *data[1:].partition(b"\0")[::2]
    label = LABELS[choice[0] % len(LABELS)] + label.decode("latin-1")
    with suppress(Refusal):
        body = bodies.decompress(body, "gzip", 2**18) if choice[0] > 127 else body
        dump_json(bodies.read_body(body, label)).encode()
    pack(bodies.read_reply(body, label))


def read_frames(data):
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


def _frames():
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
        pack(["function", run, 1, 1, "victim", "a:b", pack({}), [run, "victim", 1, "key", 1, ""], 1.0]),
        pack(["answer", 1, pack(record)]) + pack(["loaded", 1]) + pack(["beat", False, False]),
    ]


def _files():
    return [file.read_bytes() for folder in ("examples", "cli") for file in (ROOT / folder).rglob("*.yaml")]


def _bodies():
    part = b'--B\r\nContent-Disposition: form-data; name="a"; filename="b"\r\n\r\n1\r\n--B--\r\n'
    return [
        b'\1\0{"a": [1.5, "\\u00e9"]}',
        b"\2\0a=1&a=%C3",
        b"\3\0" + part,
        b"\4; charset=utf-16\0ab",
        b"\x83\0" + gzip.compress(b"[]"),
    ]


TARGETS = {
    "flows": (read_flow, _files),
    "units": (read_units, partial(list, [b"1h 30 min", b"2.5 MiB", b"5 per 10s", b"2027-01-31T09:00:00+01:00"])),
    "bodies": (read_body, _bodies),
    "frames": (read_frames, _frames),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: bin/fuzz {'|'.join(TARGETS)}|api [SECONDS]")
    (target, samples), seconds = TARGETS[sys.argv[1]], (*sys.argv, 60)[2]
    logging.disable()
    corpus = tempfile.mkdtemp(prefix="fuseway-fuzz-")
    for number, sample in enumerate(samples()):
        Path(corpus, str(number)).write_bytes(sample)
    atheris.Setup(
        [sys.argv[0], corpus, f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={corpus}-"], target
    )
    atheris.Fuzz()
