"""Commands about a daemon's flows."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from ...engine.data.errors import Refusal
from ..client.api import Api, segment
from ..client.options import AsJson, connected
from ..terminal.output import Failure, Part, note, print_json, print_table, say, state
from ..terminal.problems import Problem, has_errors, print_problems

Report = dict[str, Any]
Message = Annotated[str | None, typer.Option("--message", "-m", metavar="TEXT", help="Why; kept with the version.")]


@connected
def flows(api: Api, as_json: AsJson = False) -> None:
    """List the deployed flows."""
    page = api.collect("/flows")
    if as_json:
        print_json(page)
    elif not page["items"]:
        note("No flows are deployed.")
    else:
        headings = ["FLOW", "VERSION", "STATE", "WAITING", "RUNNING", "GUARD HITS", "TRIGGERS", "DESCRIPTION"]
        print_table(headings, map(_row, sorted(page["items"], key=lambda flow: flow["name"])))
        for flow in page["items"]:
            if flow["pause"]:
                say(f"{flow['name']} is ", state("paused"), f": {flow['pause_reason']}")
            if flow["home"]:
                say(f"{flow['name']} runs on {flow['home']}")
            for schedule in flow["schedules"]:
                ticks = f"next {schedule['next']}, last {schedule['last'] or 'never'}, {schedule['skipped']} skipped"
                say(f"{flow['name']}, {schedule['schedule']}: {ticks}")


def _row(flow: dict[str, Any]) -> list[Part]:
    word, style = state(flow["state"])
    return [
        flow["name"],
        str(flow["version"]),
        (f"{word} ({flow['pause']['reason']})" if flow["pause"] else word, style),
        str(flow["waiting"]),
        str(flow["running"]),
        ", ".join(f"{number} {guard}" for guard, number in flow["guard_hits"].items()) or "none",
        ", ".join(flow["triggers"]) or "by hand",
        " ".join((flow["description"] or "").split()),
    ]


@connected
def deploy(
    api: Api,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", exists=True, help="Flow files, or folders of them.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="End the unfinished runs of older versions as dead letters.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    message: Message = None,
    as_json: AsJson = False,
) -> None:
    """Deploy flow files, or the daemon's own folder again."""
    report: Report = {"deployed": [], "unchanged": [], "removed": [], "problems": []}
    paths, query = paths or [], {"replace": replace, "dry_run": dry_run, "message": message}
    if dry_run:
        _require_dry_run(api)
        report["dry_run"] = True
    status = api.get("/status") if any(path.is_dir() for path in paths) else {}
    own_folder = status.get("folder_as_given", status.get("folder"))
    others = [path for path in paths if not (own_folder and path.resolve() == Path(own_folder).resolve())]
    files = _find_files(others, report["problems"]) if others else {}
    if not paths or others != paths:
        answer = api.post(f"/deploy{_query(query)}")
        report = answer | {"problems": answer["problems"] + report["problems"]}
    try:
        for name, file in files.items():
            _upload(api, name, file, query, report)
        if files and not dry_run:
            _renew_warnings(api, files, report)
    finally:  # say what was deployed, even if the daemon goes away halfway
        if as_json:
            print_json(report)
        else:
            _print_report(report)
            if replace and not dry_run:
                note("See any runs that this ended with: fuseway dead-letters --reason redeployed")
    raise typer.Exit(1 if has_errors(report["problems"]) else 0)


def _query(given: dict[str, Any]) -> str:
    return "?" + urlencode({name: value for name, value in given.items() if value}, errors="replace")


def _require_dry_run(api: Api) -> None:
    """An older daemon would ignore the parameter, and deploy."""
    parameters = api.get("/openapi.json")["paths"]["/api/deploy"]["post"].get("parameters", ())
    if not any(parameter["name"] == "dry_run" for parameter in parameters):
        raise Failure("the daemon is too old for --dry-run; restart it on this release")


