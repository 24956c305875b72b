"""What the commands do without a daemon: read flow files, check them, and execute one run."""

import logging
import math
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..actors import workspace
from ..actors.admission import Arrival, offer
from ..actors.host import Host
from ..actors.hub import settle
from ..actors.secrets import find_secret
from ..actors.transitions.deploying import Candidate, Deploy, deploy
from ..actors.workspace import Reading, read_flows, read_settings, read_text
from ..engine import lint
from ..engine.document import InvalidDocument, read_document
from ..engine.errors import Refusal
from ..engine.flow import Flow
from ..engine.loader import Site
from ..engine.runs import ENDED, STATUSES
from ..engine.settings import Settings
from ..engine.units import format_size
from ..engine.values import Json, dump_json
from ..engine.wiring import Wiring
from ..storage import counts, guards, runs
from ..web.views import run_details, stored_run
from .logs import start_logging
from .output import count, note, say, state


def _files(path: Path) -> list[Path]:
    try:
        path.stat()
        return workspace.flow_files(path) if path.is_dir() else [path]
    except OSError as error:
        raise Refusal(404, "not_found", f"{error.filename}: {error.strerror}") from None


def _may_be_flow(file: Path) -> bool:
    return file.name not in workspace.SETTINGS_FILES and not workspace.is_test_file(file)


def _read(path: Path) -> tuple[Path, Reading]:
    files = [file.absolute() for file in _files(path) if path.is_dir() or _may_be_flow(file)]
    folder, reading = path.absolute() if path.is_dir() else workspace.workspace_of(path), Reading()
    settings = read_settings(folder, reading)
    read_flows(folder, files, Site(settings[0] if settings else Settings()), reading)
    reading.problems = [replace(problem, file=_shown(path, folder, problem.file)) for problem in reading.problems]
    return folder, reading


def _shown(asked: Path, folder: Path, file: str) -> str:
    return str(folder / file) if asked.is_absolute() else os.path.relpath(folder / file)


def check(paths: list[Path]) -> dict[str, Any]:
    readings = [_with_warnings(path) for path in paths]
    problems = dict.fromkeys(problem for reading in readings for problem in reading.problems)
    return {
        "flows": [candidate.flow.name for reading in readings for candidate in reading.candidates],
        "problems": [asdict(problem) for problem in problems],
    }


def _with_warnings(path: Path) -> Reading:
    folder, reading = _read(path)
    own = {candidate.flow.name: candidate.flow for candidate in reading.candidates}
    around = workspace.workspace_of(path / "flow.yaml") if path.is_dir() else folder
    sends = any(_sends(flow) for flow in own.values()) and around != path.absolute()
    others = [candidate.flow for candidate in _read(around)[1].candidates] if sends else []
    wiring = Wiring([*others, *own.values()])
    settings = (read_settings(around, Reading()) or (Settings(), ""))[0]
    for flow, _, file in reading.candidates:
        found = lint.warnings(flow, settings.limits_of(flow.limits), wiring, lambda name: bool(find_secret(name)))
        reading.problems += [replace(problem, file=_shown(path, folder, file or "")) for problem in found]
    return reading


def _sends(flow: Flow) -> bool:
    """A flow that can reach no other is spared the walk of, say, a home folder."""
    return any(step.kind in ("run_flow", "emit") for step in flow.all_steps())


def flow_files(path: Path) -> list[tuple[str, Path]]:
    """Each flow file, with its flow's name. Whether it validates is for the daemon to say."""
    return [(_name_in(file), file) for file in _files(path)]


def _name_in(file: Path) -> str:
    try:
        written = read_document(read_text(file)).value
    except InvalidDocument:
        return file.stem
    return str((isinstance(written, dict) and written.get("name")) or file.stem)


