"""What the audit log says of a change, besides who made it."""

from ....engine.data.values import Json
from ....storage.store import Tx
from ....storage.tables import credit_account
from ....storage.tables.replicated import alert_rule


def watched(tx: Tx, action: str) -> dict[str, Json]:
    """What this action may change, and every member may see."""
    if action == "alert_rule":
        return alert_rule(tx).model_dump(mode="json")
    return {"balance": credit_account.account(tx)[0]} if action == "credit" else {}


def changes(before: dict[str, Json], after: dict[str, Json]) -> dict[str, Json]:
    changed = {name: {"from": before[name], "to": now} for name, now in after.items() if now != before[name]}
    return {"changes": changed} if changed else {}
