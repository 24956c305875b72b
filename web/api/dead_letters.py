"""Dead letters: looking at them, replay and discard."""

import asyncio

from fastapi import APIRouter, Request

from ...actors.host import Host
from ...actors.state import finding_letters
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.records.alerts import LETTER_REASONS
from ...engine.records.runs import STATUSES
from ...storage.tables.dead_letters import known_letter
from ..auth.callers import Caller, Who
from ..base.privacy import Sight
from ..base.replies import Reply
from ..base.views import letter_details, letter_view
from .common import Paging, Sees, TheHost, known_flows, one_of, options, takes
from .run_filter import BulkFilter, RunFilter, as_parameters, filter_in, hidden_from

router = APIRouter(prefix="/api/dead-letters", tags=["dead letters"])
_WARNING = "work that had already happened may happen again"


class LetterFilter(RunFilter):
    """A letter matches if its run does."""

    reason: str | None = None


class LetterChoice(BulkFilter):
    reason: str | None = None
    all: bool = False


@router.get("", openapi_extra=as_parameters(LetterFilter))
def list_letters(host: TheHost, page: Paging, sight: Sees, request: Request) -> Reply:
    """A page may be short, or empty, and still have a `next`."""
    asked = filter_in(request.query_params.multi_items(), LetterFilter)
    wanted = asked.wanted(host, sight, one_of(asked.status, STATUSES, "status"))
    reasons = one_of(asked.reason, LETTER_REASONS, "reason")
    with host.store.reading() as tx:
        found, more = finding_letters.page(tx, wanted, reasons, page.cursor, page.limit)
    answer = {"items": [sight.run(letter_view(letter)) for letter in found], "next": more} | hidden_from(wanted)
    return Reply(answer | ({"count": finding_letters.count(host.store, wanted, reasons)} if asked.count else {}))


@router.post("/replay", openapi_extra=takes(LetterChoice))
async def replay_letters(host: TheHost, caller: Caller, sight: Sees, request: Request) -> Reply:
    """Replays every letter that matches. `skipped` counts those that cannot be."""
    return Reply(await _change_all(host, caller, sight, request, "replay"))


@router.post("/discard", openapi_extra=takes(LetterChoice))
async def discard_letters(host: TheHost, caller: Caller, sight: Sees, request: Request) -> Reply:
    return Reply(await _change_all(host, caller, sight, request, "discard"))


async def _change_all(host: Host, who: Who, sight: Sight, request: Request, action: str) -> dict[str, Json]:
    if request.query_params:  # or more letters would be changed than were meant
        raise Refusal(400, "bad_request", "give the filter as a JSON body, not in the query")
    asked = await options(request, LetterChoice)
    asked.check_narrowed()
    known_flows(host, asked.flow)
    wanted = asked.wanted(host, sight, one_of(asked.status, STATUSES, "status"))
    reasons, hidden = one_of(asked.reason, LETTER_REASONS, "reason"), hidden_from(wanted)
    if asked.count:
        return {"count": await asyncio.to_thread(finding_letters.count, host.store, wanted, reasons)} | hidden
    target = asked.described(reason=asked.reason)
    name, outcome = asked.following(host)
    done, skipped = await host.commands.change_letters(who.signature, action, target, wanted, reasons, name)
    if action == "discard":
        return {"discarded": done} | hidden | outcome
    return {"replayed": done, "skipped": skipped, "warning": _WARNING} | hidden | outcome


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
