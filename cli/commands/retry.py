"""The command that retries one run, or all that match a filter."""

import shlex
import time
from typing import Annotated, Any, Literal

import typer

from ..client.api import Api, segment
from ..client.options import AsJson, Yes, can_ask, connected, flow_option
from ..client.progress import showing_progress
from ..client.run_filter import Code, Count, Labels, Since, Until, Version, note_hidden
from ..terminal.latest_view import print_plan, print_tally
from ..terminal.output import count, note, print_json, say
from ..terminal.run_view import Step, step_name

_LOOK_EVERY_S = 0.2


@connected
def retry(
    api: Api,
    context: typer.Context,
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id.")] = None,
    from_step: Annotated[
        str | None, typer.Option("--from", metavar="STEP", help="Execute this step, and all after it, again.")
    ] = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Go on with the flow's current version. No finished effect is repeated.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="For one RUN or with --latest: show what would happen.")
    ] = False,
    flow: Annotated[str | None, flow_option("Retry this flow's runs.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Retry the runs of every flow.")] = False,
    status: Annotated[
        Literal["failed", "cancelled", "dropped"] | None, typer.Option(help="With --flow or --all. [default: failed]")
    ] = None,
    text: Annotated[
        str | None, typer.Option("--search", metavar="TEXT", help="Only runs that 'fuseway runs TEXT' finds.")
    ] = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    code: Code = None,
    only_count: Count = False,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait", help="With a filter: wait until the runs have ended, and say how. Exits 1 unless all completed."
        ),
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Retry failed, cancelled or dropped runs from where they ended."""
    if "" in (from_step, flow, code):  # an unset shell variable must not widen a filter
        context.fail("--from, --flow and --code cannot be empty.")
    if latest and from_step:
        context.fail("Give either --from or --latest.")
    if dry_run and not latest and run_id is None:
        context.fail("--dry-run goes with one RUN or with --latest; --count says how many runs match.")
    if wait and (run_id is not None or latest or only_count):
        context.fail("--wait goes with a filter, and without --latest or --count.")
    wanted = {"code": code, "label": label or None, "q": text, "since": since, "until": until, "version": version}
    chosen = (run_id is not None) + (flow is not None) + every
    if chosen > 1 or not (chosen or label or text or since or until):
        context.fail("Give one of RUN, --flow and --all, or one of --label, --search, --since and --until.")
    if run_id is not None:
        if status or only_count or any(one is not None for one in wanted.values()):
            context.fail("--status, --code, --count and the other filters go with --flow or --all.")
        if latest:
            _retry_latest(api, run_id, dry_run, as_json)
        elif dry_run:
            answer = api.post(f"/runs/{segment(run_id)}/retry", dry_run=True, **{"from": from_step})
            print_json(answer) if as_json else _print_again(answer["again"], from_step, err=False)
        else:
            _retry_one(api, run_id, from_step, ask=not yes and can_ask(), as_json=as_json)
        return
    if from_step:
        context.fail("--from goes with one RUN.")
    how = {"latest": latest or None, "dry_run": dry_run or None, "count": only_count or None, "follow": wait or None}
    with showing_progress(api, "Retrying"):
        answer = api.post("/runs/retry", flow=flow, status=status or "failed", **how, **wanted)
    note_hidden(answer)
    if wait:
        answer |= _outcome(api, answer.pop("outcome").removeprefix("/api"))
    if as_json:
        print_json(answer)
    elif only_count:
        say(str(answer["count"]))
    elif latest:
        print_tally(answer, dry_run)
    else:
        say(f"Retrying {count(answer['retried'], 'run')}.")
        if skipped := answer.get("skipped"):
            say(f"Skipped {skipped}: discarded, damaged or not kept to be run. 'fuseway retry RUN' says which.")
        if statuses := answer.get("statuses"):
            say(f"Of these, {', '.join(f'{number} {name}' for name, number in statuses.items())}.")
    if not (as_json or only_count):
        _note_pauses(api, flow)
    if wait and (answer.get("skipped") or answer["statuses"].keys() - {"completed"}):
        raise typer.Exit(1)


def _outcome(api: Api, path: str) -> Any:
    """Once the runs have ended, or none is at work and some may be held by a pause."""
    while True:
        outcome = api.get(path)
        awaited = {"running"} if outcome["paused"] else {"queued", "running", "waiting"}
        if awaited.isdisjoint(outcome["statuses"]):
            return outcome
        time.sleep(_LOOK_EVERY_S)


def _note_pauses(api: Api, flow: str | None) -> None:
    for name in api.get("/status")["paused"]:
        if flow in (None, name):
            note(f"{name} is paused, so its new messages still wait; go on with: fuseway resume {shlex.quote(name)}")


def _retry_latest(api: Api, run_id: str, dry_run: bool, as_json: bool) -> None:
    answer = api.post(f"/runs/{segment(run_id)}/retry", latest=True, dry_run=dry_run)
    if as_json:
        print_json(answer)
        return
    say(f"{'Would retry' if dry_run else 'Retrying'} {run_id}:")
    print_plan(answer)


def _retry_one(api: Api, run_id: str, from_step: str | None, ask: bool, as_json: bool) -> None:
    path, fields = f"/runs/{segment(run_id)}/retry", {"from": from_step}
    if from_step and ask:
        _print_again(api.post(path, dry_run=True, **fields)["again"], from_step, err=True)
        typer.confirm("Retry?", abort=True, err=True)
    answer = api.post(path, **fields)
    if as_json:
        print_json(answer)
        return
    if not ask if from_step else answer["again"]:
        _print_again(answer["again"], from_step, err=False)
    say(f"Retrying {run_id}.")


def _print_again(steps: list[Step], from_step: str | None, err: bool) -> None:
    renewed = "their calls" if from_step else "the undone ones"
    heading = f"These steps will execute again, {renewed} with new idempotency keys:"
    say(heading if steps else "No finished step will execute again.", err=err)
    for step in steps:
        say(f"  {step_name(step)}", (f"  at {step['place']}", "dim"), err=err)
