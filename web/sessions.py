"""Console sessions. A cookie is signed, not stored, so signing in works on a full disk and outlives a restart."""

import hmac
import secrets
import time

from ..storage.store import Store

SESSION_S = 14 * 86400
_LINK_S = 3600


class Sessions:
    def __init__(self, store: Store) -> None:
        self.cookie_name = f"fuseway_{store.tag}"  # cookies ignore ports, and a machine may have several daemons
        self._key = store.seed.encode()
        self._links: dict[str, tuple[bytes, float]] = {}

    def _sign(self, purpose: str, text: str) -> str:
        return hmac.new(self._key, f"{purpose} {text}".encode(errors="replace"), "sha256").hexdigest()

    def begin(self, token_digest: bytes) -> str:
        """Gives the cookie. It is good only as long as the token is."""
        claim = f"{token_digest.hex()}.{int(time.time() + SESSION_S)}"
        return f"{claim}.{self._sign('session', claim)}"

    def token_digest(self, cookie: str) -> bytes | None:
        claim, _, signature = cookie.rpartition(".")
        if not _equal(signature, self._sign("session", claim)):
            return None
        digest, _, expires = claim.partition(".")
        return bytes.fromhex(digest) if time.time() < int(expires) else None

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