@contextmanager
def host_for(file: Path) -> Iterator[tuple[Host, str]]:
    """Gives a host of its own, whose store is thrown away, and the name of the file's flow."""
    if file.is_dir():
        raise Refusal(400, "bad_request", f"{file} is a folder; name one flow file")
    folder, reading = _read(file)
    errors = [str(problem) for problem in reading.problems if problem.severity == "error"]
    if errors or not reading.candidates:
        raise Refusal(400, "invalid_flow", "\n".join(errors) or f"{file} holds settings or tests, not a flow")
    own = reading.candidates[0]
    candidates = [
        candidate._replace(flow=candidate.flow.model_copy(update={"record": "full"}))
        for candidate in (own, *_neighbours(folder, own))
    ]
    change = Deploy("owner", candidates, settings=read_settings(folder, Reading()))
    start_logging(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="fuseway-run-") as data:
        workers = 0 if all(one.flow.runs_python for one in candidates) else 1
        host = Host(folder, Path(data), workers=workers, offline=True)
        try:
            host.start(lambda: host.hub.request(deploy, change, alone=True).result())
            yield host, own.flow.name
        finally:
            host.close(host.drain(grace_s=0))


def _neighbours(folder: Path, own: Candidate) -> list[Candidate]:
    """The workspace's other valid flows."""
    if not _sends(own.flow):
        return []
    reading = _read(folder)[1]
    for file in dict.fromkeys(problem.file for problem in reading.problems if problem.severity == "error"):
        note(f"{file} has an error, which 'fuseway check' shows")
    return [candidate for candidate in reading.candidates if candidate.flow.name != own.flow.name]


def run(host: Host, flow: str, given: Json, on_step: Callable[[dict[str, Json]], None]) -> dict[str, Json]:
    return _follow(host, _start(host, flow, given), on_step)


def finish_others(host: Host, first: str) -> None:
    """Waits for the runs that the first one started, and says how they went."""
    flows, tell_at = host.hub.catalog.flows, time.monotonic() + 2
    while unfinished := _unfinished(host):
        if time.monotonic() > tell_at:
            note(f"Waiting for {count(unfinished, 'other run')}; Ctrl-C ends them.")
            tell_at = math.inf
        time.sleep(0.05)
    tally: Counter[tuple[str, str, str]] = Counter()
    with host.hub.store.reading() as tx:
        for other in (stored_run(tx, found) for found in runs.ids(tx, flows, STATUSES) if found != first):
            tally[other.flow, other.status, f": {other.error['message']}" if other.error else ""] += 1
    for (flow, status, why), number in tally.items():
        say(f"{flow}: {count(number, 'other run')} ", state(status), why, err=True)


def _unfinished(host: Host) -> int:
    """Nobody is there to resume a flow that paused itself, so once one has, only what can go on now counts."""
    if host.failure:
        raise Refusal(500, "engine_error", f"the engine failed: {host.failure!r}")
    with host.hub.store.reading() as tx:
        paused = {flow for flow in host.hub.catalog.flows if guards.get_pause(tx, flow)}
        return sum(
            number
            for (flow, status), number in counts.under(tx, "runs").items()
            if status not in ENDED
            and (not paused or status == "running" or (status == "queued" and flow not in paused))
        )


def _start(host: Host, flow: str, given: Json) -> str:
    deployed = host.hub.catalog.get(flow)
    if len(dump_json(given).encode()) > (limit := deployed.limits.message_size):
        raise Refusal(413, "msg_too_big", f"the input is larger than the {format_size(limit)} allowed")
    accepted: Future[str] = Future()
    offer(host.hub, deployed, Arrival("manual", given, {"by": "owner"}, time.time()), settle(accepted))
    return accepted.result()


def _follow(host: Host, run_id: str, on_step: Callable[[dict[str, Json]], None]) -> dict[str, Json]:
    changed = threading.Event()
    shown: set[int] = set()
    with host.hub.watchers.watching(run_id, changed.set):
        while not host.failure:
            changed.clear()
            with host.hub.store.reading() as tx:
                details = run_details(tx, host.hub.catalog, stored_run(tx, run_id))
            ended, steps = details["status"] in ENDED, details["steps"]
            for index, step in enumerate(steps):
                entered = index + 1 < len(steps) and steps[index + 1]["depth"] > step["depth"]
                if index not in shown and (ended or entered or step["seconds"] is not None):
                    shown.add(index)
                    on_step(step)
            if ended:
                return details
            changed.wait(1)
    raise Refusal(500, "engine_error", f"the engine failed: {host.failure!r}")
