"""A flow as nested boxes, and what a run or the guards did at each."""

from dataclasses import dataclass, field

from ...engine.data.values import Json, as_text
from ...engine.expressions import Template
from ...engine.reading.document import Path
from ...engine.reading.model import Model
from ...engine.steps.base import KINDS, Step

_MOST_CHARACTERS = 120
_TELLING_KEYS = (
    *("method", "url", "call", "event", "flow", "duration", "until", "signal", "name", "after", "map", "key"),
    *("get", "set", "add", "delete", "text", "values", "topic", "payload", "template"),
    *("status", "redirect", "html"),
)
_NAMED_KEYS = ("until", "signal", "after", "get", "set", "add", "delete", "read", "write", "append", "move", "list")


@dataclass
class Box:
    step: Step
    summary: str
    bodies: list[tuple[str, list["Box"]]]
    visits: list[int] = field(default_factory=list)
    """Indexes into a run's steps."""


def draw(steps: list[Step], visits: dict[str, list[int]] | None = None) -> list[Box]:
    return [
        Box(
            step,
            _summary(step)[:_MOST_CHARACTERS],
            [(str(keys[-1]), draw(body, visits)) for keys, body in _bodies(step) if body],
            (visits or {}).get(step.place, []),
        )
        for step in steps
    ]


def _bodies(step: Step) -> list[tuple[Path, list[Step]]]:
    return [*step.bodies().items(), (("undo",), step.undo)]


def _summary(step: Step) -> str:
    fields = type(step).model_fields
    own = next(getattr(step, name) for name, declared in fields.items() if (declared.alias or name) == step.kind)
    if step.description:
        return step.description
    if isinstance(own, Model):
        given = [key for key in type(own).model_fields if key in own.model_fields_set - {"timeout", "retry"}]
        keys = [key for key in _TELLING_KEYS if key in given] if step.kind in KINDS else given[:2]
        written = ((key, value) for key in keys if isinstance(value := getattr(own, key), Template | str | float))
        return " ".join(f"{key} {_spelled(value)}" if key in _NAMED_KEYS else _spelled(value) for key, value in written)
    return _spelled(own) if isinstance(own, Template | str | dict) else ""


def _spelled(value: Template | Json) -> str:
    source = value.source if isinstance(value, Template) else value
    return ", ".join(source) if isinstance(source, dict) else as_text(source)


def caught_in(steps: list[Json], index: int) -> Json:
    """The error that this `try` caught, for a reader who is not shown its output."""
    own = steps[index]
    inner_tries: list[str] = []
    for step in steps[index + 1 :]:
        if step["place"] == own["place"] and step["turns"] == own["turns"]:
            break
        if step["place"].startswith(own["place"] + ".") and step["turns"][: len(own["turns"])] == own["turns"]:
            inner_tries += [step["place"] + "."] if step["kind"] == "try" else []
            if step["error"] and step["status"] == "caught" and not step["place"].startswith(tuple(inner_tries)):
                return step["error"]
    return None
