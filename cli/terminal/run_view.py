"""A run, step by step, for people."""

import json
import shlex
from datetime import datetime
from typing import Any

from .output import Part, cut, duration, local_time, print_fields, room, say, state, visible

Run = dict[str, Any]
Step = dict[str, Any]

_MARKS = {"completed": "✓", "failed": "✗", "caught": "!", "cancelled": "-", "waiting": "…", "running": "▸"}
_MESSAGE_LENGTH = 500
_FEW_CHILDREN = 10
_OF_A_CHILD = {"mended": "mended", "outlives_parent": "still going", "elsewhere": "on another host"}


def elapsed(run: Run) -> str:
    if not (run.get("started_at") and run.get("ended_at")):
        return ""
    return duration(
        (datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"])).total_seconds()
    )


def step_name(step: Step) -> str:
    if step.get("undoes"):
        return f"undo of {step['undoes']}"
    return f"{step['id']} ({step['kind']})" if step.get("id") else str(step["kind"])


def _labels(run: Run) -> str:
    labels = (run.get("labels") or {}).items()
    return ", ".join(f"{name}={one}" for name, some in labels for one in ([some] if isinstance(some, str) else some))


def print_run(run: Run, full: bool) -> None:
    print_fields(
        [
            ("run", (run["id"], "bold")),
            ("flow", f"{run['flow']}, version {run['version']}"),
            ("trigger", (run.get("trigger") or {}).get("kind")),
            ("labels", _labels(run) or None),
            ("parent", run.get("parent")),
            ("accepted", local_time(run.get("accepted_at")) or None),
            ("continued", str(run["continued"]) if run.get("continued") else None),
            ("attempts", str(run["attempts"]) if run.get("attempts", 0) > 1 else None),
        ]
    )
    print_data("input     ", run, "input", full)
    say()
    for step in run["steps"]:
        print_step(step, full)
    if run["steps"]:
        say()
    _print_history(run)
    _print_children(run, full)
    print_outcome(run, full)


def _print_history(run: Run) -> None:
    if not run.get("history"):
        return
    say(("history", "bold"))
    for one in run["history"]:
        detail = one.get("child") or one.get("cause", "").replace("_", " ")
        if error := one.get("error"):
            detail = f"{error['code']}{f' at {step}' if (step := error.get('step')) else ''}: {error['message']}"
        elif "signal" in one:
            detail = one["signal"] or "(hidden)"
        what = one["kind"].replace("_", " ") + (f" by {one['by']}" if one["by"] else "")
        say((f"  {local_time(one['at'])}  ", "dim"), what, f"  {detail}" if detail else "")
    if run["history_left_out"]:
        say((f"  {run['history_left_out']} more, from the middle, are left out", "dim"))
    say()


def _print_children(run: Run, full: bool) -> None:
    if not run.get("children"):
        return
    going = run["children_outliving"]
    say(("children", "bold"), f"  {run['children_total']}", f", {going} still going after this run ended" * bool(going))
    for child in (listed := run["children"][: None if full else _FEW_CHILDREN]):
        notes = [words for fact, words in _OF_A_CHILD.items() if child[fact]]
        say(f"  {child['id']}  {child['flow']}  ", state(child["status"] or "unknown"), *(f", {one}" for one in notes))
    if more := run["children_total"] - len(listed):
        say((f"  and {more} more" + ("" if full else "; --full lists them"), "dim"))
    say()


def print_step(step: Step, full: bool) -> None:
    indent = "  " * step.get("depth", 0)
    status, style = state(step["status"])
    facts = [
        f"line {step['line']}" if step.get("line") else "",
        "turn " + ".".join(map(str, step["turns"])) if step.get("turns") else "",
        "a secret in its result was masked" if step.get("masked") else "",
        f"{step['attempts']} attempts" if (step.get("attempts") or 0) > 1 else "",
        duration(step["seconds"]) if (step.get("seconds") or 0) >= 0.001 else "",
    ]
    say(
        indent,
        (_MARKS.get(status, "·") + " ", style),
        (step_name(step), "bold"),
        ("" if status == "completed" else f" {status}", style),
        (" undone" if step.get("undone") else "", "yellow"),
        ("  " + ", ".join(filter(None, facts)), "dim"),
    )
    if step.get("error"):
        print_error(step["error"], indent + "    ", style, full)
    elif step.get("output") is not None:
        print_value(indent + "    ", step["output"], full)


def print_outcome(run: Run, full: bool) -> None:
    status, style = state(run["status"])
    error = run.get("error")
    line: list[Part] = [(status, f"bold {style}")]
    if error and error.get("step"):
        lines = (step["line"] for step in run.get("steps", ()) if step["place"] == error["step"] and step["line"])
        line.append(f" at {next((f'line {number}' for number in lines), error['step'])}")
    if run.get("damaged"):
        line.append((f" (its stored {run['damaged']} is damaged)", "red"))
    if took := elapsed(run):
        line.append(f" in {took}" if status == "completed" else f" after {took}")
    if run.get("wakes_at"):
        line.append(f" until {local_time(run['wakes_at'])}")
    if run.get("undone") or run.get("undoing"):
        line.append(" (undone)" if run["undone"] else " (being undone)")
    if run.get("discarded"):
        line.append(" (discarded: it will never run)")
    say(*line)
    for wait in run.get("waiting_for", ()):
        say(("waits for ", "dim"), wait["signal"] or "a signal", (f"  --wait {wait['id']}", "dim"))
    for asked in run.get("approvals", ()):
        say(("waits for a decision by ", "dim"), " or ".join(asked["to"] or ["(hidden)"]))
    if queued := run.get("queued_signals"):
        say(("signals not yet taken: ", "dim"), ", ".join(one["signal"] or "(hidden)" for one in queued))
    if error:
        on_a_step = any(step.get("error") == error for step in run.get("steps", []))
        print_error(error, "", style, full, with_facts=not on_a_step)
    elif status == "completed":
        print_data("output    ", run, "output", full)


def print_error(error: dict[str, Any], indent: str, style: str, full: bool, with_facts: bool = True) -> None:
    message = error["message"] if full else cut(error["message"], _MESSAGE_LENGTH)
    say(indent, (f"{error['code']}: ", style), message)
    for name, fact in error.items():
        if not with_facts or fact is None or name in ("code", "message", "step"):
            continue
        if name == "remedy" and isinstance(fact, dict) and fact.get("action") == "map":
            say((f"{indent}remedy: ", "dim"), _map_command(fact["map"], fact["key"]))
        elif isinstance(fact, str) and (full or name == "remedy"):  # such as a traceback, best read as lines
            first, *rest = fact.rstrip("\n").split("\n")
            say((f"{indent}{name}: ", "dim"), first)
            for line in rest:
                say(indent, "  ", line)
        else:
            print_value(f"{indent}{name}: ", fact, full)


def _map_command(name: str, key: str) -> str:
    """Safe to paste into a shell, although the key comes from a message."""
    entry = f"{shlex.join([name, key])} VALUE"
    like_an_option = name.startswith("-") or key.startswith("-")
    return f"fuseway maps set --retry -- {entry}" if like_an_option else f"fuseway maps set {entry} --retry"


def print_data(label: str, owner: dict[str, Any], part: str, full: bool) -> None:
    """A part of a run or a dead letter. One that is hidden must not pass for null."""
    if owner.get("hidden"):
        say((label, "dim"), ("hidden: your role may not see this flow's data", "yellow"))
    else:
        print_value(label, owner.get(part), full)


def print_value(label: str, value: Any, full: bool) -> None:
    text, space = visible(json.dumps(value, ensure_ascii=False)), room(len(label))
    if len(text) <= space or not full:
        say((label, "dim"), cut(text, space))
        return
    for number, line in enumerate(json.dumps(value, ensure_ascii=False, indent=2).split("\n")):
        say((" " * len(label) if number else label, "dim"), line)
