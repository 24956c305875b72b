"""Console sessions. A cookie is signed, not stored, so signing in works on a full disk and outlives a restart.

Only a sign-out is stored, until its cookie would have expired.
"""

import hmac
import secrets
import time
from typing import NamedTuple

from ...actors.base.actor import log
from ...actors.host import Host
from ...engine.data.errors import Refusal
from ...storage.tables import dedupe

SESSION_S = 14 * 86400
_LINK_S = 3600
_ENDED = " sessions"  # in place of a flow's name, which cannot start with a space


class _Session(NamedTuple):
    id: str
    token_digest: bytes
    expires: int


class Sessions:
    def __init__(self, host: Host) -> None:
        self.cookie_name = f"fuseway_{host.store.tag}"  # cookies ignore ports, and a machine may have several daemons
        self._host = host
        self._key = host.store.session_key.encode()
        self._links: dict[str, tuple[bytes, float]] = {}
        self._ending: set[str] = set()
        """The sessions whose sign-out may not be on disk."""

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self._key, f"{purpose} {text}".encode(errors="replace"), "sha256").hexdigest()

    def begin(self, token_digest: bytes) -> str:
        """Gives the cookie. It is good only as long as the token is."""
        claim = f"{token_digest.hex()}-{secrets.token_hex(12)}.{int(time.time() + SESSION_S)}"
        return f"{claim}.{self._sign('session', claim)}"

    def _find(self, cookie: str) -> _Session | None:
        claim, _, signature = cookie.rpartition(".")
        if not _equal(signature, self._sign("session", claim)):
            return None
        holder, _, expires = claim.partition(".")
        digest = holder.partition("-")[0]  # an older cookie has no random part
        session, now = _Session(dedupe.digest(claim.encode()), bytes.fromhex(digest), int(expires)), time.time()
        if now >= session.expires or session.id in self._ending:
            return None
        with self._host.store.reading() as tx:
            return None if dedupe.get(tx, _ENDED, session.id, now) else session

    def token_digest(self, cookie: str) -> bytes | None:
        session = self._find(cookie)
        return session.token_digest if session else None

    async def end(self, cookie: str) -> None:
        if not (session := self._find(cookie)):
            return
        self._ending.add(session.id)
        try:
            await self._host.commands.remember(_ENDED, session.id, session.expires - time.time())
        except Refusal:
            log.warning("a sign-out cannot be stored yet, so a restart before the store takes writes would undo it")
        else:
            self._ending.discard(session.id)

    def csrf_token(self, cookie: str) -> str:
        return self._sign("csrf", cookie)

    def is_from_our_page(self, cookie: str, csrf_token: str) -> bool:
        return _equal(csrf_token, self.csrf_token(cookie))

    def new_link_code(self, token_digest: bytes) -> str:
        code = secrets.token_urlsafe(24)
        self._links[code] = (token_digest, time.time() + _LINK_S)
        return code

    def redeem(self, code: str) -> bytes | None:
        digest, expires = self._links.pop(code, (None, 0))
        return digest if time.time() < expires else None


def _equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
