"""What flows and settings are built from: a strict model, its field types, and errors that name a line."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ..data.errors import suggest
from ..data.units import format_duration, format_size, parse_duration, parse_size
from ..data.values import Json, kind_of
from ..expressions import (
    Template,
    compile_condition,
    compile_expression,
    compile_html,
    compile_list,
    compile_text,
    compile_value,
)
from .document import Document, InvalidDocument, Path, Problem

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_PLAIN = {type(None), str, int, float, bool}
_MAX_PROBLEMS = 20
_EXPECTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "dict": "a map",
}
# What other tools call a key, where no spelling is close enough to suggest it.
_ELSEWHERE = {"name": "id", "steps": "do", "trigger": "on", "triggers": "on", "params": "query", "data": "json"}
_HOMES = {"max_turns": "on a loop, beside 'do'", "overlap": "inside 'schedule'"}


class Misplaced(ValueError):
    """A mistake at `path`, below the value that is being read."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def written_keys(cls) -> list[str]:
        return list(_written_keys(cls))

    @classmethod
    def expand(cls, written: Json) -> Json:
        """Turns a shorthand into the full map."""
        return {} if written is None else written

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, written: Json) -> Json:
        written = cls.expand(written)
        known = cls.written_keys()
        if not isinstance(written, dict):
            raise ValueError(f"expected a map with keys such as {', '.join(known[:6])}, not {kind_of(written)}")
        for key in written:
            if key not in known:
                raise Misplaced(f"unknown key '{key}'{cls._advice(key, known, written)}", key)
        return {key: value for key, value in written.items() if (key, value) != ("description", None)}

    @classmethod
    def _advice(cls, key: str, known: list[str], written: dict[str, Json]) -> str:
        for name, field in cls.model_fields.items():
            inner = field.annotation
            if isinstance(inner, type) and issubclass(inner, Model) and key in inner.written_keys():
                return f"; it belongs inside '{field.alias or name}'"
        if key in ("catch", "except") and "try" in known:
            return "; give the try an id, and follow it with 'if: steps.ID.failed'"
        if key in _HOMES:
            return f"; it belongs {_HOMES[key]}"
        if _ELSEWHERE.get(key) in known:
            return f"; did you mean '{_ELSEWHERE[key]}'?"
        before = list(written)[: list(written).index(key)]
        if before and written[before[-1]] is None and not suggest(key, known):
            return f"; if it belongs inside '{before[-1]}', indent it further"
        return suggest(key, known) or f"; the keys here are {', '.join(known)}"

    def templates(self) -> Iterator[tuple[Path, Template]]:
        """Every template in this model and the models in it, but not in the steps of its body."""
        for name, key in _keys(type(self)):
            if type(value := getattr(self, name)) in _PLAIN:
                continue
            parts = [((key, at), one) for at, one in enumerate(value)] if isinstance(value, list) else [((key,), value)]
            for here, part in parts:
                if isinstance(part, Template):
                    yield here, part
                elif isinstance(part, Model) and not hasattr(part, "place"):
                    yield from (((*here, *path), template) for path, template in part.templates())


@cache
def _keys(model: type[Model]) -> list[tuple[str, str]]:
    """Each field's name, and its key in a file."""
    return [(name, field.alias or name) for name, field in model.model_fields.items()]


@cache
def _written_keys(model: type[Model]) -> list[str]:
    return [key for name, key in _keys(model) if not model.model_fields[name].exclude]


M = TypeVar("M", bound=Model)


def read_model(model: type[M], document: Document) -> M:
    try:
        return model.model_validate(document.value)
    except ValidationError as error:
        problems = [_problem(details, document) for details in error.errors()[:_MAX_PROBLEMS]]
        raise InvalidDocument(*sorted(problems, key=lambda problem: problem.line)) from None


def _problem(details: ErrorDetails, document: Document) -> Problem:
    path = tuple(part for part in details["loc"] if part != "[key]")
    cause = details.get("ctx", {}).get("error")
    if details["type"] == "missing":
        return Problem(document.line(path), f"'{path[-1]}' is missing")
    key = _written_key(document.value, path)
    if cause is not None:
        message = str(cause)
    elif expected := _EXPECTED.get(details["type"].split("_")[0]):
        message = f"expected {expected}, not {kind_of(details['input'])}"
        if expected == "a list":
            message += "; start each item with '- '"
            if details["input"] is None:
                message += " and indent it, or write [] for none"
    else:
        message = details["msg"].replace("Input should be", "must be")
    if key and not isinstance(cause, Misplaced):
        message = f"{key}: {message}"
    return Problem(document.line((*path, *getattr(cause, "path", ()))), message)


