"""The tags by which a caller says what they saw, for `If-Match` and `If-None-Match`."""

from typing import NamedTuple

from ...engine.data.preconditions import etag_of
from ...engine.data.values import dump_json
from ...engine.records.stops import Stop
from ...storage.store import Tx
from ...storage.tables import credit_account, guards, maps, replicated

_MOST_CHARACTERS = 200


class Tagged(NamedTuple):
    etag: str | None
    """None if the thing does not exist."""
    what: str


def alert_rule(tx: Tx) -> Tagged:
    return Tagged(etag_of(replicated.alert_rule(tx).model_dump()), "the alert rule")


def entry(tx: Tx, name: str, key: str) -> Tagged:
    if not (found := maps.get(tx, name, key)):
        return Tagged(None, f"the entry '{key}', now deleted,")
    value = dump_json(found[0])
    shown = value[:_MOST_CHARACTERS] + "…" * (len(value) > _MOST_CHARACTERS)
    return Tagged(etag_of(found[0]), f"the entry '{key}', now {shown},")


def balance(tx: Tx) -> Tagged:
    """Every step changes the amount, so only whether there is a balance counts."""
    return Tagged(None if credit_account.account(tx)[0] is None else etag_of("balance"), "the credit limit")


def stop(holding: Stop | None) -> Tagged:
    return Tagged(etag_of(list(holding)) if holding else None, "the emergency stop")


def pause(tx: Tx, flow: str) -> Tagged:
    found = guards.get_pause(tx, flow)
    return Tagged(etag_of(list(found)) if found else None, f"the pause of {flow}")
