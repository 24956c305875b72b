"""A JSON Schema that a flow gives for its input or a form."""

from itertools import islice
from typing import Any

from .values import Json

_MOST_FIELDS, _MOST_CHARACTERS, _MOST_SHOWN = 20, 200, 40
_NOT_ALLOWED = "is not allowed"


class JsonSchema:
    def __init__(self, written: Json) -> None:
        """Raises ValueError if it is no schema, or one that cannot be followed."""
        from .schema_keywords import validator_for
        from .schema_reading import Reading

        if not isinstance(written, dict):
            raise ValueError("expected a JSON Schema, such as {type: object, required: [id]}")
        reading = Reading(written)
        self.written, self.unknown_keywords = written, reading.unknown
        self._validator = validator_for(reading.schema)

    def misfits(self, value: Json) -> list[dict[str, str]]:
        """As an error's `fields`. A value that takes too much work to check does not fit."""
        from .schema_keywords import budget_for

        found: list[dict[str, str]] = []
        try:
            with budget_for(value):
                for error in islice(self._validator.iter_errors(value), _MOST_FIELDS):
                    field = ".".join(map(str, error.absolute_path))
                    found.append({"field": field[:_MOST_CHARACTERS], "why": _why(error)[:_MOST_CHARACTERS]})
        except (TimeoutError, RecursionError):
            found.append({"field": "", "why": "takes too much work to check against the schema"})
        return found


def _why(error: Any) -> str:
    """A long value is left out, or it would crowd out the reason."""
    if error.validator in (None, "not"):
        return _NOT_ALLOWED
    if error.validator == "items":
        return "has too many items"
    shown = repr(error.instance)
    is_short = type(error.instance) in (str, int, float) and len(shown) <= _MOST_SHOWN
    return str(error.message).removeprefix("" if is_short else f"{shown} ")
