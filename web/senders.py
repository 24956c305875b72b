"""Checks that input comes from the sender that a trigger's `auth` names."""

import hmac

from ..actors.actor import log
from ..actors.secrets import find_secret
from ..engine.errors import Refusal, StepError
from ..engine.scopes import PlainScope
from ..engine.triggers import Auth
from .incoming import Incoming


def check_sender(auth: Auth | None, incoming: Incoming, flow: str, *, beyond_loopback: bool) -> None:
    if auth is None and beyond_loopback:  # deployed while the host listened on loopback
        raise Refusal(403, "auth_required", "this host listens beyond loopback, and the trigger has no 'auth'")
    if auth is None or auth.scheme is None:
        return
    try:
        secret = auth.scheme[1].render(PlainScope({}, 0, find_secret))
    except StepError as failure:
        log.error("the flow %s refuses its input: %s", flow, failure)
        raise Refusal(503, "secret_missing", "the secret that checks this flow's senders is not set") from None
    if not (secret and hmac.compare_digest(incoming.bearer_token().encode(), secret.encode())):
        raise Refusal(401, "unauthorized", "send this flow's token as 'Authorization: Bearer TOKEN'")
