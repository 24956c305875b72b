"""What the editor asks about a draft. None of it changes anything."""

from contextlib import suppress
from typing import Any, Literal, TypeVar

from fastapi import APIRouter, Request
from ruamel.yaml import YAML
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from ...actors.control.deployer import diff
from ...actors.control.rehearsal import try_out
from ...engine.data.errors import Refusal
from ...engine.data.values import Json, dump_json
from ...engine.editing.merging import merged
from ...engine.reading.document import MAX_FILE_BYTES, Document, InvalidDocument, read_document
from ...engine.reading.model import Model, read_model
from ..api.common import FlowName, Sees, TheHost, body_value
from ..base.incoming import Incoming
from ..base.replies import Reply
from .rendering import render
from .samples import Sample, offered, recent_sample, scope_at, would_give

router = APIRouter()
M = TypeVar("M", bound=Model)
_MOST_BYTES = 4 * MAX_FILE_BYTES


class _Texts(Model):
    before: str
    after: str
    draft: str | None = None
    """Another text that began from `before`, to be merged with `after`."""


class _Trial(Model):
    source: str
    input: str
    replies: str = ""
    failing: bool = False


class _Place(Model):
    source: str
    path: list[Any] = []  # noqa: RUF012
    expression: str = ""
    condition: bool = False


async def _asked(request: Request, model: type[M]) -> M:
    try:
        return read_model(model, Document(await body_value(request, _MOST_BYTES), {}))
    except InvalidDocument as invalid:
        raise Refusal(400, "bad_request", str(invalid)) from None


@router.post("/flows/{name}/difference")
async def difference(request: Request) -> Reply:
    texts = await _asked(request, _Texts)
    lines = await run_in_threadpool(diff, texts.before, texts.after)
    if texts.draft is None:
        return Reply({"lines": lines})
    return Reply({"lines": lines, "merged": await run_in_threadpool(merged, texts.before, texts.after, texts.draft)})


@router.post("/flows/{name}/try")
async def try_draft(request: Request, host: TheHost, name: FlowName) -> Response:
    asked = await _asked(request, _Trial)
    given = Incoming(request.scope, request.receive).value(asked.input.encode(), _MOST_BYTES)
    candidate = await run_in_threadpool(host.deployer.accept, name, asked.source.encode())
    report = await run_in_threadpool(try_out, host, candidate, given, asked.replies, asked.failing)
    return render(request, "tried.html", tried=report)


@router.post("/flows/{name}/values")
async def values(request: Request, host: TheHost, name: FlowName, sight: Sees) -> Reply:
    asked = await _asked(request, _Place)

    def answer() -> dict[str, Json]:
        sample, document = recent_sample(host, name) if sight.of_data(name) else Sample(), None
        with suppress(InvalidDocument):  # the editor says why, and the input can be offered all the same
            document = read_document(asked.source).value
        scope = scope_at(document, asked.path, sample, name, host.catalog.settings.config)
        text, sampled = asked.expression, sample.run is not None
        result = would_give(text, scope, condition=asked.condition, sampled=sampled) if text else {}
        given = {} if asked.path else {"input": dump_json(scope.names["input"])}
        return {"run": sample.run, "values": offered(scope.names)} | given | result

    return Reply(await run_in_threadpool(answer))


@router.get("/flows/{name}/on-failure")
def with_on_failure(
    host: TheHost, name: FlowName, choice: Literal["inbox_and_email", "inbox", "email", "none"]
) -> Reply:
    """The deployed text, with nothing changed but `on_failure`."""
    source = host.catalog.get(name).source
    top = YAML(typ="safe", pure=True).compose(source)
    nodes = {key.value: (key, value) for key, value in top.value}
    if "on_failure" in nodes:
        old = nodes["on_failure"][1]
        start, new = old.start_mark.index, str(choice)
        end = start + len(source[start : old.end_mark.index].rstrip())  # a block's line break stays
    else:
        before = nodes.get("steps", top.value[0])[0].start_mark
        start = end = before.index
        newline = "\r\n" if "\r\n" in source else "\n"
        new = f'"on_failure": "{choice}", ' if top.flow_style else f"on_failure: {choice}{newline}{' ' * before.column}"
    return Reply({"source": source[:start] + new + source[end:]})
