"""The daemon's API. It uses http.client, which loads fast and follows no proxy or redirect with the token."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

import typer

from ...engine.data.errors import Refusal
from ..terminal.output import Failure
from .discovery import Daemon

if TYPE_CHECKING:
    from http.client import HTTPConnection

CONNECT_TIMEOUT_S = 5
ANSWER_TIMEOUT_S = 120
MAX_PAGE = 1000
_BULK_FIGURES = frozenset({"retried", "cancelled", "replayed", "discarded"})


def _connection(scheme: str, netloc: str) -> "HTTPConnection":
    from http.client import HTTPConnection, HTTPSConnection

    if scheme != "https":
        return HTTPConnection(netloc, timeout=CONNECT_TIMEOUT_S)
    from ...actors.base.tls import client_context

    try:
        return HTTPSConnection(netloc, timeout=CONNECT_TIMEOUT_S, context=client_context())
    except OSError as error:
        raise Failure(_reason(error)) from None


def segment(name: str) -> str:
    """A user's text as one segment of a path."""
    if not name.strip(".") or "/" in name:
        raise typer.BadParameter(f"{name!r} is not a name or an id")
    return quote(name, safe="", errors="replace")


class Api:
    """Paths are relative to /api. An error that the daemon answers is raised as `Refusal`."""

    def __init__(self, find: Callable[[], Daemon]) -> None:
        self._find = find
        self.missing: dict[str, str] = {}
        """The hosts of a cluster that gave no part of some answer, and why."""
        self.changed_partly = False

    @cached_property
    def daemon(self) -> Daemon:
        """Found on first use, so that a wrong call is reported before a missing daemon."""
        return self._find()

    def get(self, path: str, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self.request("GET", f"{path}?{urlencode(given, doseq=True, errors='replace')}" if given else path)

    def post(self, path: str, **fields: object) -> Any:
        """Sends those of `fields` that are not None as a JSON object."""
        body = {name: value for name, value in fields.items() if value is not None}
        return self.request("POST", path, json.dumps(body).encode())

    def collect(self, path: str, limit: int | None = None, **query: object) -> dict[str, Any]:
        """Joins a list's pages into one, of up to `limit` items."""
        items: list[Any] = []
        cursor, silent = None, set[str]()
        while True:
            size = MAX_PAGE if limit is None else min(MAX_PAGE, limit - len(items))
            page = self.get(path, limit=size, cursor=cursor, **query)
            items += page["items"]
            cursor = page["next"]
            silent.update(page.get("unreachable", ()))
            if cursor is None or (limit is not None and len(items) >= limit):
                return {**page, "items": items} | ({"unreachable": sorted(silent)} if silent else {})

    def request(self, method: str, path: str, body: bytes | None = None, content_type: str = "application/json") -> Any:
        # Imported for its effect: it lets integers of any allowed size be read and printed. Its parse_json is
        # not used, because an answer wraps values that may already be at the limits of depth and size.
        from ...engine.data import values  # noqa: F401

        status, raw = self._exchange(method, path, body, content_type)
        if status == 204:
            return None
        try:
            answer = json.loads(raw)
        except (ValueError, RecursionError):
            answer = None
        if status < 300 and isinstance(answer, dict):
            self._note_missing(method, answer)
            return answer
        error = answer.get("error") if isinstance(answer, dict) else None
        if not isinstance(error, dict) or "message" not in error:
            raise Failure(f"{self.daemon.url} does not answer like a Fuseway daemon (HTTP {status})")
        if status == 401:
            hint = f", or whether the daemon of {self.daemon.folder} still runs" if self.daemon.folder else ""
            raise Failure(f"{self.daemon.url} refused the token; check --token and FUSEWAY_TOKEN{hint}")
        refusal = Refusal(status, str(error.pop("code", "")), str(error.pop("message")))
        refusal.facts.update(error)
        raise refusal

    def _note_missing(self, method: str, answer: dict[str, Any]) -> None:
        silent, refused = answer.get("unreachable"), answer.get("refused")
        missing = dict.fromkeys(silent, "did not answer") if isinstance(silent, list) else {}
        missing |= {host: f"refused ({why})" for host, why in refused.items()} if isinstance(refused, dict) else {}
        self.missing |= missing
        self.changed_partly |= bool(missing) and method == "POST" and not _BULK_FIGURES.isdisjoint(answer)
        self.changed_partly |= bool(missing) and method == "PUT" and bool(answer.get("retried"))

    def _exchange(self, method: str, path: str, body: bytes | None, content_type: str) -> tuple[int, bytes]:
        from http.client import HTTPException

        url, token, folder = self.daemon
        parts = urlsplit(url)
        headers = {"Authorization": f"Bearer {token}", "User-Agent": "fuseway-cli"}
        headers |= {} if body is None else {"Content-Type": content_type}
        with closing(_connection(parts.scheme, parts.netloc)) as connection:
            try:
                connection.connect()
            except (OSError, UnicodeError) as error:
                hint = f"; the daemon of {folder} has stopped, so run its 'fuseway serve' again" if folder else ""
                raise Failure(f"no daemon answers at {url} ({_reason(error)}){hint}") from None
            connection.sock.settimeout(ANSWER_TIMEOUT_S)
            try:
                with suppress(BrokenPipeError, ConnectionResetError):  # a body that is too big is refused early
                    connection.request(method, f"{parts.path}/api{path}", body, headers)
                response = connection.getresponse()
                return response.status, response.read()
            except (OSError, HTTPException) as error:
                doubt = "" if method == "GET" else "; the request may have been carried out"
                raise Failure(f"{url} did not answer ({_reason(error)}){doubt}") from None


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)[:200]
