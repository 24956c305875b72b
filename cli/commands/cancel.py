"""The command that cancels one run, or all that match a filter."""

from typing import Annotated, Literal

import typer

from ..client.api import Api, segment
from ..client.options import AsJson, Yes, can_ask, connected, flow_option
from ..client.progress import showing_progress
from ..client.run_filter import Count, Labels, Since, Until, Version, note_hidden
from ..terminal.output import count, print_answer, state


@connected
def cancel(
    api: Api,
    context: typer.Context,
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="First undo its finished steps, newest first.")] = False,
    flow: Annotated[str | None, flow_option("Cancel this flow's runs.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Cancel the runs of every flow.")] = False,
    status: Annotated[
        Literal["queued", "running", "waiting", "paused"] | None, typer.Option(help="Only runs with this status.")
    ] = None,
    text: Annotated[
        str | None, typer.Option("--search", metavar="TEXT", help="Only runs that 'fuseway runs TEXT' finds.")
    ] = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    only_count: Count = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Cancel a run that has not ended, or all that match a filter."""
    if flow == "":  # an unset shell variable must not widen a filter
        context.fail("--flow cannot be empty.")
    given = {"flow": flow, "all": every or None, "status": status, "q": text, "label": label or None}
    wanted = given | {"since": since, "until": until, "version": version}
    if (run_id is not None) == any(one is not None for one in wanted.values()) or (run_id is not None and only_count):
        context.fail("Give either RUN, or --all or a filter such as --flow.")
    if run_id is not None:
        _cancel_one(api, run_id, undo, as_json)
        return
    if undo:
        context.fail("--undo goes with one RUN.")
    seen = {}
    if only_count or not yes:
        seen = {"as_of": api.get("/status")["now"]}
        found = api.post("/runs/cancel", count=True, **wanted, **seen)
        if only_count:
            note_hidden(found)
            print_answer(found, as_json, str(found["count"]))
            return
        seen["at_most"] = found["count"]
        if found["count"] and not can_ask():
            context.fail(f"This would cancel {count(found['count'], 'run')}; add --yes to do it.")
        if found["count"]:
            typer.confirm(f"Cancel {count(found['count'], 'run')}?", abort=True, err=True)
    with showing_progress(api, "Cancelling"):
        answer = api.post("/runs/cancel", **wanted, **seen)
    note_hidden(answer)
    print_answer(answer, as_json, f"Cancelled {count(answer['cancelled'], 'run')}.")


def _cancel_one(api: Api, run_id: str, undo: bool, as_json: bool) -> None:
    run = api.post(f"/runs/{segment(run_id)}/cancel", undo=undo or None)
    if "on_its_way" in run:
        print_answer(run, as_json, f"{run['id']} is on its way to another host, and is cancelled when it arrives.")
    elif run.get("undoing"):
        print_answer(run, as_json, f"{run['id']} is being undone; follow it with: fuseway show {run['id']}")
    else:
        print_answer(run, as_json, f"{run['id']} is ", state(run["status"]), "; it had nothing to undo" * undo)
