"""Holds a sender until its run has responded or ended, on this host or another."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.responses import Response

from ...actors.host import Host
from ...engine.data.errors import Refusal, generic
from ...engine.data.rows import as_row, from_row
from ...engine.data.values import Json, dump_json
from ...engine.flows.flow import Flow
from ...engine.records.runs import Run
from ...storage.tables import answers, batches, runs
from ..base.replies import Reply

_PREFER_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]{1,9}(?:\.[0-9]+)?)', re.IGNORECASE)
_LONGEST_WAIT_S = 300
_LONGEST_REST_S, _LOOK_AGAIN_S = 0.25, 1
_REPEATED = {"idempotent-replayed": "true"}
_TYPES = {"json": "application/json", "text": "text/plain; charset=utf-8", "html": "text/html; charset=utf-8"}
_USUAL = {"cache-control": "no-store", "referrer-policy": "no-referrer"}
# The sandbox gives a page an origin of its own and no scripts, whatever type it claims.
_APART_FROM_THE_CONSOLE = {"content-security-policy": "sandbox allow-forms", "x-content-type-options": "nosniff"}


async def awaited_reply(host: Host, flow: Flow, run_id: str, prefer: str, *, repeated: bool) -> Response | None:
    """None if the sender is only to be told that its message is on disk."""
    assert flow.on.webhook
    if wait := _PREFER_WAIT.search(prefer):
        timeout_s = min(float(wait[1]), _LONGEST_WAIT_S)
    elif flow.responds:
        timeout_s = flow.on.webhook.timeout
    else:
        return earlier_reply(host, run_id) if repeated else None
    answer, run = await _outcome(host, run_id, timeout_s)
    if answer:
        return _reply(answer, repeated=repeated)
    if not (wait and run):
        return None
    # The sender is no member, so it learns that the run failed but nothing of the flow's insides.
    failure = {"error": generic(run.error)} if run.error else {}
    result = {"run": run.id, "status": run.status, "output": run.output, **failure}
    return Reply(result, 200, _REPEATED if repeated else None)


def earlier_reply(host: Host, run_id: str) -> Response | None:
    """For a repeat, though its flow has no `respond` any more."""
    with host.store.reading() as tx:
        answer = answers.get(tx, run_id)
    return _reply(answer, repeated=True) if answer else None


def _reply(answer: Json, *, repeated: bool) -> Response:
    kind = next((key for key in _TYPES if key in answer), None)
    body = dump_json(answer["json"]) if kind == "json" else answer.get(kind, "")
    headers = _USUAL | ({"content-type": _TYPES[kind]} if kind else {}) | answer["headers"] | _APART_FROM_THE_CONSOLE
    headers |= ({"location": answer["redirect"]} if "redirect" in answer else {}) | (_REPEATED if repeated else {})
    reply = Response(body, answer["status"])
    reply.raw_headers += [(name.encode(), value.encode()) for name, value in headers.items()]
    return reply


async def _progress(host: Host, run_id: str) -> tuple[Json, Run | None]:
    logs = host.cluster.logs
    with host.store.reading() as tx:
        answer = answers.get(tx, run_id)
        run = None if answer and not logs else runs.get(tx, batches.run_of(tx, run_id))
    if run and (log := logs.get(run.flow)):
        if host.cluster.is_stale(run):
            return None, None
        try:
            if answer or run.ended:
                await asyncio.wrap_future(host.kept(log))
        except Refusal:
            return None, None
    return answer, None if answer else run


async def progress_here(host: Host, run_id: str) -> Any:
    """For another host, whose sender waits."""
    answer, run = await _progress(host, run_id)
    return (answer or run) and (answer, run and as_row(run))


async def _progress_elsewhere(host: Host, run_id: str) -> tuple[Json, Run | None]:
    answer, row = next(filter(None, (await host.cluster.ask_all("answer", run_id)).values()), (None, None))
    return answer, row and from_row(Run, row)


async def _outcome(host: Host, run_id: str, timeout_s: float) -> tuple[Json, Run | None]:
    """The answer, or else the run if it has ended."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            answer, run = await _watch(host, run_id)
            if run and run.status == "dropped" and run.error and run.error["code"] == "duplicate":
                return await _watch(host, run.error["details"]["run"])  # the cluster was slow to know the repeat
            return answer, run
    return None, None


async def _watch(host: Host, run_id: str) -> tuple[Json, Run | None]:
    changed, loop, rest_s = asyncio.Event(), asyncio.get_running_loop(), 0.005
    in_cluster = host.cluster.settings is not None
    with host.watchers.watching(run_id, partial(loop.call_soon_threadsafe, changed.set)):
        while True:
            changed.clear()
            answer, run = await _progress(host, run_id)
            if not (here := bool(answer or run)):
                answer, run = await _progress_elsewhere(host, run_id)
            if answer or (run and run.ended):
                return answer, run
            if host.flags.closing or not (here or in_cluster):
                return None, None
            rest_s = min(rest_s * 2, _LONGEST_REST_S)
            # Nothing tells of a run that is on another host or leaves for one, nor of the batch that a message is in.
            watched = here and run is not None and not run.batch
            with suppress(TimeoutError):
                async with asyncio.timeout(rest_s if not watched else _LOOK_AGAIN_S if in_cluster else None):
                    await changed.wait()
