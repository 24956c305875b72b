"""What `retry --latest` keeps of a run, and what happens next."""

from typing import Any

from .output import count, say
from .run_view import Step, step_name


def print_plan(plan: dict[str, Any]) -> None:
    if plan["from_version"] not in (None, plan["version"]):
        say(f"  from version {plan['from_version']} to {plan['version']}")
    elif "next" not in plan:
        say(f"  already on the latest version, {plan['version']}, so this is a plain retry")
    for step in plan.get("kept", ()):
        say(f"  keep  {_named(step)}", (", though it would now be asked differently" * step["differs"], "yellow"))
    for step in plan.get("again", ()):
        say(f"  redo  {_named(step)}", (", which was undone, with a new key", "yellow"))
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
        say("Deploy a version that still has those steps and try again, or retry them without --latest.")


def _named(step: Step) -> str:
    turn = f" in turn {'.'.join(map(str, step['turns']))}" if step["turns"] else ""
    return f"{step_name(step)} on line {step['line']}{turn}"
