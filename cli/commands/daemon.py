"""Commands about the daemon itself."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ...engine.data.units import format_size
from ..client.api import Api
from ..client.discovery import data_folder
from ..client.options import AsJson, Data, Env, EnvFile, connected
from ..terminal.output import Part, count, local_time, print_fields, print_json, say
from ..terminal.problems import print_problems
from .guards import describe_stop
from .hosts import describe_cluster
from .why import print_explanation

_MOST_EXPLAINED = 3


def serve(
    folder: Annotated[Path, typer.Argument(metavar="DIR", exists=True, file_okay=False, help="The folder of flows.")],
    data: Data = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:8470",
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, help="A fixed number of shared workers.")] = None,
    stopped: Annotated[bool, typer.Option("--stopped", help="Start under the emergency stop.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Deploy again whenever a file changes.")] = False,
    log_format: Annotated[
        Literal["text", "json"], typer.Option(envvar="FUSEWAY_LOG_FORMAT", help="The log's form.")
    ] = "text",
    env: Env = None,
    env_file: EnvFile = None,
) -> None:
    """Deploy a folder of flows and run them, in the foreground."""
    from ..local.serve import serve

    raise typer.Exit(serve(folder, data_folder(data), listen, workers, stopped, log_format == "json", watch))


@connected
def status(api: Api, as_json: AsJson = False) -> None:
    """Show how the daemon is doing."""
    body = api.get("/status")
    if as_json:
        print_json(body)
        return
    undelivered = body.get("undelivered", ())
    for one in undelivered[:_MOST_EXPLAINED]:
        print_explanation(one)
        say()
    if rest := [one["summary"] for one in undelivered[_MOST_EXPLAINED:]]:
        for line in (*rest, "'fuseway why FLOW' says what to do about these.", ""):
            say(line)
    workers = Counter(worker["kind"] for worker in body["workers"])
    stop = f"EMERGENCY STOP {describe_stop(body['stop'])}; lift it with: fuseway resume --all"
    print_fields(
        [
            ("daemon", f"fuseway {body['version']} at {api.daemon.url}"),
            *(("fault", _fault(fault)) for fault in body.get("faults", ())),
            *(("alert", (message, "bold red")) for message in body.get("store_alerts", ())),
            ("stop", (stop, "bold red") if body["stop"]["active"] else None),
            ("started", local_time(body["started_at"])),
            ("folder", body["folder"]),
            ("cluster", describe_cluster(body["cluster"]) if body["cluster"] else None),
            ("mqtt", _mqtt_link(body["mqtt"]) if body.get("mqtt") else None),
            ("tracing", _tracing(body["tracing"]) if body.get("tracing") else None),
            ("flows", str(body["flows"])),
            ("paused", (", ".join(body["paused"]), "yellow") if body["paused"] else None),
            ("runs", _tally(body["runs"])),
            *(("gathering", _gathering(*one)) for one in body.get("gathering", {}).items()),
            ("dead letters", str(body["dead_letters"] or "none")),
            ("workers", _tally(workers)),
            ("store", format_size(body["store_bytes"])),
        ]
    )
    if body["problems"]:
        say()
        print_problems(body["problems"])


def _gathering(flow: str, held: dict[str, int]) -> str:
    batches = "1 batch" if held["batches"] == 1 else f"{held['batches']:,} batches"
    return f"{flow}: {count(held['messages'], 'message')} in {batches}"


def _fault(fault: dict[str, Any]) -> Part:
    return f"{fault['message']}; see: fuseway why {fault['kind']}", "bold red"


def _tracing(spans: dict[str, Any]) -> tuple[str, str]:
    tally = f"{spans['sent']} spans sent, {spans['waiting']} waiting, {spans['dropped']} dropped"
    return (f"{tally}: {spans['problem']}", "yellow") if spans["problem"] else (tally, "")


def _mqtt_link(link: dict[str, Any]) -> Part:
    if link["connected"]:
        unmatched = f"; {count(link['unmatched'], 'message')} matched no flow" if link["unmatched"] else ""
        return f"connected to {link['url']}{unmatched}"
    return f"not connected to {link['url']}" + (f": {link['error']}" if link["error"] else ""), "yellow"


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{number} {name}" for name, number in counts.items() if number) or "none"
