"""The list of commands. All of them load for `--help`, so each imports heavy modules only when it runs."""

from collections.abc import Callable
from typing import Annotated

import typer

from .. import __version__
from . import demo
from .commands import (
    alerts,
    authoring,
    backups,
    cancel,
    connections,
    credit,
    cursors,
    daemon,
    dead_letters,
    flows,
    guards,
    history,
    hosts,
    maps,
    monitoring,
    offline,
    rehearse,
    retry,
    runs,
    tokens,
    versions,
    why,
)
from .local import flow_tests

COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    authoring.init,
    daemon.serve,
    offline.check,
    offline.run,
    flow_tests.test,
    authoring.schema,
    rehearse.rehearse,
    flows.deploy,
    versions.versions,
    versions.rollback,
    daemon.status,
    flows.flows,
    runs.trigger,
    runs.runs,
    runs.show,
    why.why,
    retry.retry,
    cancel.cancel,
    runs.signal,
    guards.pause,
    guards.resume,
    guards.stop,
    alerts.alerts,
    history.inbox,
    history.report,
    history.audit,
    cursors.cursor,
    connections.connections,
    connections.connect,
    hosts.hosts,
    hosts.move,
    hosts.drain,
    backups.backup,
    backups.restore,
    backups.compact,
    monitoring.monitoring,
]

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # help drawn by Rich would take twice as long
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fuseway {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fuseway runs flows that nobody watches."""


for command in COMMANDS:
    app.command()(command)
app.add_typer(dead_letters.app, name="dead-letters")
app.add_typer(maps.app, name="maps")
app.add_typer(credit.app, name="credit")
app.add_typer(tokens.app, name="token")
