"""Turns a finished run, as the API shows it, into a test."""

import re

from ..engine.data.errors import Refusal
from ..engine.data.units import parse_time
from ..engine.data.values import Json, dump_json
from ..engine.records.runs import ENDED
from ..engine.records.undoing import in_undo
from ..engine.steps.base import KINDS
from .differences import ANY
from .value_files import ValueFiles, as_yaml

_MOST_REPLIES, _MOST_REPLY_BYTES = 200, 2**18  # in the test itself
_SCRIPTED = ("http", "python", "memory", "lookup", "approval")
_BEFORE_THE_CALL = ("missing_value", "invalid_value", "credit_exhausted")
_OF_THE_CONNECTION = ("connection", "keep-alive", "content-length", "content-encoding", "transfer-encoding")
_DIFFERS_EACH_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def test_from(run: dict[str, Json], folder: str) -> tuple[str, dict[str, bytes]]:
    """Gives the test, and the files in `folder` that it names."""
    if run.get("hidden"):
        raise Refusal(403, "forbidden", "your role may not see this run's data, which a test would hold")
    if run["status"] not in ("completed", "failed"):
        advice = "" if run["status"] in ENDED else "; try again when it has ended"
        raise Refusal(
            409, "conflict", f"the run is {run['status']}, and a test needs a completed or failed one{advice}"
        )
    if run["trigger"] is None or not run["steps"]:
        raise Refusal(409, "conflict", "the run's input or steps were not kept; give its flow 'record: full'")
    steps = sorted(run["steps"], key=lambda step: step["turns"])  # turns side by side may have ended in any order
    # Undoing goes backwards, so there the journal has the order.
    steps = [one for one in steps if not in_undo(one["place"])] + [one for one in run["steps"] if in_undo(one["place"])]
    replies = [reply for step in steps if (reply := _reply_to(step))]
    files = ValueFiles(folder)
    case = {"name": f"as the run {run['id']}", "now": run["started_at"]}
    case |= {part: files.keep(part, run[part]) for part in ("input", "trigger")} | {"alone": True}
    case |= {"replies": _kept(replies, folder, files)} if replies else {}
    if run["error"]:
        case["expect"] = {"error": {name: run["error"][name] for name in ("code", "step")}}
    else:
        output = _steady(run["output"], run, dump_json([run["input"], run["trigger"], replies]))
        case["expect"] = {"output": files.keep("output", output)}
    return as_yaml({"flow": run["flow"], "tests": [case]}), files.contents


def _kept(replies: list[dict[str, Json]], folder: str, files: ValueFiles) -> Json:
    """Each large part goes to a file. If the rest is still too much, all the replies go to one."""
    if len(replies) <= _MOST_REPLIES:
        own = ValueFiles(folder)
        lean = [
            {part: own.keep(f"reply-{number}-{part}", value) for part, value in reply.items()}
            for number, reply in enumerate(replies, 1)
        ]
        if len(as_yaml(lean).encode()) <= _MOST_REPLY_BYTES:
            files.contents |= own.contents
            return lean
    return files.put("replies", replies)


def _reply_to(step: dict[str, Json]) -> dict[str, Json] | None:
    """For a step whose result came from outside the run."""
    kind, output, error = step["kind"], step["output"], step["error"]
    reply = {"step": step["id"] or step["place"]}
    waited = error["code"] == "child_failed" if error else not (isinstance(output, dict) and "dropped" in output)
    if not (kind in _SCRIPTED or kind not in (*KINDS, "undo") or (kind == "run_flow" and waited)):
        return reply | {"result": output} if kind == "wait" and output else None
    if error and error["code"] in _BEFORE_THE_CALL:
        return None
    if error:
        reply |= {"times": step["attempts"]} if step["attempts"] > 1 else {}
        if error["code"] == "http_status":
            return reply | {"status": error["http_status"], "body": error.get("response", "")}
        facts = {name: fact for name, fact in error.items() if name not in ("step", "attempts")}
        return reply | {"error": facts | ({"retry": True} if step["attempts"] > 1 else {})}
    if kind != "http":
        return reply | {"result": output}
    headers = {name: value for name, value in output["headers"].items() if name not in _OF_THE_CONNECTION}
    return reply | {
        "status": output["status"],
        "headers": headers,
        "body": "" if output["body"] is None else output["body"],
    }


def _steady(value: Json, run: dict[str, Json], given: str) -> Json:
    """Puts a wildcard where the run's id, `uuid()` or `now()` may have left a mark."""
    if isinstance(value, dict):
        return {key: _steady(part, run, given) for key, part in value.items()}
    if isinstance(value, list):
        return [_steady(part, run, given) for part in value]
    if isinstance(value, str):
        made_up = run["id"] in value or any(found not in given for found in _DIFFERS_EACH_TIME.findall(value))
        return ANY if made_up else value
    began, ended = (parse_time(run[name]).timestamp() for name in ("started_at", "ended_at"))
    return ANY if isinstance(value, int | float) and began - 1 <= value <= ended + 1 else value
