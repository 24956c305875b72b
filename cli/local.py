"""What the commands do without a daemon: read flow files, check them, and execute one run."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..actors import workspace
from ..actors.admission import offer
from ..actors.host import Host
from ..actors.hub import settle
from ..actors.transitions.deploying import Deploy, deploy
from ..actors.workspace import Reading, read_flows, read_settings, read_text
from ..engine.document import InvalidDocument, read_document
from ..engine.errors import Refusal
from ..engine.loader import Site
from ..engine.runs import ENDED
from ..engine.settings import Settings
from ..engine.units import format_size
from ..engine.values import Json, dump_json
from ..web.views import run_details, stored_run
from .logs import start_logging


def _files(path: Path) -> list[Path]:
    try:
        path.stat()
        return workspace.flow_files(path) if path.is_dir() else [path]
    except OSError as error:
        raise Refusal(404, "not_found", f"{error.filename}: {error.strerror}") from None


def _workspace_of(file: Path) -> Path:
    """The nearest folder around a flow that has settings, else the flow's own."""
    folders = (
        folder for folder in file.absolute().parents for name in workspace.SETTINGS_FILES if (folder / name).is_file()
    )
    return next(folders, file.absolute().parent)


def _read(path: Path) -> tuple[Path, Reading]:
    files = [file.absolute() for file in _files(path) if path.is_dir() or file.name not in workspace.SETTINGS_FILES]
    folder, reading = path.absolute() if path.is_dir() else _workspace_of(path), Reading()
    settings = read_settings(folder, reading)
    read_flows(folder, files, Site(settings[0] if settings else Settings()), reading)
    shown = folder if path.is_absolute() else Path(os.path.relpath(folder))
    reading.problems = [replace(problem, file=str(shown / problem.file)) for problem in reading.problems]
    return folder, reading


def check(paths: list[Path]) -> dict[str, Any]:
    readings = [_read(path)[1] for path in paths]
    problems = dict.fromkeys(problem for reading in readings for problem in reading.problems)
    return {
        "flows": [candidate.flow.name for reading in readings for candidate in reading.candidates],
        "problems": [asdict(problem) for problem in problems],
    }


def flow_files(path: Path) -> list[tuple[str, Path]]:
    """Each flow file, with its flow's name. Whether it validates is for the daemon to say."""
    return [(_name_in(file), file) for file in _files(path)]


def _name_in(file: Path) -> str:
    try:
        written = read_document(read_text(file)).value
    except InvalidDocument:
        return file.stem
    return str((isinstance(written, dict) and written.get("name")) or file.stem)


def run(file: Path, given: Json, on_step: Callable[[dict[str, Json]], None]) -> dict[str, Json]:
    """Executes one run on a host of its own, whose store is thrown away."""
    if file.is_dir():
        raise Refusal(400, "bad_request", f"{file} is a folder; name one flow file")
    folder, reading = _read(file)
    errors = [str(problem) for problem in reading.problems if problem.severity == "error"]
    if errors or not reading.candidates:
        raise Refusal(400, "invalid_flow", "\n".join(errors) or f"{file} holds settings, not a flow")
    start_logging(logging.WARNING)
    with tempfile.TemporaryDirectory(prefix="fuseway-run-") as data:
        host = Host(folder, Path(data), workers=0 if reading.candidates[0].flow.runs_python else 1)
        try:
            host.start(lambda: host.hub.request(deploy, Deploy("owner", reading.candidates), alone=True).result())
            return _follow(host, _start(host, reading.candidates[0].flow.name, given), on_step)
        finally:
            host.close(host.drain(grace_s=0))


def _start(host: Host, flow: str, given: Json) -> str:
    deployed = host.hub.catalog.get(flow)
    if len(dump_json(given).encode()) > (limit := deployed.limits.message_size):
        raise Refusal(413, "msg_too_big", f"the input is larger than the {format_size(limit)} allowed")
    accepted: Future[str] = Future()
    offer(host.hub, deployed, given, "manual", {"by": "owner"}, time.time(), settle(accepted))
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
