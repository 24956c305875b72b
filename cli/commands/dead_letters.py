"""Commands about dead letters: list, show, replay and discard."""

from typing import Annotated, Any, Literal

import typer

from ..client.api import Api, segment
from ..client.options import AsJson, Full, Yes, can_ask, connected, flow_option, is_bare
from ..client.progress import showing_progress
from ..client.run_filter import Code, Count, Labels, Since, Until, Version, note_hidden
from ..terminal.output import Failure, Part, count, local_time, print_answer, print_fields, print_json, print_page, say
from ..terminal.run_view import print_data, print_error

_Reasons = Literal[
    "repeatedly_failed", "retries_exhausted", "expired", "redeployed", "backlog", "unreadable", "rejected"
]
Flow = Annotated[str | None, flow_option("Only this flow's letters.")]
Reason = Annotated[_Reasons | None, typer.Option(help="Only letters with this reason.")]
Search = Annotated[
    str | None, typer.Option("--search", metavar="TEXT", help="Only runs that 'fuseway runs TEXT' finds.")
]
Limit = Annotated[int, typer.Option(metavar="N", min=1, help="The most letters to list.")]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter.")]
OneLetter = Annotated[str | None, typer.Argument(metavar="ID", help="A dead letter's id.")]

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
@connected
def _bare(
    api: Api,
    context: typer.Context,
    flow: Flow = None,
    reason: Reason = None,
    text: Search = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    code: Code = None,
    only_count: Count = False,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List, replay or discard undelivered messages.

    With no command, lists them.
    """
    if is_bare(context):
        wanted = _filter(
            flow=flow, reason=reason, q=text, label=label, since=since, until=until, version=version, code=code
        )
        _list(api, wanted, only_count, limit, as_json)


@app.command("list")
@connected
def list_letters(
    api: Api,
    flow: Flow = None,
    reason: Reason = None,
    text: Search = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    code: Code = None,
    only_count: Count = False,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List dead letters, newest first."""
    wanted = _filter(
        flow=flow, reason=reason, q=text, label=label, since=since, until=until, version=version, code=code
    )
    _list(api, wanted, only_count, limit, as_json)


def _filter(**given: Any) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value not in (None, [], ())}


def _list(api: Api, wanted: dict[str, Any], only_count: bool, limit: int, as_json: bool) -> None:
    if only_count:
        _print_count(api.get("/dead-letters", limit=1, count="true", **wanted), as_json)
        return
    note_hidden(page := api.collect("/dead-letters", limit, **wanted))
    empty = "No dead letters match." if wanted else "No dead letters."
    headings = ["ID", "FLOW", "REASON", "FIRST SEEN", "ERROR"]
    print_page(page, headings, _row, empty, as_json, things="letters", whole=False)


def _print_count(answer: dict[str, Any], as_json: bool) -> None:
    note_hidden(answer)
    print_answer({"count": answer["count"]}, as_json, str(answer["count"]))


def _row(letter: dict[str, Any]) -> list[Part]:
    error = letter["error"]["message"] if letter["error"] else ""
    return [letter["id"], letter["flow"], letter["reason"], local_time(letter["first_seen"]), error]


@app.command()
@connected
def show(
    api: Api,
    letter_id: Annotated[str, typer.Argument(metavar="ID", help="A dead letter's id.")],
    full: Full = False,
    as_json: AsJson = False,
) -> None:
    """Show a dead letter, with its input."""
    letter = api.get(f"/dead-letters/{segment(letter_id)}")
    if as_json:
        print_json(letter)
        return
    print_fields(
        [
            ("letter", (letter["id"], "bold")),
            ("flow", letter["flow"]),
            ("run", letter["run"]),
            ("reason", letter["reason"]),
            ("attempts", str(letter["attempts"])),
            ("first seen", local_time(letter["first_seen"])),
            ("trigger", (letter["trigger"] or {}).get("kind")),
        ]
    )
    print_data("input       ", letter, "input", full)
    if letter["error"]:
        say()
        print_error(letter["error"], "", "red", full)


@app.command()
@connected
def replay(
    api: Api,
    context: typer.Context,
    letter_id: OneLetter = None,
    flow: Flow = None,
    reason: Reason = None,
    text: Search = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    code: Code = None,
    only_count: Count = False,
    every: Every = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Queue dead letters again. Work that had already happened may happen again."""
    wanted = _filter(
        flow=flow, reason=reason, q=text, label=label, since=since, until=until, version=version, code=code
    )
    chosen = _chosen(context, letter_id, wanted, every, only_count)
    if only_count:
        _print_count(api.post("/dead-letters/replay", all=every, count=True, **wanted), as_json)
        return
    say(("warning: ", "yellow"), "work that had already happened may happen again", err=True)
    if not yes and can_ask():
        typer.confirm(f"Replay {chosen}?", abort=True, err=True)
    if letter_id is not None:
        answer = api.post(f"/dead-letters/{segment(letter_id)}/replay")
    else:
        with showing_progress(api, "Replaying"):
            answer = api.post("/dead-letters/replay", all=every, **wanted)
        note_hidden(answer)
    if as_json:
        print_json(answer)
    elif letter_id is not None:
        say(f"Replaying it as the run {answer['run']}.")
    else:
        say(f"Replaying {count(answer['replayed'], 'dead letter')}.")
    if skipped := answer.get("skipped"):
        raise Failure(f"{count(skipped, 'dead letter')} could not be replayed; replay one by its id to see why")


@app.command()
@connected
def discard(
    api: Api,
    context: typer.Context,
    letter_id: OneLetter = None,
    flow: Flow = None,
    reason: Reason = None,
    text: Search = None,
    label: Labels = None,
    since: Since = None,
    until: Until = None,
    version: Version = None,
    code: Code = None,
    only_count: Count = False,
    every: Every = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete dead letters for good."""
    wanted = _filter(
        flow=flow, reason=reason, q=text, label=label, since=since, until=until, version=version, code=code
    )
    chosen = _chosen(context, letter_id, wanted, every, only_count)
    if only_count:
        _print_count(api.post("/dead-letters/discard", all=every, count=True, **wanted), as_json)
        return
    if not yes and can_ask():
        typer.confirm(f"Discard {chosen}? This cannot be undone.", abort=True, err=True)
    if letter_id is not None:
        answer = api.request("DELETE", f"/dead-letters/{segment(letter_id)}")
    else:
        with showing_progress(api, "Discarding"):
            answer = api.post("/dead-letters/discard", all=every, **wanted)
        note_hidden(answer)
    print_answer(answer, as_json, f"Discarded {count(answer['discarded'], 'dead letter')}.")


def _chosen(
    context: typer.Context, letter_id: str | None, wanted: dict[str, Any], every: bool, only_count: bool
) -> str:
    """Checks the choice of letters, and gives it in words."""
    for name in ("flow", "code"):
        if wanted.get(name) == "":  # an unset shell variable must not widen a filter
            context.fail(f"--{name} cannot be empty.")
    if (letter_id is not None) + bool(wanted) + every != 1:
        context.fail("Give one of: an ID, a filter (--flow, --reason, --label, --since and so on), or --all.")
    if letter_id is not None:
        if only_count:
            context.fail("--count goes with a filter or --all.")
        return f"the dead letter {letter_id!r}"
    others = " and ".join(f"the {name} {value}" for name, value in wanted.items() if name != "flow")
    return (
        "every dead letter" + (f" of {wanted['flow']!r}" if "flow" in wanted else "") + (others and f" with {others}")
    )
