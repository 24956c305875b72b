"""JSON Schema's keywords, with bounds on their work, since the host checks input on its own threads."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from .patterns import Matcher, is_too_long
from .values import Json, pack

# A unit is about a microsecond of work.
_LEAST_UNITS, _UNITS_PER_BYTE, _MOST_UNITS = 100_000, 50, 2_000_000
_KEYWORD, _PART, _REFERENCE = 3, 3, 20
_VISIT_EACH_PART = {"items", "contains", "additionalProperties", "patternProperties", "propertyNames"}
_MOST_UNEVALUATED = 2000  # the library's search for them is quadratic

Errors = Iterator[Any]


class _Budget:
    def __init__(self, units: int) -> None:
        self.left, self.matcher = units, Matcher(units / 1e6)

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise TimeoutError

    def pay_for(self, error: Any) -> Any:
        """The library spells the whole value in a message, also in one that `anyOf` then throws away."""
        self.spend(_KEYWORD + len(error.message) // 32)
        return error


_budget: ContextVar[_Budget] = ContextVar("budget")


@contextmanager
def budget_for(value: Json) -> Iterator[None]:
    """Inside it, a validator raises TimeoutError once it has done as much work as the value's size allows."""
    token = _budget.set(_Budget(min(_LEAST_UNITS + _UNITS_PER_BYTE * len(pack(value)), _MOST_UNITS)))
    try:
        yield
    finally:
        _budget.reset(token)


def _matches(pattern: str, text: str) -> bool:
    if is_too_long(text, pattern):
        raise TimeoutError
    budget = _budget.get()
    budget.spend(2)
    found = budget.matcher.run(lambda compiled, **limits: compiled.search(text, **limits), pattern, False, text)
    return found is not None


def _pattern(_validator: Any, pattern: str, value: Json, _schema: Json) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"does not match '{pattern}'")


def _pattern_properties(validator: Any, patterns: Json, value: Json, _schema: Json) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value[key], inner, path=key)


def _additional_properties(validator: Any, inner: Json, value: Json, schema: Json) -> Errors:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    for key in value if isinstance(value, dict) else ():
        if key not in named and not any(_matches(pattern, key) for pattern in patterns):
            yield from validator.descend(value[key], {"not": {}} if inner is False else inner, path=key)


def _required(_validator: Any, keys: list[str], value: Json, _schema: Json) -> Errors:
    if isinstance(value, dict):
        yield from (ValidationError("is required", path=[key]) for key in keys if key not in value)


def _dependent_required(validator: Any, needs: Json, value: Json, schema: Json) -> Errors:
    for key, keys in needs.items():
        if isinstance(value, dict) and key in value:
            yield from _required(validator, keys, value, schema)


def _unique_items(_validator: Any, wanted: bool, value: Json, _schema: Json) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(_comparable, value))) < len(value):
        yield ValidationError("has the same item twice")


def _comparable(value: Json) -> Hashable:
    """Numbers become bytes, whose hashes a sender cannot make collide."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(part)) for key, part in value.items())
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value).encode()


def _multiple_of(validator: Any, step: float, value: Json, _schema: Json) -> Errors:
    """As the numbers are written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"is not a multiple of {step}")


def _units(name: str, written: Json, value: Json) -> int:
    """What a keyword does itself, without the keywords that it applies."""
    if name in ("$ref", "$dynamicRef"):
        return _REFERENCE
    units = _KEYWORD + (len(written) // 4 if isinstance(written, list | dict) else 0)
    if not isinstance(value, list | dict):
        return units
    if name == "uniqueItems":
        return units + len(pack(value)) // 4
    if name in ("const", "enum"):
        return units + len(pack(written)) // 8
    if name == ("unevaluatedItems" if isinstance(value, list) else "unevaluatedProperties"):
        if len(value) > _MOST_UNEVALUATED:
            raise TimeoutError
        return units + len(value) + len(value) ** 2 // 100
    return units + (_PART * len(value) if name in _VISIT_EACH_PART else 0)


def _counted(name: str, keyword: Callable[..., Errors]) -> Callable[..., Errors]:
    def check(validator: Any, written: Json, value: Json, schema: Json) -> Errors:
        budget = _budget.get()
        budget.spend(_units(name, written, value))
        return map(budget.pay_for, keyword(validator, written, value, schema) or ())

    return check


_KEYWORDS = Draft202012Validator.VALIDATORS | {
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "required": _required,
    "dependentRequired": _dependent_required,
    "uniqueItems": _unique_items,
    "multipleOf": _multiple_of,
}
_Bounded = validators.extend(Draft202012Validator, {name: _counted(name, one) for name, one in _KEYWORDS.items()})


def validator_for(schema: Json) -> Any:
    return _Bounded(schema, registry=Registry())  # with its own, nothing is fetched
