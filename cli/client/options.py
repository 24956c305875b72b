"""Options that several commands share."""

import functools
import inspect
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ...engine.data.errors import Refusal
from ..terminal.output import Failure, say
from .api import Api
from .discovery import find_daemon

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Full = Annotated[bool, typer.Option("--full", help="Print long values whole.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id.")]
Input = Annotated[str, typer.Option("--input", metavar="JSON", help="The input: JSON, @FILE, or - for stdin.")]
Paths = Annotated[list[Path] | None, typer.Argument(metavar="PATH", exists=True, help="Files or folders. [default: .]")]
Data = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", help="The data folder. [default: FUSEWAY_DATA, or .fuseway]")
]
_Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="The daemon's address (or FUSEWAY_URL).")]
_Token = Annotated[str | None, typer.Option("--token", metavar="TOKEN", help="An API token (or FUSEWAY_TOKEN).")]


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Fills a command's first parameter with an `Api`, and gives the command --url, --token and --data."""

    @functools.wraps(command)
    def call(url: str | None, token: str | None, data: Path | None, **arguments: Any) -> None:
        api = Api(lambda: find_daemon(url, token, data))
        try:
            command(api, **arguments)
        finally:
            for host, why in sorted(api.missing.items()):
                say(("warning: ", "yellow"), f"the host {host} {why}, so what it keeps is left out", err=True)
        if api.changed_partly:
            raise typer.Exit(1)

    parameters = list(inspect.signature(command).parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in (("url", _Url), ("token", _Token), ("data", Data))
    ]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def is_bare(context: typer.Context) -> bool:
    """Whether a group was called with no subcommand. Refuses options that stand before one."""
    if context.invoked_subcommand is None:
        return True
    # Ignoring `--flow x` in `--flow x discard --all`, or a `--url`, would change the wrong things.
    if any((source := context.get_parameter_source(name)) and source.name != "DEFAULT" for name in context.params):
        context.fail(f"Options go after '{context.invoked_subcommand}'.")
    return False


def read_json(given: str, option: str = "--input") -> Any:
    """The value of an option that takes JSON, `@FILE`, or `-` for standard input."""
    from ...engine.data.values import InvalidValue, parse_json

    try:
        if given == "-":
            given = sys.stdin.buffer.read().decode()
        elif given.startswith("@"):
            given = Path(given[1:]).read_bytes().decode()
        return parse_json(given.removeprefix("\ufeff"))
    except OSError as error:
        reason = f"cannot read {given.removeprefix('@')!r}: {error.strerror}"
    except UnicodeDecodeError:
        reason = "it is not UTF-8 text"
    except InvalidValue as error:
        reason = f"it is not valid JSON: {error}"
    raise typer.BadParameter(reason, param_hint=option)


def can_ask() -> bool:
    """Whether a person is there to answer a question."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


def flow_names(incomplete: str) -> list[str]:
    """For the shell's completion, which has no way to show an error."""
    try:
        flows = Api(lambda: find_daemon(None, None, None)).collect("/flows")["items"]
    except (Failure, Refusal, typer.BadParameter):
        return []
    return [flow["name"] for flow in flows if flow["name"].startswith(incomplete)]


def flow_option(description: str) -> Any:
    return typer.Option("--flow", metavar="FLOW", autocompletion=flow_names, help=description)


FlowName = Annotated[str, typer.Argument(metavar="FLOW", autocompletion=flow_names, help="A flow's name.")]


def _choose_environment(name: str | None) -> None:
    if name is not None:
        os.environ["FUSEWAY_ENV"] = name


def _read_env_file(file: Path | None) -> None:
    """A plain name is a secret's. What the environment already has wins."""
    if file is None:
        return
    from dotenv import dotenv_values

    try:
        found = dotenv_values(stream=io.StringIO(file.read_text("utf-8-sig")), interpolate=False)
    except UnicodeError:
        raise Failure(f"{file} is not UTF-8; save it as that") from None
    for name, value in found.items():
        if "\0" in f"{name}{value}":
            raise Failure(f"{file} is not UTF-8; save it as that")
        os.environ.setdefault(name if name.startswith("FUSEWAY_") else f"FUSEWAY_SECRET_{name}", value or "")


Env = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", callback=_choose_environment, help="One of the settings' environments. [env: FUSEWAY_ENV]"
    ),
]
EnvFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", exists=True, dir_okay=False, callback=_read_env_file, help="A dotenv file of secrets."
    ),
]
