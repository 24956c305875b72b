"""JSON Schemas of the files that users write, for completion in editors. `fuseway check` knows more rules."""

from collections.abc import Container
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from ..data.values import Json, as_text
from ..reading import plugins
from ..reading.document import read_document
from ..reading.model import Model, OneOrMany
from ..steps.base import KINDS, Step, read_step
from ..steps.call import CallStep
from ..triggers.registry import Triggers
from .flow import Flow

DESCRIPTIONS = Path(__file__).with_name("schema.yaml")
_A_STEP = {"$comment": "step"}
_SHORTHAND = {"type": ["string", "number", "array", "null"]}


class _AsWritten(GenerateJsonSchema):
    def field_is_present(self, field: Any) -> bool:
        return not field.get("serialization_exclude")

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        written, default = self.generate_inner(schema["schema"]), schema.get("default")
        # A default that is kept parsed, such as a time, is not what a user would write.
        plain = isinstance(default, str if written.get("type") == "string" else str | int | float | list)
        return super().default_schema(schema) if plain and default not in ("", []) else written

    def model_field_schema(self, schema: Any) -> JsonSchemaValue:
        written, core, facts, spell = super().model_field_schema(schema), schema, "", as_text
        while core := core.get("schema") or core.get("items_schema") or core.get("json_schema_input_schema"):
            if bounds := getattr(core.get("function", {}).get("function"), "bounds", ()):
                low, high, spell = bounds
                facts = f"\nBounds: {spell(low)} to {spell(high)}."
            elif len(core.get("expected", ())) > 1:
                facts = f"\nOne of: {', '.join(map(as_text, core['expected']))}."
        if (default := written.get("default")) is not None:
            spelled = f"[{', '.join(map(spell, default))}]" if isinstance(default, list) else spell(default)
            facts = f"\nDefault: {spelled}.{facts}"
        return written | {"facts": facts}  # _describe moves them to the description

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        read = schema["function"]["function"]
        bounds = dict(zip(("minimum", "maximum"), getattr(read, "bounds", ()), strict=False))
        return dict(_A_STEP) if read is read_step else super().function_plain_schema(schema) | bounds

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        written = super().function_before_schema(schema)
        if schema["function"]["function"] is OneOrMany.func:
            return {"anyOf": [written, written.get("items", {}), {"type": "null"}]}
        return written

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        written, model = super().model_schema(schema), schema["cls"]
        written = {key: one for key, one in written.items() if key not in ("title", "description")}  # Python's own
        if issubclass(model, Step):
            return written
        has_shorthand = model.expand.__func__ is not Model.expand.__func__  # type: ignore[attr-defined]
        return {"anyOf": [written, _SHORTHAND if has_shorthand else {"type": "null"}]}


def _plugins(group: str, taken: Container[str], installed: bool, skip_broken: bool) -> list[Any]:
    names = (plugins.available if installed else plugins.built_in)(group)
    find = plugins.working if skip_broken else plugins.find
    return [model for name in sorted(names) if name not in taken and (model := find(group, name))]


def schema_of(model: type[Model], *, installed: bool = True, skip_broken: bool = False) -> dict[str, Json]:
    steps = [*KINDS.values(), *_plugins("steps", KINDS, installed, skip_broken)] if model is Flow else []
    triggers = _plugins("triggers", Triggers.written_keys(), installed, skip_broken) if model is Flow else []
    models = [(one, "validation") for one in (model, *steps, *triggers)]
    places, schema = models_json_schema(models, schema_generator=_AsWritten)  # type: ignore[arg-type]
    for trigger in triggers:
        own = schema["$defs"].pop(places[trigger, "validation"]["$ref"].rpartition("/")[2])["properties"][trigger.kind]
        own |= {"description": trigger.__doc__ or ""}
        schema["$defs"]["Triggers"]["anyOf"][0]["properties"][trigger.kind] = own
        if "source" in trigger.Options.model_fields:
            options = schema["$defs"][own["$ref"].rpartition("/")[2]]["anyOf"][0]["properties"]
            calls = (step.kind for step in steps if issubclass(step, CallStep))
            options |= {
                kind: {"description": f"Makes the step `{kind}` the source, with its own keys."} for kind in calls
            }
    texts, unseen = read_document(DESCRIPTIONS.read_text("utf-8")).value, dict(schema["$defs"])
    kinds = [places[step, "validation"] for step in steps]
    for step, place in zip(steps, kinds, strict=True):
        docstring = {step.kind: " ".join((step.__doc__ or "").split())}
        _describe(place, f"{step.kind} + ", docstring | texts["Step"], unseen)
    _describe(places[model, "validation"], "", texts[model.__name__] | texts["shared"], unseen)
    if steps:
        schema["$defs"]["Step"] = {"anyOf": [*kinds, {"enum": ["break", "continue", "return"]}]}
    return {"$schema": _AsWritten.schema_dialect, **places[model, "validation"], **_with_steps(schema)}


def _describe(part: Json, prefix: str, texts: dict[str, str], unseen: dict[str, Json]) -> None:
    """Describes each key inside `part`. A model that stands in several places takes the texts of the first."""
    part = unseen.pop(part["$ref"].rpartition("/")[2], {}) if "$ref" in part else part
    for key, one in part.get("properties", {}).items():
        path = key if prefix == f"{key} + " else prefix + key
        text = texts.get(path) or next((texts[pattern] for pattern in texts if fnmatchcase(path, pattern)), "")
        one["description"] = (one.get("description", text) + one.pop("facts", "")).strip()
        _describe(one, f"{path}.", texts, unseen)
    for inner in (*part.get("anyOf", ()), *part.get("oneOf", ()), part.get("items"), part.get("additionalProperties")):
        if isinstance(inner, dict):
            _describe(inner, prefix, texts, unseen)


def _with_steps(part: Json) -> Json:
    if isinstance(part, dict):
        return {"$ref": "#/$defs/Step"} if part == _A_STEP else {key: _with_steps(one) for key, one in part.items()}
    return list(map(_with_steps, part)) if isinstance(part, list) else part
