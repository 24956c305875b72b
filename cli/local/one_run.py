"""`fuseway run`: one run on a host of its own."""

import logging
import math
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from ...actors.base import extras
from ...actors.control.workspace import Reading, read_settings
from ...actors.host import Host
from ...actors.ingress.offer import check_size, offer
from ...actors.state.catalog import Candidate, Deploy
from ...actors.state.messages import Arrival, settle
from ...engine.data.errors import Refusal
from ...engine.data.values import Json, dump_json
from ...engine.records.runs import ENDED, STATUSES
from ...storage.tables import counts, guards, runs
from ...web.base.views import run_details, stored_run
from ..terminal.output import count, note, say, state
from .flow_files import read_path, sends
from .logs import start_logging


@contextmanager
def host_for(file: Path) -> Iterator[tuple[Host, str]]:
    """Gives a host of its own, whose store is thrown away, and the name of the file's flow."""
    if file.is_dir():
        raise Refusal(400, "bad_request", f"{file} is a folder; name one flow file")
    folder, reading = read_path(file)
    errors = [str(problem) for problem in reading.problems if problem.severity == "error"]
    if errors or not reading.candidates:
        raise Refusal(400, "invalid_flow", "\n".join(errors) or f"{file} holds settings or tests, not a flow")
    own = reading.candidates[0]
    candidates = [_for_one_run(candidate) for candidate in (own, *_neighbours(folder, own))]
    change = Deploy("owner", candidates, settings=read_settings(folder, Reading()))
    start_logging(logging.WARNING)
    if change.settings:
        extras.require_for(change.settings[0])
    for candidate in candidates:
        for missing in extras.require_for_flow(candidate.flow, candidate.file):
            if candidate.flow.name == own.flow.name:
                raise Refusal(400, "invalid_flow", str(missing))
            note(str(missing))
    with tempfile.TemporaryDirectory(prefix="fuseway-run-") as data:
        host = Host(folder, Path(data), workers=(1, 1), offline=True)
        try:
            host.start(lambda: host.deployer.commit(change))
            yield host, own.flow.name
        finally:
            host.close(host.drain(grace_s=0))


def _for_one_run(candidate: Candidate) -> Candidate:
    """No more input will come, so a batch does not wait for it."""
    batch = candidate.flow.batch and candidate.flow.batch.model_copy(update={"within": 0.1})
    return candidate._replace(flow=candidate.flow.model_copy(update={"record": "full", "batch": batch}))


def _neighbours(folder: Path, own: Candidate) -> list[Candidate]:
    """The workspace's other valid flows."""
    if not sends(own.flow):
        return []
    reading = read_path(folder)[1]
    for file in dict.fromkeys(problem.file for problem in reading.problems if problem.severity == "error"):
        note(f"{file} has an error, which 'fuseway check' shows")
    return [candidate for candidate in reading.candidates if candidate.flow.name != own.flow.name]


def run(host: Host, flow: str, given: Json, on_step: Callable[[dict[str, Json]], None]) -> dict[str, Json]:
    return _follow(host, _start(host, flow, given), on_step)


def finish_others(host: Host, first: str) -> None:
    """Waits for the runs that the first one started, and says how they went."""
    flows, tell_at = host.catalog.flows, time.monotonic() + 2
    while unfinished := _unfinished(host):
        if time.monotonic() > tell_at:
            note(f"Waiting for {count(unfinished, 'other run')}; Ctrl-C ends them.")
            tell_at = math.inf
        time.sleep(0.05)
    tally: Counter[tuple[str, str, str]] = Counter()
    with host.store.reading() as tx:
        for other in (stored_run(tx, found) for found in runs.ids(tx, flows, STATUSES) if found != first):
            tally[other.flow, other.status, f": {other.error['message']}" if other.error else ""] += 1
    for (flow, status, why), number in tally.items():
        say(f"{flow}: {count(number, 'other run')} ", state(status), why, err=True)


def _unfinished(host: Host) -> int:
    """Nobody is there to resume a flow that paused itself, so once one has, only what can go on now counts."""
    if host.failure:
        raise Refusal(500, "engine_error", f"the engine failed: {host.failure!r}")
    with host.store.reading() as tx:
        paused = {flow for flow in host.catalog.flows if guards.get_pause(tx, flow)}
        return sum(
            number
            for (flow, status), number in counts.under(tx, "runs").items()
            if status not in ENDED
            and (not paused or status == "running" or (status == "queued" and flow not in paused))
        )


def _start(host: Host, flow: str, given: Json) -> str:
    deployed = host.catalog.get(flow)
    check_size(len(dump_json(given).encode()), deployed.limits.message_size, "the input")
    accepted: Future[str] = Future()
    offer(host, deployed, Arrival("manual", given, {"by": "owner"}, time.time()), settle(accepted))
    return accepted.result()


def _follow(host: Host, run_id: str, on_step: Callable[[dict[str, Json]], None]) -> dict[str, Json]:
    changed = threading.Event()
    shown, told = set[int](), False
    with host.watchers.watching(run_id, changed.set):
        while not host.failure:
            changed.clear()
            with host.store.reading() as tx:
                details = run_details(tx, host.catalog, stored_run(tx, run_id))
            ended, steps = details["status"] in ENDED, details["steps"]
            for index, step in enumerate(steps):
                entered = index + 1 < len(steps) and steps[index + 1]["depth"] > step["depth"]
                if index not in shown and (ended or entered or step["seconds"] is not None):
                    shown.add(index)
                    on_step(step)
            if ended:
                return details
            if details["waits_for_server"] and not told:
                told = True
                note("The run waits for its server (on_outage: wait), for as long as that takes; Ctrl-C ends it.")
            changed.wait(1)
    raise Refusal(500, "engine_error", f"the engine failed: {host.failure!r}")
