"""The values that a step's expressions can read. It goes by the written text, which may not be a valid flow yet."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..data.errors import StepError
from ..data.values import Json
from ..expressions import ExpressionError, Scope, compile_list, compile_value

Written = dict[str, Json]

_IF_FAILED = re.compile(r"(?:\{\{ *)?steps(?:\.|\[['\"])([\w-]+)(?:['\"]\])?\.failed(?: *\}\})?")
_CAUGHT = {"failed": True, "error": {key: f"[error {key}]" for key in ("code", "message", "step")}, "output": None}


def add_values_at(document: Json, path: Sequence[Json], scope: Scope, outputs: Written, variables: Written) -> None:
    """Adds to the scope's names. `outputs` and `variables` are samples; what has none is null."""
    names, here = scope.names, document
    names.update(vars={}, steps={})

    def note(step: Written) -> None:
        if isinstance(step.get("id"), str):
            names["steps"][step["id"]] = outputs.get(step["id"], dict.fromkeys(_CAUGHT) if "try" in step else None)
        for name, written in step["set"].items() if isinstance(step.get("set"), dict) else ():
            try:
                names["vars"][name] = compile_value(written).render(scope)
            except (ExpressionError, StepError):
                names["vars"][name] = variables.get(name)

    for key in path:
        if isinstance(here, list) and type(key) is int and key >= 0:
            for step in _finished(here[:key]) if _is_sequence(here) else ():
                note(step)
            here = here[key] if key < len(here) else None
        elif isinstance(here, dict) and isinstance(key, str):
            if key == "do":
                _enter_loop(here, scope)
            elif key == "then":
                _enter_handler(here, names["steps"])
            elif key == "undo":
                note(here)
            here = here.get(key)


def _is_sequence(steps: list[Json]) -> bool:
    """Rather than a list of parallel branches."""
    return not any(isinstance(step, list) for step in steps)


def _finished(steps: Json) -> Iterator[Written]:
    """What happens in a `try`, or side by side, is not seen after it."""
    for step in steps if isinstance(steps, list) else ():
        if isinstance(step, dict):
            for body in ("then", "else") if step.get("concurrency") else ("then", "else", "do"):
                yield from _finished(step.get(body))
            yield step


def _enter_handler(step: Written, outputs: Written) -> None:
    """What follows a failed `try` sees an error, though the sample may be of a run that had none."""
    if found := _IF_FAILED.fullmatch(str(step.get("if"))):
        output = outputs.get(found[1])
        if isinstance(output, dict) and output.keys() >= _CAUGHT.keys() and not output["failed"]:
            outputs[found[1]] = _CAUGHT


def _enter_loop(loop: Written, scope: Scope) -> None:
    scope.names["loop"] = {"index": 1, "index0": 0, "first": True}
    if "for" in loop:
        items = None
        with suppress(ExpressionError, StepError):
            items = compile_list(loop["for"]).render(scope)
        items = items if isinstance(items, list) and items else [None]
        scope.names["loop"] |= {"length": len(items), "last": len(items) == 1}
        scope.names[str(loop.get("as", "item"))] = items[0]
