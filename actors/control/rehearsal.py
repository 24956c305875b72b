"""Feeds a flow's recorded runs to a process that rehearses a new text, or one input to a process that tries it."""

import json
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ...engine.data.errors import Refusal
from ...engine.data.values import Json, pack
from ...engine.reading.document import read_document
from ...storage.checksums import Damaged
from ...storage.layout import Table
from ...storage.tables import flows, inputs, journals, runs
from ..base.secrets import find_secret
from ..state.catalog import Candidate, Deployed
from ..state.context import HostContext
from .workspace import environment

_PROGRAM = f"{__package__.rpartition('.')[0]}.worker.rehearsal"
_TRIAL = f"{__package__.partition('.')[0]}.testing.trial"
_PASSED_ON = ("LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONTZPATH", "TZ")  # so no secret is
_NOT_REHEARSED = ("on", "key", "batch", "rate", "overflow", "on_outage", "timeout")
_one_at_a_time, _WAIT_S = threading.Lock(), 20


def rehearse(host: HostContext, deployed: Deployed, candidate: Candidate, last: int) -> bytes:
    """Gives the report, as JSON."""
    return _ask(_PROGRAM, _frames(host, deployed, candidate, last), "try fewer runs")


def try_out(host: HostContext, candidate: Candidate, given: Json, replies: str, failing: bool) -> Json:
    """Plays a draft on one input as a flow test does, and gives what happened."""
    with host.store.reading() as tx:
        settings = tx.load(Table.META, b"settings") or ""
    around = list(host.catalog.flows), settings, environment()
    frame = candidate.flow.name, candidate.source, *around, given, replies, failing
    return json.loads(_ask(_TRIAL, [frame], "try a smaller input"))


def _ask(program: str, frames: Iterable[tuple[Any, ...]], advice: str) -> bytes:
    if not _one_at_a_time.acquire(timeout=_WAIT_S):
        raise Refusal(409, "conflict", "another rehearsal is under way; try again when it has ended")
    try:
        env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        env["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        command, pipe = [sys.executable, "-P", "-m", program], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, start_new_session=True) as process:
            assert process.stdin
            with suppress(BrokenPipeError):  # it has had enough
                for frame in frames:
                    process.stdin.write(pack(frame))
            report = process.communicate()[0]
    finally:
        _one_at_a_time.release()
    if process.returncode:
        message = f"the rehearsal's process took too long or died (exit {process.returncode}); {advice}"
        raise Refusal(503, "rehearsal_failed", message)
    return report


def _frames(host: HostContext, deployed: Deployed, candidate: Candidate, last: int) -> Iterator[tuple[Any, ...]]:
    """No transaction stays open while the process is waited for."""
    name, settings, new = deployed.record.name, deployed.settings, candidate.flow
    with host.store.reading() as tx:
        ids = list(islice(runs.ids(tx, [name], ["completed", "failed"], backwards=True), last))
    secrets = [secret for secret in new.secrets if find_secret(secret)]
    yield name, candidate.source, dict(settings.limits_of(new.limits)), new.config_in(settings.config), secrets
    yield "note", *_caveats(host, deployed, candidate)
    versions, left_out = Counter[int](), 0
    for run_id in ids:
        frames: list[tuple[Any, ...]] = []
        with host.store.reading() as tx, suppress(Damaged):
            run = runs.get(tx, run_id)
            if run and run.ended and run.version and run.journal_parts and run.input_kept:
                kept = inputs.get(tx, run.id), journals.get(tx, run)
                if run.version not in versions and (old := host.catalog.version(tx, name, run.version)):
                    stored = flows.get_version(tx, name, run.version)
                    source = stored.source if stored else ""
                    set_too = [secret for secret in old.secrets if find_secret(secret)]
                    frames.append(("version", run.version, source, dict(settings.limits_of(old.limits)), set_too))
                versions[run.version] += 1
                how = len(run.chain), run.generation, run.seed or host.store.seed, run.started_at or run.accepted_at
                code = run.error["code"] if run.error else None
                frames.append(("run", run.id, run.version, *kept, *how, code, run.renewed, run.names))
        left_out += not frames
        yield from frames
    if left_out:
        why = "`record: errors` and `record: minimal` keep none of a completed run, so the sample leans to failures"
        yield "note", f"{left_out} of the last {len(ids)} runs have no readable journal, and are left out. {why}."
    if older := versions.total() - versions[deployed.record.version]:
        yield "note", f"{older} of the runs ran an earlier version than the deployed one, and are compared with that."


def _caveats(host: HostContext, deployed: Deployed, candidate: Candidate) -> Iterator[str]:
    if not deployed.flow.unloadable:
        old, new = read_document(deployed.source).value, read_document(candidate.source).value
        for key in _NOT_REHEARSED:
            if old.get(key) != new.get(key):
                yield f"The change to `{key}` is not rehearsed."
    if candidate.flow.runs_python:
        yield "Python functions are not run: their recorded results are used."
    if len(host.cluster.hosts()) > 1:
        yield "Only the runs that one host keeps are rehearsed."
