"""`fuseway why`"""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from ...engine.data.errors import Refusal
from ..client.api import Api, segment
from ..client.options import AsJson, connected, flow_names
from ..terminal.output import local_time, print_json, say

_SUBJECT = typer.Argument(
    metavar="WHAT", help="A flow, a run's or dead letter's id, or an alert's id or kind.", autocompletion=flow_names
)


@connected
def why(api: Api, subject: Annotated[str, _SUBJECT], as_json: AsJson = False) -> None:
    """Explain what happened, and how to mend it."""
    refusals = []
    for path, host in _readings(api, subject):
        try:
            explanation = api.get(f"{path}/why", host=host)
        except Refusal as refusal:
            if refusal.status != 404 and refusal.code not in ("host_unreachable", "on_its_way"):
                raise
            refusals.append(refusal)
        else:
            return print_json(explanation) if as_json else print_explanation(explanation)
    raise refusals[0]


def _readings(api: Api, subject: str) -> Iterator[tuple[str, str | None]]:
    """The things that the word could name, the likeliest first. An alert of a cluster comes with its host."""
    if re.fullmatch("[0-9a-fA-F]{24}", subject):
        yield from ((f"/{kind}/{subject.lower()}", None) for kind in ("runs", "dead-letters"))
    elif numbered := re.fullmatch(r"([0-9]{1,15})(?:@([\w-]+))?", subject):
        yield f"/alerts/{numbered[1]}", numbered[2]
    yield f"/flows/{segment(subject)}", None
    alerts = api.get("/alerts")["items"]
    yield from ((f"/alerts/{alert['id']}", alert.get("host")) for alert in alerts if alert["kind"] == subject)


def print_explanation(explanation: dict[str, Any], indent: str = "") -> None:
    say(indent, (_in_local_time(explanation["summary"]), "bold"))
    for fact in explanation["facts"]:
        say(indent, "  ", _in_local_time(fact))
    for remedy in explanation["remedies"]:
        say()
        say(indent, remedy["advice"], ":" if remedy["command"] else ".")
        if remedy["command"]:
            say(indent, "  ", (remedy["command"], "cyan"))


def _in_local_time(text: str) -> str:
    return re.sub(r"2\d{3}-\d\d-\d\dT[\d:]{8}\.\d{3}Z", _local, text)


def _local(found: re.Match[str]) -> str:
    try:
        return local_time(found[0])
    except ValueError:  # part of an error's message
        return found[0]