def _find_files(paths: list[Path], problems: list[Problem]) -> dict[str, Path]:
    from ..local.flow_files import flow_files

    files: dict[str, Path] = {}
    for path in paths:
        found = flow_files(path)
        if not found:
            problems.append(_error(path, "there is no flow here"))
        for name, file in found:
            if files.setdefault(name, file).resolve() != file.resolve():
                problems.append(_error(file, f"the name '{name}' is already used by {files[name]}"))
    return files


def _upload(api: Api, name: str, file: Path, query: dict[str, Any], report: Report) -> None:
    from ...actors.control.git import commit_of

    path = f"/flows/{segment(name)}{_query(query | {'commit': commit_of(file.resolve().parent)})}"
    try:
        flow = api.request("PUT", path, file.read_bytes(), "application/yaml")
    except OSError as error:
        problems = [_error(file, f"cannot read it: {error.strerror}")]
    except typer.BadParameter as error:
        problems = [_error(file, error.message)]
    except Refusal as refusal:
        problems = refusal.facts.get("problems") or [_error(file, refusal.message)]
    else:
        problems = flow["problems"]
        for kind in flow.keys() & ("edited", "code_changed", "ends_rollback"):
            report[kind] = sorted({*report.get(kind, ()), *flow[kind]})
        if "diffs" in flow:
            report["diffs"] = report.get("diffs", {}) | flow["diffs"]
        if flow["changed"]:
            report["deployed"].append({"name": name, "version": flow["version"]})
        else:
            report["unchanged"].append(name)
    report["problems"] += [problem | {"file": str(file)} for problem in problems]  # the daemon saw only the bytes


def _renew_warnings(api: Api, files: dict[str, Path], report: Report) -> None:
    """Each answer knew only the flows that came before it, so it may lack a cycle, or miss a flow that is now there."""
    taken = {*report["unchanged"], *(flow["name"] for flow in report["deployed"])}
    if len(taken) < 2:
        return
    with suppress(Refusal, Failure):  # warnings never change the exit code
        current = [problem for problem in api.get("/status")["problems"] if problem.get("flow") in taken]
        report["problems"] = [problem for problem in report["problems"] if problem.get("flow") not in taken] + [
            problem | {"file": str(files.get(problem["flow"], problem["file"]))} for problem in current
        ]


def _error(file: Path, message: str) -> Problem:
    return {"file": str(file), "line": None, "message": message, "severity": "error"}


def _print_report(report: Report) -> None:
    dry, edited = report.get("dry_run"), report.get("edited", ())
    for flow in report["deployed"]:
        say(("would deploy " if dry else "deployed ", "green"), f"{flow['name']}, version {flow['version']}")
        _print_diff(report, flow["name"])
    for name in edited:
        say(
            ("would edit " if dry else "edited ", "green"),
            f"{name}: only comments, layout or limits, so no new version",
        )
        _print_diff(report, name)
    for name in report["removed"]:
        say(("would remove " if dry else "removed ", "yellow"), name)
    for name in report.get("ends_rollback", ()):
        again = f"this is the text that was rolled back; to undo that: fuseway rollback {shlex.quote(name)}"
        say(("would end the rollback of " if dry else "ended the rollback of ", "bold yellow"), f"{name}: {again}")
    if files := report.get("code_changed"):
        say(("code changed: ", "green"), ", ".join(files))
    if report.get("settings_changed"):
        say(("settings changed", "green"))
    print_problems(report["problems"])
    tally = ", ".join(f"{len(report[kind])} {kind}" for kind in ("deployed", "unchanged", "removed"))
    say(f"dry run, so nothing was done; a deploy would give: {tally}" if dry else tally)


def _print_diff(report: Report, name: str) -> None:
    for line in report.get("diffs", {}).get(name, ()):
        say("  ", (line, {"+": "green", "-": "red", "@": "dim"}.get(line[:1], "")))
