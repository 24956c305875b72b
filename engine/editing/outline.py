"""Finds the steps and triggers in a flow as it is written, which need not be valid."""

from collections.abc import Iterator
from typing import Any, get_args

from ..data.values import Json
from ..reading import plugins
from ..reading.document import Path
from ..reading.model import Model
from ..steps.base import KINDS, Step
from ..triggers.registry import Triggers

WORDS = ("break", "continue", "return")
_BODIES = {"try": ("try",), "if": ("then", "else"), "for": ("do",), "while": ("do",)}


def as_map(step: Json) -> dict[str, Json]:
    return step if isinstance(step, dict) else {step: None} if step in WORDS else {}


def kind_of_step(step: Json) -> str:
    keys = [key for key in as_map(step) if key not in Step.written_keys()]
    return next((key for key in keys if key in KINDS), keys[0] if keys else "?")


def bodies(step: Json) -> dict[Path, list[Json]]:
    """Each list of steps that this one can hold, empty ones too, and last its `undo`."""
    kind, step = kind_of_step(step), as_map(step)
    found: dict[Path, Json] = {(key,): step.get(key) for key in _BODIES.get(kind, ())}
    if kind == "parallel" and isinstance(step[kind], dict):
        found = {(kind, name): body for name, body in step[kind].items()}
    found["undo",] = step.get("undo")
    return {keys: body if isinstance(body, list) else [] for keys, body in found.items()}


def lists_of_steps(steps: Json, path: Path = ("steps",)) -> Iterator[tuple[Path, list[Json]]]:
    steps = steps if isinstance(steps, list) else []
    yield path, steps
    for index, step in enumerate(steps):
        for keys, body in bodies(step).items():
            yield from lists_of_steps(body, (*path, index, *keys))


def steps_in(steps: Json, path: Path = ("steps",)) -> dict[Path, Json]:
    return {(*at, index): step for at, body in lists_of_steps(steps, path) for index, step in enumerate(body)}


def triggers_in(on: Json) -> dict[Path, tuple[str, Json]]:
    """Each trigger's kind and options, by the path that its options have or would have."""
    found: dict[Path, tuple[str, Json]] = {}
    groups = [(("on", index), one) for index, one in enumerate(on)] if isinstance(on, list) else [(("on",), on)]
    for path, group in groups:
        for kind, options in ({group: None} if isinstance(group, str) else as_map(group)).items():
            if isinstance(options, list):
                found |= {(*path, kind, index): (kind, one) for index, one in enumerate(options)}
            else:
                found[*path, kind] = kind, options
    return found


def step_model(kind: str) -> type[Model] | None:
    return KINDS.get(kind) or plugins.working("steps", kind)


def trigger_model(kind: str) -> type[Model] | None:
    return Triggers if kind in Triggers.written_keys() else plugins.working("triggers", kind)


def field_of(model: type[Model], key: str) -> Any:
    return {field.alias or name: field for name, field in model.model_fields.items() if not field.exclude}.get(key)


def parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from parts_of(inner)


def options_model(model: type[Model] | None, key: str) -> type[Model] | None:
    """The model of the map under `key`, if that is a map with known keys."""
    field = field_of(model, key) if model else None
    classes = (part for part in parts_of(field and field.annotation) if isinstance(part, type))
    return next((one for one in classes if issubclass(one, Model) and not issubclass(one, Step)), None)


def expanded(model: type[Model] | None, options: Json) -> Json:
    """The map that a shorthand stands for."""
    return model.expand(options) if model and not isinstance(options, dict | None) else options
