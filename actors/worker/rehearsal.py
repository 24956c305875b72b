"""The process of one rehearsal. It reads recordings from its standard input, and writes the report as JSON."""

import asyncio
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from ...engine.data.values import Json, unpacker
from ...engine.execution.rehearsal.differences import Finding
from ...engine.execution.rehearsal.report import Report
from ...engine.execution.rehearsal.verdict import Comparison, Recording
from ...engine.flows.loader import load_flow
from ...engine.reading.document import InvalidDocument
from ...engine.settings.limits import Limits

_ENOUGH_S, _MOST_S = 40, 90  # the first is within the time for which another host of a cluster waits
_MOST_FRAME_BYTES = 2**28
_OUTWARD = {"socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "subprocess.Popen", "os.system"}


def _stay_inside(event: str, _arguments: object) -> None:
    """No call is executed here, but a plugin's own code does make its request."""
    if event in _OUTWARD:
        raise PermissionError(f"a rehearsal allows no {event}")


def _frames() -> Iterator[Any]:
    frames = unpacker(_MOST_FRAME_BYTES)
    while data := os.read(0, 2**16):
        frames.feed(data)
        yield from frames


async def _rehearse(frames: Iterator[Any]) -> dict[str, Json]:
    name, source, limits, config, secrets = next(frames)
    new, report, notes = load_flow(source, name), Report(), list[str]()
    versions: dict[int, Comparison] = {}
    until = time.monotonic() + _ENOUGH_S
    for kind, *frame in frames:
        if kind == "note":
            notes += frame
        elif kind == "version":
            number, text, own_limits, own_secrets = frame
            both = Limits.model_construct(**own_limits), Limits.model_construct(**limits)
            try:
                versions[number] = Comparison(load_flow(text, name), new, both, config, {*secrets, *own_secrets})
            except InvalidDocument:
                notes.append(f"Version {number} can no longer be loaded.")
        elif time.monotonic() > until:
            notes.append(f"The rehearsal stopped after {_ENOUGH_S} seconds, so older runs are left out.")
            break
        else:
            run = Recording(*frame)
            report.add(run.id, run.version, *await _judge(versions.get(run.version), run))
    return report.view(new, set[str]().union(*(one.reached for one in versions.values())), notes)


async def _judge(comparison: Comparison | None, run: Recording) -> tuple[str, list[Finding]]:
    if comparison is None:
        return "unknown", [Finding("unrepeatable", "its own version cannot be loaded")]
    try:
        return await comparison.judge(run)
    except Exception as error:  # one run must not cost the report of the others
        return "unknown", [Finding("engine_error", f"it could not be rehearsed: {error!r}"[:300])]


def serve(work: Callable[[Iterator[Any]], str], most_s: int) -> None:
    """Answers the host's frames, cut off from the outside."""
    signal.alarm(most_s)  # ends this process, also if its host has gone
    os.nice(5)
    answer, sys.stdout = sys.stdout, sys.stderr  # a plugin may print
    sys.addaudithook(_stay_inside)
    answer.write(work(_frames()))
    answer.flush()


if __name__ == "__main__":
    serve(lambda frames: json.dumps(asyncio.run(_rehearse(frames))), _MOST_S)
