"""Outside calls, described but not performed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..data.errors import Error
from ..data.values import Json

USUAL_MAX_RESPONSE = 4 * 2**20
USUAL_MAX_SAVED = 4 * 2**30
_BODIES = {"json", "form", "body", "bytes", "multipart"}
NO_JSON: Json = object()
"""Stands for an absent `json`, because null is a body too."""


@dataclass(slots=True)
class Password:
    name: str
    secret: str = field(repr=False)


@dataclass(slots=True)
class ClientCredentials:
    token_url: str
    client: Password
    fields: dict[str, Json]  # of the token request
    client_auth: str | None = None


@dataclass(slots=True)
class KeptGrant:
    """A connection's OAuth grant, which the host keeps."""

    connection: str
    ask: Callable[[str], Awaitable[Json]]
    """Given a token that was rejected, or nothing, it gives a token and the seconds for which that may be used."""


class Route(NamedTuple):
    """How a connection's server is reached. The files' paths are absolute."""

    ca_file: str | None
    cert_file: str | None
    key_file: str | None
    proxy: str | None


@dataclass(slots=True)
class HttpCall:
    method: str
    url: str
    idempotency_key: str
    timeout_s: float
    max_response: int
    query: dict[str, Json] = field(default_factory=dict)
    headers: dict[str, Json] = field(default_factory=dict)
    json: Json = NO_JSON
    form: dict[str, Json] | None = None
    body: str | None = None
    bytes: Json = NO_JSON
    multipart: dict[str, Json] | None = None
    save_to: dict[str, Json] | None = None
    charset: str = ""
    ok: Sequence[int] = ()
    auth: Password | ClientCredentials | KeptGrant | None = None
    route: Route | None = None
    open: Any = field(default=None, compare=False)
    folder: Any = field(default=None, compare=False)
    """`open` and `folder` are those of the call's context."""
    step: str = ""
    traceparent: str = field(default="", compare=False)
    conceal: Callable[[str], None] = field(default=lambda _text: None, compare=False)
    """Told each credential that the call sends, so that an echo of it can be redacted."""

    @classmethod
    def of(cls, url: str, key: str, timeout_s: float, parts: dict[str, Json]) -> "HttpCall":
        """From the keys of an `http` step's request."""
        method = parts.pop("method", None) or ("POST" if parts.keys() & _BODIES else "GET")
        if auth := parts.get("auth"):
            client = parts["auth"] = Password(auth["name"], auth["secret"])
            if "token_url" in auth:
                parts["auth"] = ClientCredentials(auth["token_url"], client, auth["fields"], auth["client_auth"])
        limit = parts.pop("max_response", USUAL_MAX_SAVED if parts.get("save_to") else USUAL_MAX_RESPONSE)
        return cls(method, url, key, timeout_s, limit, **parts)


COUNTED_STATUSES = (408, 429)


def counts_as_failure(code: str, http_status: int | None) -> bool:
    """Whether an error says that the server is unwell, rather than that the request was wrong."""
    if code == "http_status":
        return http_status in COUNTED_STATUSES or (http_status or 0) >= 500
    return code in ("timeout", "connection_failed")


def may_be_in_flight(error: Error) -> bool:
    """Whether the server may still be working on a call that failed like this."""
    return error["code"] in ("timeout", "connection_failed") or error.get("http_status") in (502, 504)
