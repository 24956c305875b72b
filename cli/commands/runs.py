"""Commands that start, list, show, cancel and signal runs."""

import time
from typing import Annotated, Any, Literal
from urllib.parse import quote

import typer

from ..client.api import Api, segment
from ..client.options import AsJson, FlowName, Full, Input, RunId, connected, flow_option, read_json
from ..client.run_filter import Code, Count, Labels, Since, Until, Version, note_hidden
from ..terminal.output import Part, local_time, note, print_answer, print_json, print_page, state
from ..terminal.run_view import Run, elapsed, print_run

Status = Literal["queued", "running", "waiting", "paused", "completed", "failed", "cancelled", "dropped"]
ENDED = ("completed", "failed", "cancelled", "dropped")


@connected
def trigger(
    api: Api,
    flow: FlowName,
    given: Input = "{}",
    wait: Annotated[bool, typer.Option("--wait", help="Show the run when it ends; exit 0 if it completed.")] = False,
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Start a run of a deployed flow, and print its id."""
    from ...engine.data.values import dump_json

    accepted = api.request("POST", f"/flows/{segment(flow)}/runs", dump_json(read_json(given)).encode())
    if wait:
        run = follow(api, accepted["run"])
        _present(run, full, as_json)
        raise typer.Exit(0 if run["status"] == "completed" else 1)
    print_answer(accepted, as_json, accepted["run"])


def follow(api: Api, run_id: str) -> Run:
    """Gives the run once it has ended."""
    pause_s = 0.02
    try:
        while True:
            run: Run = api.get(f"/runs/{segment(run_id)}")
            if run["status"] in ENDED:
                return run
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.5, 1)
    except BaseException:
        note(f"The run is not cancelled; see it with: fuseway show {run_id}")
        raise


@connected
def runs(
    api: Api,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="Search ids, labels, keys, identities and inputs for this.")
    ] = None,
    flow: Annotated[str | None, flow_option("Only this flow's runs.")] = None,
    status: Annotated[Status | None, typer.Option(help="Only runs with this status.")] = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    code: Code = None,
    only_count: Count = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most runs to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List or search runs, newest first."""
    wanted: dict[str, Any] = {"q": text, "flow": flow, "status": status, "label": label or None, "code": code}
    wanted |= {"since": since, "until": until, "version": version}
    page = api.get("/runs", limit=1, count="true", **wanted) if only_count else api.collect("/runs", limit, **wanted)
    note_hidden(page)
    if only_count:
        print_answer({"count": page["count"]}, as_json, str(page["count"]))
        return
    empty = "No runs match." if any(wanted.values()) else "No runs yet."
    headings = ["RUN", "FLOW", "STATUS", "ACCEPTED", "TOOK", "ERROR"]
    print_page(page, headings, _row, empty, as_json, things="runs", whole=False)


def _row(run: Run) -> list[Part]:
    error = f"{run['error']['code']}: {run['error']['message']}" if run["error"] else ""
    return [run["id"], run["flow"], state(run["status"]), local_time(run["accepted_at"]), elapsed(run), error]


@connected
def show(api: Api, run_id: RunId, full: Full = False, as_json: AsJson = False) -> None:
    """Show a run, step by step."""
    run = api.get(f"/runs/{segment(run_id)}")
    if full and run.get("children_total", 0) > len(run.get("children", ())):
        run["children"] = api.collect(f"/runs/{segment(run_id)}/children")["items"]
    _present(run, full, as_json)


def _present(run: Run, full: bool, as_json: bool) -> None:
    if as_json:
        print_json(run)
    else:
        print_run(run, full)


@connected
def signal(
    api: Api,
    run_id: RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The signal that the run waits for, now or later.")],
    given: Input = "{}",
    wait: Annotated[
        str | None, typer.Option("--wait", metavar="ID", help="Answer only this wait, which 'show' lists.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a signal to a run that has not ended."""
    from ...engine.data.values import dump_json

    path = f"/runs/{segment(run_id)}/signals/{quote(name, safe='', errors='replace')}" + (
        "" if wait is None else f"?wait={segment(wait)}"
    )
    answer = api.request("POST", path, dump_json(read_json(given)).encode())
    print_answer(answer, as_json, f"Sent {name} to {run_id}.")
