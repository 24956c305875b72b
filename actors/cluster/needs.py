"""What a flow needs of a host, beyond the text that the cluster shares. Nothing is run, installed or called."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ...engine.expressions.problems import Unusable
from ...engine.flows.flow import Flow
from ...engine.reading.model import Model
from ...engine.settings.workspace import Settings
from ...engine.steps.python import Python
from ..base import extras
from ..base.secrets import find_secret
from ..control.code import Compiler
from ..control.warnings import Modules

_MOST_LETTERS = 300  # it travels in each heartbeat


def find_lacks(flows: list[Flow], settings: Settings, folder: Path) -> dict[str, str]:
    """Why this host could not run each flow that it could not. It reads files, each once."""
    modules, compiler, secret = Modules(folder), Compiler(folder), cache(find_secret)

    def reasons(flow: Flow) -> Iterator[str | None]:
        if flow.unloadable:
            yield f"it cannot load the flow: {flow.unloadable}"
        steps = list(flow.all_steps())
        named = {step.connection for step in steps}
        connections = [one for name, one in settings.connections.items() if name in named]
        used: list[Model] = [*connections]
        if settings.smtp and any(step.kind == "email" for step in steps):
            used.append(settings.smtp)
        for name in [*flow.secrets, *_secrets_in(used)]:
            if isinstance(found := secret(name), Unusable):
                yield f"the secret {name} cannot be used: {found.why}"
            elif not found:
                yield f"the secret {name} is not set"
        yield from (f"the extra '{extra}' is not installed" for extra in extras.missing(flow, connections))
        yield from (f"the settings have no config.{key}" for key in flow.needed_config if key not in settings.config)
        for file in filter(None, (file for one in connections for file in (one.ca_file, one.cert_file, one.key_file))):
            yield None if os.path.isfile(folder / file) else f"there is no file {file}"
        for step in steps:
            yield from step.check(settings)
            if isinstance(step, Python):
                yield modules.why_missing(step.options.call) or compiler.why_broken(step.options.call.partition(":")[0])

    found = {flow.name: "; ".join(dict.fromkeys(filter(None, reasons(flow)))) for flow in flows}
    return {name: why[:_MOST_LETTERS] for name, why in found.items() if why}


def _secrets_in(models: list[Model]) -> list[str]:
    reads = (read for model in models for _, template in model.templates() for read in template.reads)
    return sorted(str(read[1]) for read in reads if read[0] == "secrets" and len(read) > 1)
