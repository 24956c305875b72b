"""Libraries that few workspaces need, and that are installed only when one does."""

import importlib
import os
import shlex
import subprocess
import sys
from importlib.util import find_spec

from ...engine.data.errors import Refusal
from ...engine.expressions.extras import EXTRA, MODULES
from ...engine.flows.flow import Flow
from ...engine.reading.document import Problem
from ...engine.settings.connections import Connection
from ...engine.settings.workspace import Settings
from .actor import log

_DRIVERS = {"postgresql": "psycopg", "mysql": "pymysql"}


def require_for(settings: Settings) -> None:
    if settings.tracing:
        require("tracing", "opentelemetry.exporter.otlp.proto.http", "the setting 'tracing'")
    for name, connection in settings.connections.items():
        for extra, module in _of_connection(connection):
            require(extra, module, f"the connection '{name}'")


def _of_connection(connection: Connection) -> list[tuple[str, str]]:
    if connection.kind in _DRIVERS:
        return [(connection.kind, _DRIVERS[connection.kind])]
    signs = connection.grant and connection.grant.grant_type != "client_credentials"
    return [("oauth", "cryptography"), ("oauth", "jwt")] if signs else []


def missing(flow: Flow, connections: list[Connection]) -> list[str]:
    """The extras that these need and that are not installed. It installs none."""
    needed = [(EXTRA, module) for helper in flow.helpers for module in MODULES.get(helper, ())]
    needed += [one for connection in connections for one in _of_connection(connection)]
    return sorted({extra for extra, module in needed if not _installed(module)})


def require_for_flow(flow: Flow, file: str | None) -> list[Problem]:
    """Gives what is still missing, at the line that needs it."""
    for helper, line in flow.helpers.items():
        try:
            for module in MODULES.get(helper, ()):
                require(EXTRA, module, f"the helper '{helper}'")
        except Refusal as refusal:
            return [Problem(line, refusal.message, file or "")]
    return []


def _installed(module: str) -> bool:
    package = module.rpartition(".")[0]
    return (not package or _installed(package)) and find_spec(module) is not None


def require(extra: str, module: str, needed_by: str) -> None:
    """`bin/fuseway` owns its environment, so there the extra is installed. Elsewhere the refusal gives the command."""
    if _installed(module):
        return
    from importlib.metadata import requires

    listed = (line.partition(";") for line in requires("fuseway") or ())
    command = [sys.executable, "-m", "pip", "install", *(wanted for wanted, _, when in listed if f'"{extra}"' in when)]
    if os.environ.get("FUSEWAY_INSTALL_EXTRAS") == "1":
        log.warning("installing the extra '%s', which %s needs", extra, needed_by)
        subprocess.run([*command, "--quiet", "--disable-pip-version-check"], stdin=subprocess.DEVNULL, stdout=2)
        importlib.invalidate_caches()
    if not _installed(module):
        raise Refusal(400, "invalid_settings", f"{needed_by} needs the extra '{extra}'; run: {shlex.join(command)}")
