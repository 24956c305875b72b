"""`fuseway alerts`"""

from typing import Annotated, Any

import typer

from .client import Api
from .options import AsJson, connected, flow_names
from .output import Part, local_time, note, print_json, print_table, state


@connected
def alerts(
    api: Api,
    flow: Annotated[
        str | None, typer.Option("--flow", metavar="FLOW", autocompletion=flow_names, help="Only this flow's alerts.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="Only this kind: flow_paused, say.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most alerts to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List alerts, newest first."""
    page = api.collect("/alerts", limit, flow=flow, kind=kind)
    if as_json:
        print_json(page)
    elif not page["items"]:
        note("No alerts match." if flow or kind else "No alerts.")
    else:
        headings = ["ID", "RAISED", "SEVERITY", "KIND", "FLOW", "TIMES", "MESSAGE"]
        print_table(headings, map(_row, page["items"]), whole=True)
        if page["next"] is not None:
            note("Raise --limit to see older alerts.")


def _row(alert: dict[str, Any]) -> list[Part]:
    raised, severity = local_time(alert["at"]), state(alert["severity"])
    return [
        str(alert["id"]),
        raised,
        severity,
        alert["kind"],
        alert["flow"] or "",
        str(alert["count"]),
        alert["message"],
    ]
