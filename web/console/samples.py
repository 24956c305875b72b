"""What a field offers: the values at its step, with samples from a recent run, and what its expression would give."""

import json
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ...actors.host import Host
from ...engine.data.errors import StepError
from ...engine.data.values import Json, dump_json, unpack
from ...engine.execution.timeline import timeline
from ...engine.expressions import ExpressionError, compile_condition, compile_value
from ...engine.expressions.plain_scope import PlainScope
from ...engine.expressions.work import BUDGET
from ...engine.flows.values_at import add_values_at
from ...engine.records.journal import unpack_records
from ...storage.checksums import Damaged
from ...storage.tables import inputs, journals, runs

_RUNS_SEARCHED, _MOST_VALUES, _MOST_KEYS = 20, 200, 50
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Sample(NamedTuple):
    run: str | None = None
    input: Json = None
    trigger: Json = None
    steps: tuple[dict[str, Json], ...] = ()


class _Scope(PlainScope):
    def uuid(self) -> Any:
        return "00000000-0000-4000-8000-000000000000"


def recent_sample(host: Host, flow: str) -> Sample:
    with host.store.reading() as tx:
        for found in islice(runs.ids(tx, [flow], ["completed", "failed"], backwards=True), _RUNS_SEARCHED):
            with suppress(Damaged):
                if (run := runs.get(tx, found)) and run.input_kept and not run.fetches:
                    given, trigger = unpack(inputs.get(tx, run.id))
                    records = unpack_records(journals.get(tx, run))
                    steps = timeline(host.catalog.version(tx, flow, run.version), records, run.status)
                    return Sample(run.id, given, trigger, tuple(steps))
    return Sample()


def scope_at(document: Json, path: list[Json], sample: Sample, flow: str, config: Json) -> PlainScope:
    done = [step for step in sample.steps if step["status"] == "completed"]
    outputs = {step["id"]: step["output"] for step in done if step["id"]}
    variables = {name: value for step in done if step["kind"] == "set" for name, value in step["output"].items()}
    given = sample.input if sample.run else dict.fromkeys(field["name"] for field in input_fields(document))
    run = {"id": sample.run, "flow": flow, "version": None, "hops": 0}
    names = {"input": given, "vars": {}, "steps": {}, "trigger": sample.trigger or {}, "run": run, "config": config}
    scope = _Scope(names, time.time(), lambda name: f"[secret {name}]")
    add_values_at(document, path, scope, outputs, variables)  # on the small budget, as there may be many
    scope.budget = BUDGET
    return scope


def offered(names: dict[str, Json]) -> list[dict[str, str]]:
    """The shallowest first, so that one large value does not crowd out the others."""
    found: list[dict[str, str]] = []
    waiting = deque(names.items())
    while waiting and len(found) < _MOST_VALUES:
        path, value = waiting.popleft()
        waiting.extend(_parts(path, value))
        if path == "input" or path not in names or not isinstance(value, dict):
            found.append({"path": path, "sample": "" if value is None else _cut(value, 60)})
    return sorted(found, key=lambda one: (one["path"].startswith(("trigger", "run", "config")), one["path"]))


def _parts(path: str, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(value, list) and value:
        yield f"{path}[0]", value[0]
    for key, part in islice(value.items(), _MOST_KEYS) if isinstance(value, dict) else ():
        yield f"{path}.{key}" if _PLAIN_KEY.fullmatch(str(key)) else f"{path}[{dump_json(key)}]", part


def would_give(text: str, scope: PlainScope, *, condition: bool, sampled: bool) -> dict[str, str]:
    try:
        return {"gives": _cut((compile_condition if condition else compile_value)(text).render(scope), 500)}
    except ExpressionError as error:
        return {"error": str(error)}
    except StepError as failure:
        # With no sample, a missing value is no sign of a mistake.
        return {"error": failure.error["message"] if sampled else "what this gives is not known yet"}


def _cut(value: Json, most: int) -> str:
    text = dump_json(value)
    return text if len(text) <= most else f"{text[:most]}…"


def input_fields(document: Json) -> list[dict[str, Json]]:
    """The form for a flow's `input`. Values are spelled here, since a browser would round a long integer."""
    schema = document.get("input") if isinstance(document, dict) else None
    if not isinstance(schema, dict) or not isinstance(properties := schema.get("properties"), dict):
        return []
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    return [_field(name, one if isinstance(one, dict) else {}, name in required) for name, one in properties.items()]


def _field(name: str, schema: dict[str, Json], required: bool) -> dict[str, Json]:
    kind = schema.get("type")
    choices = schema.get("enum", [True, False] if kind == "boolean" else None)
    default = schema.get("default", "")
    spelled = default if kind == "string" and not choices else json.dumps(default, ensure_ascii=False)
    return {
        "name": name,
        "type": kind if kind in ("string", "integer", "number") else "json",
        "required": required,
        "description": str(schema.get("description", "")),
        "choices": [json.dumps(one, ensure_ascii=False) for one in choices] if isinstance(choices, list) else None,
        "default": str(spelled) if schema.get("default") is not None else "",
    }
