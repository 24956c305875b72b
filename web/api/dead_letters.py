"""Dead letters: looking at them, replay and discard."""

import asyncio

from fastapi import APIRouter, Request

from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.records.alerts import LETTER_REASONS
from ...engine.records.runs import STATUSES
from ...storage.tables.dead_letters import known_letter
from ..auth.callers import Caller, Who
from ..base.every_host import EveryHost
from ..base.replies import Reply
from ..base.views import letter_details
from .common import Hosts, Paging, Sees, TheHost, known_flows, one_of, options, takes
from .finding import Choice, change_all, count, find
from .run_filter import BulkFilter, RunFilter, as_parameters, filter_in

router = APIRouter(prefix="/api/dead-letters", tags=["dead letters"])
_WARNING = "work that had already happened may happen again"


class LetterFilter(RunFilter):
    """A letter matches if its run does."""

    reason: str | None = None


class LetterChoice(BulkFilter):
    reason: str | None = None
    all: bool = False


@router.get("", openapi_extra=as_parameters(LetterFilter))
def list_letters(hosts: Hosts, page: Paging, request: Request) -> Reply:
    """A page may be short, or empty, and still have a `next`."""
    asked = filter_in(request.query_params.multi_items(), LetterFilter)
    choice = _choice(asked)
    found = find(hosts, choice, page.cursor, page.limit)
    counted = count(hosts, choice) if asked.count else {}
    return hosts.reply({"items": found.rows, "next": found.next} | found.hidden | counted)


def _choice(asked: LetterFilter | LetterChoice) -> Choice:
    return Choice.of(asked, one_of(asked.status, STATUSES, "status"), one_of(asked.reason, LETTER_REASONS, "reason"))


@router.post("/replay", openapi_extra=takes(LetterChoice))
async def replay_letters(hosts: Hosts, caller: Caller, request: Request) -> Reply:
    """Replays every letter that matches. `skipped` counts those that cannot be."""
    return hosts.reply(await _change_all(hosts, caller, request, "replay"))


@router.post("/discard", openapi_extra=takes(LetterChoice))
async def discard_letters(hosts: Hosts, caller: Caller, request: Request) -> Reply:
    return hosts.reply(await _change_all(hosts, caller, request, "discard"))


async def _change_all(hosts: EveryHost, who: Who, request: Request, action: str) -> dict[str, Json]:
    if request.query_params:  # or more letters would be changed than were meant
        raise Refusal(400, "bad_request", "give the filter as a JSON body, not in the query")
    asked = await options(request, LetterChoice)
    asked.check_narrowed()
    known_flows(hosts.host, asked.flow)
    if asked.count:
        return await asyncio.to_thread(count, hosts, _choice(asked))
    tally = await change_all(hosts, who, action, asked, _choice(asked), asked.described(reason=asked.reason))
    return tally | ({"warning": _WARNING} if action == "replay" else {})


@router.get("/{letter}")
async def get_letter(host: TheHost, letter: str, sight: Sees) -> Reply:
    with host.store.reading() as tx:
        return Reply(sight.run(letter_details(tx, known_letter(tx, letter))))


@router.delete("/{letter}")
async def discard_letter(host: TheHost, letter: str, caller: Caller) -> Reply:
    await host.commands.change_letter(caller.signature, "discard", letter)
    return Reply({"discarded": 1})


@router.post("/{letter}/replay")
async def replay_letter(host: TheHost, letter: str, caller: Caller, sight: Sees) -> Reply:
    with host.store.reading() as tx:
        flow = known_letter(tx, letter).flow
    with sight.starting_again(flow):
        run = await host.commands.change_letter(caller.signature, "replay", letter)
    return Reply({"run": run, "warning": _WARNING})
