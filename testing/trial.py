"""The process that tries a draft on one input: a flow test in which every call has a stand-in reply."""

import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..actors.state.catalog import Candidate, Deploy
from ..actors.worker.rehearsal import serve
from ..engine.data.values import Json
from ..engine.flows.loader import load_flow
from ..engine.reading.document import Document, InvalidDocument, read_document
from ..engine.reading.model import read_model
from ..engine.settings.workspace import load_settings
from ..engine.steps.call import CallStep
from .cases import Case
from .play import play

_MOST_S = 30


def _try(frames: Iterator[Any]) -> str:
    name, source, others, settings, environment, given, replies, failing = next(frames)
    flow = load_flow(source, name)
    try:
        written = read_document(replies if replies.strip() else "[]")
        case = read_model(Case, Document({"name": name, "alone": True, "replies": written.value or []}, {}))
    except InvalidDocument as invalid:
        return json.dumps({"faults": [f"replies: {problem.message}" for problem in invalid.problems]})
    for number, reply in enumerate(case.replies):
        reply.line = written.line((number,))
    if any(reply.real for reply in case.replies):
        return json.dumps({"faults": ["replies: a try runs nothing for real, so 'real' is not allowed"]})
    stand_ins = [_stand_in(step, failing) for step in flow.all_steps() if isinstance(step, CallStep)]
    case.replies = case.replies + read_model(Case, Document({"name": name, "replies": stand_ins}, {})).replies
    case.input, case.now = given, time.time()
    flows = [Candidate(load_flow("steps: []", other), "steps: []", None) for other in others if other != name]
    change = Deploy("owner", [Candidate(flow, source, None), *flows])
    change.settings = load_settings(settings, environment), settings
    with tempfile.TemporaryDirectory(prefix="fuseway-try-") as empty:
        outcome = play(case, name, Path(empty), change)
    return json.dumps(outcome.seen | {"faults": outcome.faults})


def _stand_in(step: CallStep, failing: bool) -> dict[str, Json]:
    reply: dict[str, Json] = {"step": step.label, "times": "any"}
    if step.kind == "http":
        return reply | {"status": 500 if failing else 200, "body": {}}
    return reply | ({"error": {"message": "every call fails in this try"}} if failing else {"result": {}})


if __name__ == "__main__":
    serve(_try, _MOST_S)
