"""The builder's one route. It keeps nothing: the draft comes with each request, and goes back edited and drawn."""

import time
from bisect import bisect_right

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from ...actors.host import Host
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.editing import forms, outline
from ...engine.editing.operations import Operation, edit, read_source
from ...engine.editing.source import CannotEdit, Source, at
from ...engine.reading.document import MAX_FILE_BYTES, InvalidDocument, Path, decode
from ...storage.tables import counts
from ...storage.tables.period_counts import month_of
from ..api.common import FlowName, TheHost
from ..base.incoming import Incoming
from .diagram import Box, draw_written, every_box, in_words
from .palette import palette, title
from .rendering import HEADERS, templates

router = APIRouter()


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str
    edit: Operation | None = None
    form: Path | None = None
    """The step or trigger whose form is wanted, or was filled in with `typed`."""
    typed: dict[str, str] | None = None


@router.post("/flows/{name}/build")
async def build(request: Request, host: TheHost, name: FlowName) -> Response:
    body = await Incoming(request.scope, request.receive).raw(4 * MAX_FILE_BYTES)
    try:
        asked = _Asked.model_validate_json(body)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        raise Refusal(400, "bad_body", f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None
    try:
        return JSONResponse(await run_in_threadpool(_answer, host, name, asked), headers=HEADERS)
    except (CannotEdit, InvalidDocument) as why:
        raise Refusal(422, "cannot_edit", str(why)) from None


def _answer(host: Host, name: str, asked: _Asked) -> Json:
    text, source = asked.text, read_source(decode(asked.text.encode()))
    operations, place = [asked.edit] if asked.edit else [], asked.form
    if asked.form is not None:
        if asked.typed is None:
            kind, fields = forms.form_of(source.value, asked.form)
            form = templates.get_template("builder_form.html")
            return {"html": form.render(kind=kind, fields=fields, path=asked.form, title=title, flow=name)}
        operations += forms.filled_in(source.value, asked.form, asked.typed)
    if operations:
        text, place = edit(text, *operations)
        source = read_source(decode(text.encode()))
    boxes = draw_written(at(source.value, ("steps",)))
    triggers = [
        Box(path, kind, summary=in_words(options))
        for path, (kind, options) in outline.triggers_in(at(source.value, ("on",))).items()
    ]
    try:
        host.deployer.read_flow(name, text.encode())
        invalid = InvalidDocument()
    except InvalidDocument as found:
        invalid = found
    _mark(source, triggers + every_box(boxes), invalid)
    with host.store.reading() as tx:
        limited = {step: guard for guard, step in counts.under(tx, "hits", name, month_of(time.time())) if step}
    page = templates.get_template("builder_diagram.html")
    html = page.render(boxes=boxes, triggers=triggers, limited=limited, palette=palette(), title=title)
    return {"text": text, "place": place, "html": html}


def _mark(source: Source, boxes: list[Box], invalid: InvalidDocument) -> None:
    """Gives each box its line, and each problem to the innermost box that is written on the problem's line."""
    for box in boxes:
        box.line = source.document.line(box.path)
    by_path, lines = {box.path: box for box in boxes}, sorted(source.document.lines.items(), key=lambda one: one[1])
    for problem in invalid.problems:
        path = lines[bisect_right(lines, problem.line, key=lambda one: one[1]) - 1][0] if lines else ()
        if around := next((path[:depth] for depth in range(len(path), 0, -1) if path[:depth] in by_path), None):
            by_path[around].problems.append(problem.message)
