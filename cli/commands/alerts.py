"""`fuseway alerts`"""

from typing import Annotated, Any

import typer

from ..client.api import Api
from ..client.options import AsJson, connected, flow_option
from ..terminal.output import Part, local_time, print_page, state


@connected
def alerts(
    api: Api,
    flow: Annotated[str | None, flow_option("Only this flow's alerts.")] = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help="Only this kind: flow_paused, say.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most alerts to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List alerts, newest first."""
    page = api.collect("/alerts", limit, flow=flow, kind=kind)
    headings = ["ID", "RAISED", "SEVERITY", "KIND", "FLOW", "TIMES", "MESSAGE"]
    print_page(page, headings, _row, "No alerts match." if flow or kind else "No alerts.", as_json, things="alerts")


def _row(alert: dict[str, Any]) -> list[Part]:
    raised, severity = local_time(alert["at"]), state("resolved" if alert.get("resolved_at") else alert["severity"])
    return [
        f"{alert['id']}@{alert['host']}" if "host" in alert else str(alert["id"]),
        raised,
        severity,
        alert["kind"],
        alert["flow"] or "",
        str(alert["count"]),
        alert["message"],
    ]
