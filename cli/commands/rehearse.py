"""`rehearse`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...engine.data.errors import Refusal
from ..client.api import Api, segment
from ..client.options import AsJson, connected
from ..terminal.output import Failure, count, note, print_json, say
from ..terminal.problems import print_problems


@connected
def rehearse(
    api: Api,
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="The flow's new text.")],
    last: Annotated[int, typer.Option(min=1, max=10_000, help="How many of the newest ended runs to take.")] = 500,
    as_json: AsJson = False,
) -> None:
    """Show what a changed flow would have done in its recorded runs."""
    from ..local.flow_files import flow_files

    try:
        path = f"/flows/{segment(flow_files(file)[0][0])}/rehearse?last={last}"
        report = api.request("POST", path, file.read_bytes(), "application/yaml")
    except OSError as error:
        raise Failure(f"{file} cannot be read: {error.strerror}") from None
    except Refusal as refusal:
        if as_json or not (problems := refusal.facts.get("problems")):
            raise
        print_problems([problem | {"file": str(file)} for problem in problems])
        raise typer.Exit(1) from None
    (print_json if as_json else print_report)(report)
    raise typer.Exit(1 if report["different"] else 0)


def print_report(report: dict[str, Any], indent: str = "") -> None:
    if total := len(report["runs"]):
        verdicts = ", ".join(f"{report[one]} {one}" for one in ("same", "different", "unknown"))
        say(f"{indent}{count(total, 'run')}: {verdicts}")
    else:
        say(f"{indent}There is no recorded run to rehearse.")
    for group in report["groups"]:
        remarks = ["the values vary"] * group["varies"] + ["after a changed request, so doubtful"] * group["doubtful"]
        remark = f" ({'; '.join(remarks)})" if remarks else ""
        say(f"{indent}in {group['count']} of {total}, {group['message']}{remark}")
        say((f"{indent}  fuseway show {group['run']}", "dim"))
    if total and report["unreached"]:
        say(f"{indent}No run reached: ", ", ".join(map(_step, report["unreached"])))
    for text in report["notes"]:
        note(text)


def _step(step: dict[str, Any]) -> str:
    return f"`{step['kind'] if step['step'][0].isdigit() else step['step']}` on line {step['line']}"
