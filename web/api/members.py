"""Members, their tokens, and their inboxes."""

import secrets
import time

from fastapi import APIRouter, Request

from ...engine.data.errors import Refusal, suggest
from ...engine.data.values import Json
from ...engine.reading.model import Model
from ...engine.records.runs import time_of
from ...engine.settings.members import ROLES, MemberId
from ...storage.tables import tokens
from ..auth.callers import Caller
from ..base.replies import Reply
from ..base.views import when
from .common import Hosts, LogPaging, Paging, TheHost, options, takes
from .logs import log_reply

router = APIRouter(prefix="/api", tags=["members"])


class NewToken(Model):
    member: MemberId


def _token_view(token: tokens.Token) -> dict[str, Json]:
    return token._asdict() | {"at": when(time_of(token.id))}


@router.get("/me")
async def me(caller: Caller) -> Reply:
    return Reply(dict(caller.member) | {"may": sorted(may.name.lower() for may in ROLES[caller.member.role])})


@router.get("/members")
async def list_members(host: TheHost) -> Reply:
    return Reply({"items": [dict(member) for member in host.catalog.settings.roster.values()], "next": None})


@router.get("/inbox")
def inbox(hosts: Hosts, page: LogPaging) -> Reply:
    """The caller's own entries."""
    return log_reply(hosts, page, "inbox")


@router.get("/tokens")
async def list_tokens(host: TheHost, page: Paging) -> Reply:
    with host.store.reading() as tx:
        newest = sorted(tokens.every(tx).values(), reverse=True)
    return page.of((token for token in newest if token.id < (page.cursor or "g")), _token_view, lambda token: token.id)


@router.post("/tokens", status_code=201, openapi_extra=takes(NewToken))
async def create_token(host: TheHost, caller: Caller, request: Request) -> Reply:
    """The token is shown this once."""
    member, roster = (await options(request, NewToken)).member, host.catalog.settings.roster
    if member not in roster:
        raise Refusal(404, "not_found", f"there is no member '{member}'{suggest(member, roster)}")
    secret = f"fw_{secrets.token_urlsafe(32)}"
    token = tokens.Token(host.run_ids.new(time.time()), member, caller.member.id)
    await host.commands.create_token(caller.signature, tokens.digest(secret), token)
    return Reply(_token_view(token) | {"token": secret}, 201)


@router.delete("/tokens/{token}")
async def revoke_token(host: TheHost, token: str, caller: Caller) -> Reply:
    """Takes a token's id, or a member's id for all of theirs."""
    return Reply({"revoked": await host.commands.revoke_tokens(caller.signature, token)})
