"""Who is calling the API."""

import hashlib
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ..engine.errors import Refusal


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Tokens:
    def __init__(self, owner_tokens: list[str]) -> None:
        self._owner_digests = {_digest(token) for token in owner_tokens if token}

    def member(self, token: str) -> str:
        if _digest(token) not in self._owner_digests:
            raise Refusal(401, "unauthorized", "send a valid token as 'Authorization: Bearer TOKEN'")
        return "owner"


async def _caller(
    request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
) -> str:
    tokens: Tokens = request.app.state.tokens
    return tokens.member(given.credentials if given else "")


signed_in = Depends(_caller)
Caller = Annotated[str, signed_in]