def _written_key(value: Json, path: Path) -> str:
    """The last key of `path` that is in the file: a shorthand leaves the inner ones out."""
    key = ""
    for part in path:
        try:
            value = value[part]
        except (LookupError, TypeError):
            break
        key = part if isinstance(part, str) else key
    return key


def reads_with(read: Callable[[Any], Any], written_as: Any = Any) -> PlainValidator:
    return PlainValidator(read, json_schema_input_type=written_as)


def _fits(pattern: str, text: str) -> bool:
    if text.isascii():
        return bool(re.fullmatch(pattern, text))
    import regex  # to `re`, the vowel signs of Thai or Hindi are no part of a word

    return bool(regex.fullmatch(pattern, text))


def whole_number(low: int, high: int) -> PlainValidator:
    def read(written: Json) -> int:
        number = int(written) if isinstance(written, str) and _fits(r"[0-9]{1,15}", written) else written
        if type(number) not in (int, float) or number != int(number) or not low <= number <= high:
            raise ValueError(f"must be a whole number from {low:,} to {high:,}")
        return int(number)

    vars(read)["bounds"] = low, high, str  # for the JSON Schema
    return reads_with(read, int)


def _within(parse: Callable[[Json], Any], spell: Callable[[Any], str], low: float, high: float) -> PlainValidator:
    def read(written: Json) -> Any:
        if not low <= (amount := parse(written)) <= high:
            raise ValueError(f"must be from {spell(low)} to {spell(high)}")
        return amount

    vars(read)["bounds"] = low, high, spell  # for the JSON Schema
    return reads_with(read, float | str)


def duration(low_s: float, high_s: float) -> PlainValidator:
    return _within(parse_duration, format_duration, low_s, high_s)


def size(low: int, high: int) -> PlainValidator:
    return _within(parse_size, lambda amount: "1 byte" if amount == 1 else format_size(amount), low, high)


def read_name(written: Json) -> str:
    """Names stand in URLs, store keys and metric labels, so they are short and plain."""
    if type(written) in (int, float):
        raise ValueError(f"{repr(written)[:60]} is read as a number; quote it")
    name = unicodedata.normalize("NFC", written) if isinstance(written, str) else ""
    if not _fits(r"\w([\w .:-]*\w)?", name) or len(name.encode()) > 120:
        raise ValueError(
            f"{repr(written)[:60]} is not a name; use letters and digits, with - _ . : or spaces between them, "
            "120 bytes at most"
        )
    return name


def read_label(written: Json) -> str:
    """The name of a device, signal, timer, map or key. Data may give it, so it is any short line of text."""
    if type(written) not in (str, int):
        raise ValueError(f"a name or key must be text, not {kind_of(written)}")
    label = unicodedata.normalize("NFC", str(written))
    if not 0 < len(label.encode()) <= 200 or _CONTROL.search(label):
        raise ValueError("a name or key must be 1 to 200 bytes of text, without control characters")
    return label


def _read_identifier(written: Json) -> str:
    if not isinstance(written, str) or not _fits(r"[^\W\d][\w-]{0,59}", written):
        raise ValueError(f"{repr(written)[:60]} must start with a letter, and hold up to 60 letters, digits, _ or -")
    return written


def _compile_map(written: Json) -> Template:
    if not isinstance(written, dict) and not (isinstance(written, str) and "{{" in written):
        raise ValueError(f"expected a map, not {kind_of(written)}")
    return compile_value(written)


def compile_credential(written: Json) -> Template:
    """A bare `secrets.NAME` means the secret; otherwise the reference would itself become the password."""
    bare = isinstance(written, str) and _fits(r"secrets\.\w+", written)
    return compile_text("{{ " + written + " }}" if bare else written)


DAY_S = 86400
AnyCase = BeforeValidator(lambda written: written.strip().lower() if isinstance(written, str) else written)
OneOrMany = BeforeValidator(lambda written: written if isinstance(written, list) else [written])
Name = Annotated[str, reads_with(read_name, str)]
Identifier = Annotated[str, reads_with(_read_identifier, str)]
Value = Annotated[Template, reads_with(compile_value)]
OptionalValue = Annotated[Template | None, reads_with(compile_value)]
"""None only if the key is absent: a written null is a value."""
MapValue = Annotated[Template, reads_with(_compile_map, dict[str, Any] | str)]
Text = Annotated[Template, reads_with(compile_text, str | float)]
Html = Annotated[Template, reads_with(compile_html, str)]
Expression = Annotated[Template, reads_with(compile_expression)]
ListValue = Annotated[Template, reads_with(compile_list, list[Any] | str)]
Credential = Annotated[Template, reads_with(compile_credential, str | float)]
Condition = Annotated[Template, reads_with(compile_condition, str | bool)]
