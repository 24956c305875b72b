"""Keeps one connection's OAuth tokens. Only that connection's thread calls it."""

import base64
import hashlib
import math
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from shlex import quote
from typing import Any
from urllib.parse import urlencode

from ...engine.data.errors import Refusal, StepError, TransientError
from ...engine.data.values import Json, pack
from ...engine.expressions.plain_scope import PlainScope
from ...engine.records.calls import ClientCredentials, HttpCall, Password
from ...engine.settings.connections import Connection
from ...storage.tables import grants
from ...storage.tables.dedupe import digest
from ...storage.tables.grants import KeptTokens
from ..base.secrets import find_secret
from ..state.context import HostContext
from ..state.messages import Job, Reload, settle
from ..transitions import grants as transitions
from ..worker.calls.connections import route_of
from ..worker.calls.http_auth import of_token, read_token, request_token
from . import assertions, sealing
from .host_call import TIMEOUT_S, HostCall

CALLBACK = "/oauth/callback"
_KEPT = ("refresh_token", "authorization_code")
_REVOKED = ("invalid_grant", "invalid_refresh_token", "bad_refresh_token", "token_revoked", "token_expired")
_LINK_S, _REST_S, _SAVE_TIMEOUT_S = 900, 60, 10


class Keeper:
    def __init__(self, host: HostContext, name: str, data: Path) -> None:
        self._host, self._name, self._data = host, name, data
        self.state: str | None = None
        """`connected` or `not_connected`, once that is known."""
        self._access: list[Any] = ["", "", 0]
        """The terms on which the token was got, the token, and when to renew it."""
        self._kept: dict[str, KeptTokens] = {}
        """Ahead of the store while that takes no writes."""
        self._failure: tuple[float, StepError] | None = None
        self._refused = ("", -math.inf)
        self._in_body = False

    def token(self, rejected: str, asked_at: float) -> tuple[str, float]:
        """Gives a token, and the seconds for which it may be used. Those who waited for a refresh share its failure."""
        grant = self._grant()
        if not self._is_usable(grant, rejected):
            if self._failure and asked_at <= self._failure[0]:
                raise self._failure[1]
            try:
                self._renew(grant, rejected)
            except StepError as failure:
                self._failure = (time.monotonic(), failure)
                raise
        self.state = "connected"
        return self._access[1], max(self._access[2] - time.time(), 0)

    def _connection(self) -> Connection:
        if not ((connection := self._host.catalog.settings.connections.get(self._name)) and connection.grant):
            raise TransientError("invalid_value", f"the connection '{self._name}' has no OAuth grant any more")
        return connection

    def _grant(self) -> dict[str, Json]:
        grant = self._connection().grant
        assert grant
        return grant.render(PlainScope({"config": self._host.catalog.settings.config}, time.time(), find_secret))

    def _is_usable(self, grant: dict[str, Json], rejected: str) -> bool:
        terms, token, renew_at = self._access
        return bool(terms == digest(pack(grant)) and token != rejected and time.time() < renew_at)

    def _renew(self, grant: dict[str, Json], rejected: str) -> None:
        if grant["grant_type"] not in _KEPT:
            fields = assertions.fields_for(grant) if grant["grant_type"] == "jwt_bearer" else {}
            wanted = {key: grant.get(key) for key in ("grant_type", "scope", "audience")}
            return self._take(grant, self._request(grant, fields or wanted))
        if self._host.flags.offline:
            why = "a run without the daemon would lose a rotated token; use 'fuseway trigger'"
            raise StepError("not_connected", f"the connection '{self._name}' needs the daemon: {why}")
        with self._holding(grant) as kept:
            refresh = grant.get("refresh_token")
            if kept.sealed and kept.seed == digest(pack(refresh)):
                if not (opened := sealing.unseal(self._data, kept.sealed)):
                    advice = f"restore {sealing.KEY_FILE}, or give all hosts one FUSEWAY_GRANT_KEY"
                    raise self._lost(grant, f"its tokens were encrypted with another key ({advice})")
                refresh, self._access = opened
            return None if self._is_usable(grant, rejected) else self._refresh(grant, refresh, kept)

    def _refresh(self, grant: dict[str, Json], refresh: str | None, kept: KeptTokens) -> None:
        if not refresh:
            raise self._lost(grant, "it has no refresh token" if kept.sealed else "nobody has consented to it yet")
        if refresh != self._refused[0] or time.monotonic() > self._refused[1]:
            body = self._request(grant, {"grant_type": "refresh_token", "refresh_token": refresh})
            if body.get("error") not in _REVOKED:
                return self._keep(grant, body, refresh, kept)
            self._refused = (refresh, time.monotonic() + _REST_S)
        raise self._lost(grant, "its grant was revoked or has expired")

    def _request(self, grant: dict[str, Json], fields: dict[str, Json]) -> dict[str, Json]:
        client = Password(grant.get("client_id", ""), grant.get("client_secret", ""))
        how = grant.get("client_auth") if client.secret else "body"
        auth = ClientCredentials(grant["token_url"], client, fields | grant.get("params", {}), how)
        caller, connection = HostCall(self._host), self._connection()

        async def work(context: Any) -> Json:
            for secret in filter(None, (client.secret, *map(fields.get, ("refresh_token", "code", "assertion")))):
                context.conceal(secret)
            call = HttpCall("POST", "", "", TIMEOUT_S, 0, route=route_of(connection, context), conceal=context.conceal)
            body, self._in_body = await request_token(auth, call, caller.http, in_body=self._in_body)
            return body if isinstance(body, dict) else {}

        try:
            return dict(caller.make(work))
        except StepError as failure:
            response = failure.error.get("response")
            if "refresh_token" in fields and isinstance(response, dict) and response.get("error") in _REVOKED:
                return response
            raise of_token(failure) from None

    def _take(self, grant: dict[str, Json], body: dict[str, Json]) -> None:
        if "access_token" not in body and isinstance(body.get("error"), str):  # some servers refuse with a 200
            raise StepError("invalid_value", f"could not get an OAuth token: the server says {body['error'][:60]}")
        token, usable_s = read_token(body)
        self._access = [digest(pack(grant)), token, time.time() + usable_s]

    def _keep(self, grant: dict[str, Json], body: dict[str, Json], refresh: str | None, kept: KeptTokens) -> None:
        """A new refresh token is kept even if the rest of the reply is of no use, since the old one is spent."""
        try:
            self._take(grant, body)
        finally:
            if (rotated := body.get("refresh_token")) or "access_token" in body:
                sealed = sealing.seal(self._data, [rotated or refresh, self._access])
                self._save(grant, KeptTokens(kept.number + 1, digest(pack(grant.get("refresh_token"))), sealed))

    def _key(self, grant: dict[str, Json]) -> str:
        """One environment's token is never sent to another's server."""
        environment = self._host.catalog.settings.environment
        return digest(pack([environment, self._name, grant["token_url"], grant["client_id"]]))

    def _save(self, grant: dict[str, Json], kept: KeptTokens) -> None:
        saved: Future[None] = Future()
        self._kept[key := self._key(grant)] = kept
        self._host.mail.writer.post(Job(transitions.keep, (self._name, key, kept), settle(saved), quiet=True))
        try:
            saved.result(_SAVE_TIMEOUT_S)
        except TimeoutError:
            self._access = ["", "", 0]
            raise TransientError("timeout", "a new OAuth token waits for the store to take writes") from None

    @contextmanager
    def _holding(self, grant: dict[str, Json]) -> Iterator[KeptTokens]:
        """Gives the latest tokens, which are on disk here, while no other host may use them."""
        try:
            sealing.prepare(self._data)  # a token that the server has rotated must not find that it cannot be kept
        except OSError as error:
            raise TransientError("timeout", f"{sealing.KEY_FILE} cannot be written: {error.strerror}") from None
        with self._host.store.reading() as tx:
            stored = grants.get(tx, key := self._key(grant))
        kept = self._kept[key] = self._host.cluster.hold_grant(key, max(stored, self._kept.get(key, stored)))
        try:
            if kept != stored:
                self._save(grant, kept)
            yield kept
        finally:
            self._host.cluster.release_grant(key, self._kept[key])

    def _lost(self, grant: dict[str, Json], why: str) -> StepError:
        consent = f"run 'fuseway connect {quote(self._name)}'"
        how = consent if "authorize_url" in grant else "give its refresh_token a new value, and restart"
        self.state, message = (
            "not_connected",
            f"the connection '{self._name}' is not connected: {why}; to connect, {how}",
        )
        self._host.submit(transitions.report_lost, self._name, message)
        return StepError("not_connected", message)

    def consent_link(self, by: tuple[str, str]) -> str:
        """The verifier travels sealed in `state`, so a restart or another host can finish it."""
        grant, verifier = self._grant(), secrets.token_urlsafe(48)
        back = (self._host.catalog.settings.public_url or self._host.flags.url).rstrip("/") + CALLBACK
        state = sealing.seal(self._data, [self._key(grant), verifier, back, by]).decode().rstrip("=")
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"response_type": "code", "client_id": grant["client_id"], "redirect_uri": back}
        query |= {
            "state": sealing.link_tag(self._name) + state,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        query |= {key: grant[key] for key in ("scope", "audience") if key in grant}
        return f"{grant['authorize_url']}{'&' if '?' in grant['authorize_url'] else '?'}{urlencode(query)}"

    def finish_consent(self, state: str, code: str) -> tuple[str, str]:
        grant, opened = self._grant(), sealing.unseal(self._data, state.encode(errors="replace") + b"==", _LINK_S)
        if not opened or opened[0] != self._key(grant):
            raise Refusal(400, "bad_link", "this link has expired; ask for a new one with 'fuseway connect'")
        _, verifier, back, by = opened
        fields = {"grant_type": "authorization_code", "code": code, "redirect_uri": back, "code_verifier": verifier}
        with self._holding(grant) as kept:
            self._keep(grant, self._request(grant, fields), None, kept)
        self.state, self._failure = "connected", None
        self._host.mail.pool.post(Reload())  # the workers may hold a token of another account
        return by[0], by[1]
