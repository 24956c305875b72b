"""`label`, and what it shares with a flow's `labels`."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from pydantic import Field

from ..data.errors import StepError
from ..data.values import Json, as_text, kind_of
from ..expressions import Template, compile_value
from ..reading.document import Path
from ..reading.model import Misplaced, reads_with
from ..runtime.visit import Visit
from .base import InsideStep

_MOST_NAMES, _MOST_VALUES, _MOST_BYTES = 20, 100, 256  # a name, a value and a run's id make one key of the store
_NAME = re.compile(r"\w[\w.-]{0,39}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def label_name(written: str) -> str:
    if not _NAME.fullmatch(name := unicodedata.normalize("NFC", written)):
        raise ValueError(f"a label's name is up to 40 letters, digits and '_ . -', not {written[:60]!r}")
    return name


def label_value(value: Json) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"a label's value is text or a number, or a list of those, not {kind_of(value)}")
    if isinstance(value, float) and value.is_integer():  # as spreadsheets and some languages send 4711
        value = int(value)
    text = "" if value is None else unicodedata.normalize("NFC", as_text(value).strip())
    if _CONTROL.search(text) or len(text.encode()) > _MOST_BYTES:
        raise ValueError(
            f"a label's value is one line of at most {_MOST_BYTES} bytes, with no tab or control character"
        )
    return text


def _values(given: Json) -> list[str]:
    if isinstance(given, list) and len(given) > _MOST_VALUES:
        raise ValueError(f"a label has at most {_MOST_VALUES} values")
    return sorted(set(map(label_value, given if isinstance(given, list) else [given])) - {""})


def _read(written: Json) -> dict[str, Template]:
    if not isinstance(written, dict) or len(written) > _MOST_NAMES:
        raise ValueError(f'expected a map of up to {_MOST_NAMES} labels, such as {{order: "{{{{ input.order }}}}"}}')
    read = {}
    for name, value in written.items():
        try:
            read[label_name(name)] = template = compile_value(value)
            if template.constant or isinstance(value, dict):
                _values(value)
        except ValueError as error:
            raise Misplaced(f"{name[:60]}: {error}", name) from None
    return read


Labels = Annotated[dict[str, Template], reads_with(_read, dict[str, Any])]


def work_out(labels: Labels, render: Callable[[Template], Json]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Gives each label's values, and why the others have none."""
    values, problems = {}, {}
    for name, template in labels.items():
        try:
            values[name] = _values(render(template))
        except (StepError, ValueError) as error:
            problems[name] = str(error)
    return values, problems


def shown(labels: dict[str, list[str]]) -> dict[str, Json]:
    return {name: values[0] if len(values) == 1 else values for name, values in labels.items() if values}


class SetLabels(InsideStep):
    """Gives the run labels by which it can be found. Each replaces the label of that name, and null removes it."""

    kind = "label"

    values: Labels = Field(alias="label")

    def templates(self) -> Iterator[tuple[Path, Template]]:
        return ((("label", name), template) for name, template in self.values.items())

    async def request(self, visit: Visit) -> Json:
        values, problems = work_out(self.values, lambda template: template.render(visit))
        return await visit.transact("label", values=values, problems=problems)
