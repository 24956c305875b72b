"""Who is calling the API."""

import hashlib
import ipaddress
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ..engine.errors import Refusal

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Who(NamedTuple):
    member: str
    how: str
    """For the audit log."""


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Tokens:
    def __init__(self, owner_tokens: list[str]) -> None:
        self._owner_digests = {_digest(token) for token in owner_tokens if token}

    def member(self, token: str) -> str:
        if _digest(token) not in self._owner_digests:
            raise Refusal(401, "unauthorized", "send a valid token as 'Authorization: Bearer TOKEN'")
        return "owner"


async def caller_of(request: Request, given: Credentials) -> Who:
    tokens: Tokens = request.app.state.tokens
    how = "cli" if request.headers.get("user-agent", "").startswith("fuseway-cli") else "api"
    return Who(tokens.member(given.credentials if given else ""), how)


async def _local_or_signed_in(request: Request, given: Credentials) -> None:
    if not (request.client and ipaddress.ip_address(request.client.host).is_loopback):
        await caller_of(request, given)


signed_in = Depends(caller_of)
open_on_loopback = Depends(_local_or_signed_in)
Caller = Annotated[Who, signed_in]
