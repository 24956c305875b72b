"""What `retry --latest` keeps of a run, and what happens next."""

from typing import Any

from .output import count, say
from .run_view import Step, step_name


def print_plan(plan: dict[str, Any]) -> None:
    if plan["from_version"] in (None, plan["version"]):
        say(f"  version {plan['version']} is the one that a plain retry takes")
        return
    say(f"  from version {plan['from_version']} to {plan['version']}")
    for step in plan.get("kept", ()):
        say(f"  keep  {_named(step)}", (", though it would now be asked differently" * step["differs"], "yellow"))
    for step in plan.get("next", ()):
        say(f"  next  {_named(step)}", ", with the key that it had" * step["same_key"])
    if fails := plan.get("fails"):
        say(f"  fail  at {fails['step']} with {fails['code']}")
    elif plan.get("next") == []:
        say("  complete, with no further effect")


def print_tally(answer: dict[str, Any], dry_run: bool) -> None:
    for plan in answer["plans"] if dry_run else ():
        say(f"{count(plan['count'], 'run')} of {plan['flow']}, such as {plan['run']}:")
        print_plan(plan)
    say(f"{'Would retry' if dry_run else 'Retrying'} {count(answer['retried'], 'run')} on the latest version.")
    if skipped := answer["skipped"]:
        say(f"{'Would leave' if dry_run else 'Left'} {count(skipped, 'run')} alone:")
        for group in answer["reasons"]:
            say(f"  {group['count']} of {group['flow']}, such as {group['run']}: {group['reason']}")
        if rest := skipped - sum(group["count"] for group in answer["reasons"]):
            say(f"  {rest} for other reasons")


def _named(step: Step) -> str:
    turn = f" in turn {'.'.join(map(str, step['turns']))}" if step["turns"] else ""
    return f"{step_name(step)} on line {step['line']}{turn}"
