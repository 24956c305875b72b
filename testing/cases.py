"""What a `*.test.yaml` file may say."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ..engine.data.units import parse_duration, parse_time
from ..engine.data.values import Json, as_text, kind_of
from ..engine.reading.document import InvalidDocument, Problem, read_document
from ..engine.reading.model import (
    AnyCase,
    Misplaced,
    Model,
    Name,
    OneOrMany,
    read_label,
    read_model,
    reads_with,
    whole_number,
)
from ..engine.records.runs import STATUSES
from .value_files import read_value

USUAL_START = "2030-01-01T09:00:00Z"
_CALL_KEYS = (
    *("step", "flow", "method", "url", "path", "query", "headers", "json", "form", "body"),
    *("bytes", "multipart", "save_to"),
    *("python", "args", "kind", "request"),
)
_MESSAGE_KEYS = (
    *("emit", "run_flow", "command", "notify", "store", "publish"),
    *("approval", "choices"),
    *("step", "flow", "data", "input", "device", "to", "topic", "kind", "payload", "qos", "retain"),
)
_RUN_KEYS = ("flow", "status", "input", "output", "error")


def _records(keys: tuple[str, ...]) -> Any:
    def read(written: Json) -> Json:
        if re.fullmatch("[0-9]{1,9}", str(written)):
            return int(written)
        if not isinstance(written, list) or not all(isinstance(record, dict) for record in written):
            raise ValueError(f"expected a number, or a list of maps with keys such as {', '.join(keys[:5])}")
        for index, record in enumerate(written):
            if unknown := next((key for key in record if key not in keys), None):
                raise Misplaced(f"unknown key '{unknown}'; the keys here are {', '.join(keys)}", index, unknown)
        return written

    return reads_with(read, int | list[dict[str, Any]])


def _read_error(written: Json) -> dict[str, Json]:
    if isinstance(written, str):
        return {"code": written} if re.fullmatch("[a-z0-9_]+", written) else {"message": written}
    if not isinstance(written, dict):
        raise ValueError(f"expected a code, a message, or a map with both, not {kind_of(written)}")
    return written


def _read_times(written: Json) -> int | None:
    if not re.fullmatch("any|[1-9][0-9]{0,8}", text := str(written).lower()):
        raise ValueError("must be a number from 1, or 'any'")
    return None if text == "any" else int(text)


def _read_status(written: Json) -> str:
    if (status := str(written).lower()) not in STATUSES:
        raise ValueError(f"must be one of {', '.join(STATUSES)}")
    return status


def _read_start(written: Json) -> float:
    if not 0 < (seconds := parse_time(written).timestamp()) < 2**33:
        raise ValueError("must be between the years 1970 and 2240")
    return seconds


Duration = Annotated[float, reads_with(parse_duration, float | str)]
Error = Annotated[dict[str, Any], reads_with(_read_error, str | dict[str, Any])]
Label = Annotated[str, reads_with(read_label, str)]
AsText = Annotated[str, reads_with(as_text, str | float)]


class Reply(Model):
    step: AsText | None = None
    http: str | None = None
    python: str | None = None
    status: Annotated[int, whole_number(200, 599)] = 200
    headers: dict[str, AsText] = Field(default={})
    body: Any = ""
    result: Any = None
    error: Error | None = None
    real: bool = False
    after: Duration = 0
    times: Annotated[int | None, reads_with(_read_times, int | Literal["any"])] = 1
    line: int = Field(default=0, exclude=True)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        written = self.model_fields_set
        if sum(target is not None for target in (self.step, self.http, self.python)) != 1:
            raise ValueError("say what it answers, with one of step, http and python")
        if len(written & {"result", "error", "real"}) + bool(written & {"status", "headers", "body"}) > 1:
            raise ValueError("give one of result, error, real, or an HTTP status with its headers and body")
        return self


class Later(Model):
    at: Duration = 0
    input: Any = Field(default_factory=dict)
    trigger: dict[str, Any] | None = None
    flow: Name | None = None
    signal: Label | None = None
    data: Any = None
    times: Annotated[int, whole_number(1, 100_000)] = 1

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.model_fields_set & ({"input", "trigger", "flow"} if self.signal else {"data"}):
            raise ValueError("give either an input with its trigger and flow, or a signal with its data")
        return self


class ExpectedStep(Model):
    status: (
        Annotated[Literal["completed", "failed", "caught", "waiting", "running", "cancelled", "skipped"], AnyCase]
        | None
    ) = None
    output: Any = None
    error: Error | None = None
    attempts: int | None = None
    undone: bool | None = Field(None, description="Says whether the step's `undo` has run to its end.")


class ExpectedResponse(Model):
    status: Annotated[int, whole_number(200, 599)] | None = Field(
        None, description="Gives the status, which is 202 if no `respond` came in time, and 422 if `input` refused it."
    )
    headers: dict[str, AsText] = Field({}, description="Gives headers that `respond` wrote.")
    json_body: Any = Field(None, alias="json", description="Gives the JSON body.")
    text: AsText | None = Field(None, description="Gives the text.")
    html: str | None = Field(None, description="Gives the page.")
    redirect: str | None = Field(None, description="Gives the address that the sender is sent to.")


class Expected(Model):
    status: Annotated[str, reads_with(_read_status, Literal[STATUSES])] | None = None
    output: Any = None
    error: Error | None = None
    steps: dict[str, ExpectedStep] = Field(default={})
    response: ExpectedResponse | None = Field(
        default=None, description="Says what the first input's sender is answered. Only the written keys count."
    )
    took: Duration | None = None
    continued: int | None = Field(default=None, description="Gives how often the first run has continued as new.")
    calls: Annotated[Any, _records(_CALL_KEYS)] = None
    messages: Annotated[Any, _records(_MESSAGE_KEYS)] = None
    runs: Annotated[Any, _records(_RUN_KEYS)] = None
    paused: Annotated[list[str], OneOrMany] | None = None
    alerts: Annotated[list[str], OneOrMany] | None = None
    memory: dict[str, Any] | None = None


class Case(Model):
    name: AsText
    input: Any = Field(default_factory=dict)
    trigger: dict[str, Any] = Field(default={})
    now: Annotated[float, reads_with(_read_start, str)] = _read_start(USUAL_START)
    memory: dict[Label, Any] = Field(default={})
    maps: dict[Label, dict[Label, Any]] = Field(default={})
    secrets: dict[str, AsText | None] = Field(default={})
    alone: bool = False
    replies: list[Reply] = Field(default=[])
    later: list[Later] = Field(default=[])
    duration: Duration | None = Field(None, alias="for")
    expect: Expected = Field(default_factory=Expected)
    line: int = Field(default=0, exclude=True)


class Suite(Model):
    flow: Name | None = None
    description: str = ""
    tests: list[Case]


def load_suite(source: str, folder: Path = Path()) -> Suite:
    """Raises InvalidDocument. `!file` names files from `folder`."""
    document = read_document(source, cache(partial(read_value, folder)))
    suite = read_model(Suite, document)
    if not suite.tests:
        raise InvalidDocument(Problem(document.line(("tests",)), "there is no test in this file"))
    for index, case in enumerate(suite.tests):
        case.line = document.line(("tests", index))
        for number, reply in enumerate(case.replies):
            reply.line = document.line(("tests", index, "replies", number))
    return suite
