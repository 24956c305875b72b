"""What only this host's store holds. Each heartbeat says it, so that a successor can tell what was lost."""

from typing import Any

from ...engine.data.units import format_time
from ...engine.records.runs import UNFINISHED
from ...storage.store import Tx
from ...storage.tables import counts
from ..state.catalog import Catalog

_MOST_NAMED = 20


def holdings(tx: Tx, catalog: Catalog, homes: list[str]) -> dict[str, Any]:
    logged = {name for name, deployed in catalog.flows.items() if deployed.record.replicated}
    runs = [(status, number) for (flow, status), number in counts.under(tx, "runs").items() if flow not in logged]
    plain = sorted(flow for flow in homes if flow in catalog.flows and flow not in logged)
    return {
        "runs": sum(number for status, number in runs if status in UNFINISHED),
        "failed": sum(number for status, number in runs if status == "failed"),
        "letters": sum(number for (flow, _), number in counts.under(tx, "letters").items() if flow not in logged),
        "homes": plain[:_MOST_NAMED],
        "more_homes": len(plain[_MOST_NAMED:]),
        "replicated": bool(logged),
    }


def describe_loss(beat: dict[str, Any]) -> str | None:
    """From a store's last heartbeat. None if its host had been emptied and shut down."""
    held = beat.get("holds", {})
    numbers = {
        "unfinished run": held.get("runs"),
        "failed run": held.get("failed"),
        "dead letter": held.get("letters"),
        "unsent message": beat["unsent"],
    }
    lost = [f"{number:,} {what}{'s' * (number != 1)}" for what, number in numbers.items() if number]
    if not held:
        lost.append("its runs, dead letters, memory and timers, which its release did not count")
    elif held["homes"]:
        more = f" and {held['more_homes']} more flows" if held["more_homes"] else ""
        lost.append(f"the memory and timers of {', '.join(held['homes'])}{more}, which start empty")
    if not lost and beat["left"]:
        return None
    return (
        f"the host {beat['name']} has started on a new store. Lost with the old one, as of its last heartbeat at "
        f"{format_time(beat['at'])}: {'; '.join(lost) or 'its history, but no unfinished work'}"
        + (". Replicated flows lose only their completed runs" if held.get("replicated") else "")
    )
