"""The rule that a change applies only to what its asker saw."""

import hashlib
from typing import NamedTuple

from .errors import Refusal
from .values import Json, pack


def etag_of(state: Json) -> str:
    return f'"{hashlib.blake2b(pack(state), digest_size=12).hexdigest()}"'


class Precondition(NamedTuple):
    """The tags of `If-Match` and `If-None-Match`. With neither, anything goes."""

    match: tuple[str, ...] = ()
    none_match: tuple[str, ...] = ()

    def check(self, etag: str | None, what: str) -> None:
        """Call it where nothing can come between it and the change. `etag` is None if the thing does not exist."""
        present = {etag, "*"} if etag else set()
        if self.match and present.isdisjoint(self.match):
            raise Refusal(412, "changed", f"{what} has changed since you saw it, so nothing was done", etag=etag)
        if not present.isdisjoint(self.none_match):
            raise Refusal(412, "changed", f"{what} already exists, so nothing was done", etag=etag)
