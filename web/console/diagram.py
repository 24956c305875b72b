"""A flow as nested boxes, and what a run or the guards did at each."""

from dataclasses import dataclass, field

from ...engine.data.units import format_duration
from ...engine.data.values import Json, as_text
from ...engine.editing import outline
from ...engine.expressions import Template
from ...engine.reading.document import Path
from ...engine.reading.model import Model
from ...engine.steps.base import KINDS, Step

_TELLING_KEYS = (
    *("method", "url", "call", "event", "flow", "duration", "until", "signal", "name", "after", "map", "key"),
    *("get", "set", "add", "delete", "text", "values", "topic", "payload", "template"),
    *("status", "redirect", "html"),
)
_NAMED_KEYS = ("until", "signal", "after", "get", "set", "add", "delete", "read", "write", "append", "move", "list")
_NOTED_KEYS = ("as", "each", "concurrency", "max_turns", "connection", "retry", "timeout", "remind", "overflow")


@dataclass
class Box:
    path: Path
    kind: str
    id: str = ""
    description: str = ""
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    """How it runs: its retries, timeout and the like."""
    bodies: list["Body"] = field(default_factory=list)
    undo: list["Box"] = field(default_factory=list)
    line: int = 0
    visits: list[int] = field(default_factory=list)
    """Indexes into a run's steps."""
    problems: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        return ".".join(map(str, self.path[1:]))

    @property
    def label(self) -> str:
        return self.id or self.place


@dataclass
class Body:
    path: Path
    boxes: list[Box]


def draw(steps: list[Step], visits: dict[str, list[int]] | None = None) -> list[Box]:
    written = _written(steps)
    boxes, models = draw_written(written), outline.steps_in(written)
    for box in every_box(boxes):
        box.line, box.visits = models[box.path][" line"], (visits or {}).get(box.place, [])
    return boxes


def draw_written(steps: Json) -> list[Box]:
    """From the steps as they are written, so that a draft with mistakes can be drawn."""
    boxes = _column(steps if isinstance(steps, list) else [], ("steps",))
    targets = {box.summary.removeprefix("to ") for box in every_box(boxes) if box.kind == "jump"}
    for box in every_box(boxes):
        box.notes += ["↩ a jump lands here"] if box.id and box.id in targets else []
    return boxes


def every_box(boxes: list[Box]) -> list[Box]:
    """Each box comes before those inside it."""
    return [
        one for box in boxes for one in (box, *every_box([b for body in box.bodies for b in body.boxes] + box.undo))
    ]


def _written(value: object, key: str = "") -> Json:
    """A loaded step as it was written, near enough to draw."""
    if isinstance(value, Model):
        fields = type(value).model_fields
        given = {fields[name].alias or name: name for name in fields if name in value.model_fields_set}
        keys = {key: _written(getattr(value, name), key) for key, name in given.items() if not fields[name].exclude}
        return {value.kind: None} | keys | {" line": value.line} if isinstance(value, Step) else keys
    if isinstance(value, list):
        return [_written(one) for one in value]
    if isinstance(value, dict):
        return {name: _written(one) for name, one in value.items()}
    if key in ("timeout", "delay") and isinstance(value, int | float):
        return format_duration(value)
    return value.source if isinstance(value, Template) else value if isinstance(value, str | int | float) else None


def _column(steps: list[Json], path: Path) -> list[Box]:
    return [_box(step, (*path, index)) for index, step in enumerate(steps)]


def _box(written: Json, path: Path) -> Box:
    kind, step = outline.kind_of_step(written), outline.as_map(written)
    *bodies, undo = (Body((*path, *keys), _column(body, (*path, *keys))) for keys, body in outline.bodies(step).items())
    box = Box(path, kind, str(step.get("id") or ""), str(step.get("description") or ""), bodies=bodies, undo=undo.boxes)
    model = outline.options_model(outline.step_model(kind), kind)
    own = outline.expanded(model, step.get(kind))
    if model and isinstance(own, dict):
        given = [key for key in own if key not in _NOTED_KEYS and isinstance(own[key], str | int | float | dict | list)]
        keys = [key for key in _TELLING_KEYS if key in given] if kind in KINDS else given[:2]
        box.summary = " ".join(f"{key} " * (key in _NAMED_KEYS) + _spelled(own[key]) for key in keys).strip()
        step = step | own
    elif kind == "parallel":
        box.summary = f"{len(bodies)} branches at once" if len(bodies) != 1 else "1 branch"
    elif kind != "try" and own not in (None, ""):
        box.summary = "to " * (kind == "jump") + _spelled(own)
    box.notes = [f"{key} {in_words(step[key])}" for key in _NOTED_KEYS if step.get(key) is not None]
    return box


def in_words(value: Json) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {as_text(one)}" for key, one in value.items())
    return "" if value is None else as_text(value)


def _spelled(value: Json) -> str:
    return ", ".join(value) if isinstance(value, dict) else as_text(value)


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
