"""Commands about a cluster's hosts."""

import time
from typing import Annotated, Any

import typer

from ..client.api import Api, segment
from ..client.options import AsJson, connected, flow_names
from ..terminal.output import Part, count, local_time, note, print_json, print_table, say, state

_LOOK_S = 0.2


@connected
def hosts(
    api: Api,
    forget: Annotated[
        str | None, typer.Option(metavar="HOST", help="Take a host that will not return off the list.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a cluster's hosts."""
    answer = api.get("/hosts") if forget is None else api.request("DELETE", f"/hosts/{segment(forget)}")
    if as_json:
        print_json(answer)
    elif forget is not None:
        say(f"Forgot the host {answer['forgotten']}.")
    elif not answer["cluster"]:
        note("This is a single host: its settings have no 'cluster'.")
    else:
        stopped = api.get("/stop")["active"]
        headings = ["HOST", "STATE", "STOP", "LAST HEARD", "UNSENT", "VERSION", "URL", "HOME OF"]
        print_table(headings, (_row(host, stopped) for host in answer["items"]), whole=True)
        if not answer["cluster"]["in_touch"]:
            say(describe_cluster(answer["cluster"]))


def _row(host: dict[str, Any], stopped: bool) -> list[Part]:
    stop: Part = "confirmed" if host["stopped"] else ("NOT confirmed", "bold red")
    return [
        host["name"] + (" (this)" if host["this"] else ""),
        ("draining", "yellow") if host.get("draining") else state(host["state"]),
        stop if stopped else "stopped" if host["stopped"] else "none",
        local_time(host["heard_at"]),
        str(host["unsent"]),
        host["version"],
        host["url"],
        ", ".join(host["homes"]),
    ]


def describe_cluster(cluster: dict[str, Any]) -> Part:
    place = f"host {cluster['host']} of the workspace {cluster['workspace']}"
    if cluster["in_touch"]:
        return (f"{place}; unreachable: {', '.join(lost)}", "yellow") if (lost := cluster["unreachable"]) else place
    why = f" ({cluster['error']})" if cluster["error"] else ""
    return f"{place}, CUT OFF from NATS{why}" + ("; it starts no run" if cluster["holding"] else ""), "yellow"


@connected
def move(
    api: Api,
    flow: Annotated[str, typer.Argument(metavar="FLOW", autocompletion=flow_names, help="A flow that has a home.")],
    host: Annotated[str, typer.Argument(metavar="HOST", help="Its new home.")],
    as_json: AsJson = False,
) -> None:
    """Move a flow to another host, with its memory, timers and unfinished runs."""
    answer = api.post(f"/flows/{segment(flow)}/move", to=host)
    if as_json:
        print_json(answer)
    elif answer["arrived"]:
        say(f"The home of {answer['flow']} is {answer['home']}.")
    else:
        say(f"{answer['flow']} is on its way to {answer['home']}. Its messages wait until it arrives.")


@connected
def drain(
    api: Api,
    host: Annotated[str, typer.Argument(metavar="HOST", help="The host to empty.")],
    end: Annotated[bool, typer.Option("--end", help="Let it take work again.")] = False,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for it.")] = 120,
    as_json: AsJson = False,
) -> None:
    """Empty a host for an upgrade, and wait until it may be shut down."""
    path, deadline = f"/hosts/{segment(host)}/drain", time.monotonic() + timeout
    progress = api.request("DELETE", path) if end else api.post(path)
    while progress["draining"] and not progress["done"] and time.monotonic() < deadline:
        time.sleep(_LOOK_S)
        progress = api.get(path)
    if as_json:
        print_json(progress)
    else:
        for line in _describe_drain(progress):
            say(line)
    raise typer.Exit(0 if end or progress["done"] else 1)


def _describe_drain(progress: dict[str, Any]) -> list[str]:
    host = progress["host"]
    if not progress["draining"]:
        return [f"The host {host} is not draining, and takes work."]
    if progress["done"]:
        lines = [f"The host {host} is drained, and may be shut down."]
    else:
        left = [f"the home of {flow}" for flow in progress["homes"]]
        left += _counted(progress, runs="unfinished run", unsent="unsent message", senders="waiting sender")
        lines = [f"The host {host} is still draining." + (f" It has {', '.join(left)}." if left else "")]
    lines += [f"{one['flow']} stays, and waits while the host is down: {one['why']}." for one in progress["stays"]]
    if kept := _counted(progress, failed="failed run", dead_letters="dead letter"):
        lines.append(f"Its store keeps {' and '.join(kept)}.")
    return lines


def _counted(progress: dict[str, Any], **nouns: str) -> list[str]:
    return [count(progress[key], noun) for key, noun in nouns.items() if progress[key]]
