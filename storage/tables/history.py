"""What has befallen each run: failures, takeovers, cancels, Retries and signals. Most runs have no row."""

from ...engine.data.values import Json, unpack
from ..layout import Table, number, prefix
from ..store import Tx

FIRST_KEPT, LAST_KEPT = 20, 80
Entry = dict[str, Json]


def add(tx: Tx, run: str, entry: Entry) -> None:
    last = next(tx.scan(Table.HISTORY, prefix(run), backwards=True), None)
    own = int.from_bytes(last[0]) + 1 if last else 0
    tx.save(Table.HISTORY, prefix(run) + number(own), entry)
    if own - LAST_KEPT >= FIRST_KEPT:
        tx.delete(Table.HISTORY, prefix(run) + number(own - LAST_KEPT))


def of_run(tx: Tx, run: str) -> tuple[list[Entry], int]:
    """Oldest first, and how many are left out."""
    rows = list(tx.scan(Table.HISTORY, prefix(run)))
    return [unpack(row) for _, row in rows], int.from_bytes(rows[-1][0]) + 1 - len(rows) if rows else 0


def brief(error: Json) -> Json:
    """Without the response and the details, which may be large."""
    facts = {name: error[name] for name in ("code", "step", "http_status", "attempts") if name in error}
    message = error["message"]
    return facts | {"message": message if len(message) <= 500 else message[:499] + "…"}
