"""The kinds of step and trigger, and the form of each. They come from the flow's schema, so plugins have them too."""

import re
from dataclasses import dataclass
from functools import cache

from ..data.values import Json
from ..expressions import Template, compile_condition
from ..flows.flow import Flow
from ..flows.schema import schema_of
from ..reading.document import InvalidDocument, Path, read_document
from ..reading.model import Model
from . import outline
from .operations import Operation
from .source import CannotEdit, at
from .spelling import block, inline, is_nested

_ANY = frozenset({"string", "number", "boolean", "array", "object"})
_UNQUOTED = re.compile(r"^( *[\w.-]+: +)(?=\{\{|[^\s\"'\[{].*\{\{)(.*)", re.M)
_TEXT = frozenset({"string"})
_DEEPEST = 3
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d{0,9}[1-9])?")


@dataclass(frozen=True)
class Field:
    key: Path
    help: str
    required: bool
    types: frozenset[str]
    choices: list[str]
    expression: str
    """template, condition or nothing."""
    value: Json

    @property
    def is_map(self) -> bool:
        return "object" in self.types and self.types != _ANY

    @property
    def name(self) -> str:
        return ".".join(map(str, self.key))

    @property
    def text(self) -> str:
        if self.value is None or (self.value == {} and self.required):
            return ""
        if isinstance(self.value, str):
            return inline(self.value) if self._is_yaml(self.value) and self.types - {"string", "number"} else self.value
        return "\n".join(block(self.value)) if self.types != _ANY and is_nested(self.value) else inline(self.value)

    def _is_yaml(self, typed: str) -> bool:
        if typed.lstrip().startswith(("{{", "{%")):
            return False
        if _NUMBER.fullmatch(typed):
            return bool(self.types & {"number", "integer"})
        if typed in ("true", "false"):
            return "boolean" in self.types
        if not self.types & {"array", "object"}:
            return False
        return typed.startswith(("[", "{", '"')) or (self.types != _ANY and bool(re.match(r"- |\S+:\s", typed)))

    def read(self, typed: str) -> Json:
        """Text stays text, unless the key takes the number, list or map that it spells."""
        try:
            if not self._is_yaml(typed):
                return typed
            return read_document(_UNQUOTED.sub(lambda found: found[1] + inline(found[2]), typed)).value
        except InvalidDocument as invalid:
            raise CannotEdit(f"{self.key[-1] if self.key else 'the value'}: {invalid.problems[0].message}") from None


@cache
def _definitions() -> dict[str, Json]:
    definitions: dict[str, Json] = schema_of(Flow, skip_broken=True)["$defs"]
    return definitions


def _alternatives(schema: Json) -> list[Json]:
    if "$ref" in schema:
        return _alternatives(_definitions()[schema["$ref"].rpartition("/")[2]])
    return [one for part in schema["anyOf"] for one in _alternatives(part)] if "anyOf" in schema else [schema]


def _map_in(schema: Json) -> Json:
    return next((one for one in _alternatives(schema) if "properties" in one), {"properties": {}})


@cache
def _step_schemas() -> dict[str, Json]:
    maps = [one for one in _alternatives(_definitions()["Step"]) if "properties" in one]
    return {outline.kind_of_step(dict.fromkeys(one["required"])): one for one in maps}


def _trigger_schemas() -> Json:
    return _map_in(_definitions()["Triggers"])["properties"]


def kinds() -> dict[str, dict[str, str]]:
    """What each kind of step and trigger does, in a sentence."""
    steps = {kind: schema["properties"][kind] for kind, schema in _step_schemas().items()}
    return {
        group: {kind: re.split(r"(?<=\.)\s", one.get("description") or "")[0] for kind, one in sorted(schemas.items())}
        for group, schemas in (("step", steps), ("trigger", _trigger_schemas()))
    }


def _field(key: Path, schema: Json, model: type[Model] | None, name: str, required: bool, value: Json) -> Field:
    alternatives = _alternatives(schema)
    named = [one.get("type", list(_ANY)) for one in alternatives]
    types = frozenset(kind for one in named for kind in (one if isinstance(one, list) else [one])) - {"null"}
    choices = [choice for one in alternatives for choice in one.get("enum", ())] if len(types) == 1 else []
    declared = outline.field_of(model, name) if model else None
    parts = [*outline.parts_of(declared.annotation), *declared.metadata] if declared else []
    is_condition = any(getattr(part, "func", None) is compile_condition for part in parts)
    expression = "condition" if is_condition else "template" if Template in parts else ""
    keys = ", ".join(_map_in(schema)["properties"])
    words = (schema.get("description") or "") + (f"\nKeys: {keys}." if keys else "")
    choices = ["true", "false"] if types == {"boolean"} else list(map(str, choices))
    return Field(key, words, required, types, choices, expression, value)


def _fields(key: Path, schema: Json, model: type[Model] | None, name: str, required: bool, value: Json) -> list[Field]:
    """One field, or one for each key of a map of options."""
    if not (options := outline.options_model(model, name)) or isinstance(value, list) or len(key) > _DEEPEST:
        return [_field(key, schema, model, name, required, value)]
    word = value if isinstance(value, str) else None
    unchecked = [Field(key, schema["description"], False, _TEXT, ["none"], "", word)] if key == ("auth",) else []
    keys, value = _map_in(schema), outline.expanded(options, value)
    needed = keys.get("required", ()) if required else ()
    names = sorted(keys["properties"], key=lambda one: (one not in needed, one in ("timeout", "retry", "connection")))
    return unchecked + [
        field
        for one in names
        for field in _fields((*key, one), keys["properties"][one], options, one, one in needed, at(value, (one,)))
    ]


def form_of(flow: Json, path: Path) -> tuple[str, list[Field]]:
    """The kind of the step or trigger at `path`, and its fields."""
    if trigger := outline.triggers_in(at(flow, ("on",))).get(path):
        kind, options = trigger
        if kind in _trigger_schemas():
            return kind, _fields((), _trigger_schemas()[kind], outline.trigger_model(kind), kind, True, options)
    step = outline.as_map(outline.steps_in(at(flow, ("steps",))).get(path))
    if not (schema := _step_schemas().get(kind := outline.kind_of_step(step))):
        raise CannotEdit("this is of no known kind, so it has no form; edit the text")
    hidden = {"id", "description", "break", "continue", "parallel", *(keys[0] for keys in outline.bodies(step))}
    hidden |= set(_map_in(schema["properties"][kind])["properties"]) - set(step) - {kind}  # offered in two places
    own = sorted((key for key in schema["properties"] if key not in hidden), key=lambda key: key != kind)
    model, keys = outline.step_model(kind), schema["properties"]
    branches = [
        Field(key, "Names this branch in the step's output.", True, _TEXT, [], "", key[1])
        for key in outline.bodies(step)
        if key[0] == "parallel"
    ]
    return kind, branches + [
        field
        for key in (*own, "id", "description")
        for field in _fields((key,), keys[key], model, key, key in schema["required"], step.get(key))
    ]


def filled_in(flow: Json, path: Path, typed: dict[str, str]) -> list[Operation]:
    """The operations for what was typed into a form. An emptied field removes its key."""
    kind, fields = form_of(flow, path)
    by_name, operations = {field.name: field for field in fields}, []
    for name, text in typed.items():
        if not (field := by_name.get(name)):
            raise CannotEdit(f"{kind} has no key '{name[:60]}'")
        if text == field.text:
            continue
        if field.key[:1] == ("parallel",):
            operations.append(Operation(op="rename", path=path, key=field.key, value=text))
        elif text or (field.key in ((), (kind,))):  # without this key, it would be of no kind
            value = None if not text and kind == "return" else field.read(text)
            operations.append(Operation(op="set", path=path, key=field.key, value=value))
        else:
            operations.append(Operation(op="remove", path=path, key=field.key))
    return sorted(operations, key=lambda one: one.op != "remove")  # a key may give way to another
