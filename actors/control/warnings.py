"""The warnings of a workspace's flows. `check`, each kind of deploy and `status` all take them from here."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ...engine.data.errors import suggest
from ...engine.flows.flow import Flow
from ...engine.flows.lint import Linter
from ...engine.flows.loader import Site
from ...engine.reading.document import Problem
from ...engine.steps.python import Python
from ..base.secrets import find_secret
from ..state.catalog import Candidate
from .code import Compiler

_MOST_SUGGESTIONS = 20  # each compares a name with every word of a module


def find_warnings(candidates: list[Candidate], others: Iterable[Flow], site: Site, folder: Path) -> list[Problem]:
    """`others` are the flows around them. A candidate takes the place of one with its name."""
    flows = [*others, *(candidate.flow for candidate in candidates)]
    linter = Linter(flows, site, cache(find_secret), cache(Modules(folder).why_missing))
    why_broken, found = cache(Compiler(folder).why_broken), []
    for flow, source, file in candidates:
        found += linter.warnings(flow, source, file or "")
        # An error, so that `check` and `deploy` fail. The flow itself is valid, and is deployed all the same.
        found += [
            Problem(step.line, why, file or "", "error", "bad_python", flow.name)
            for step in flow.all_steps()
            if isinstance(step, Python) and (why := why_broken(step.options.call.partition(":")[0]))
        ]
    return found


class Modules:
    """Imports nothing, since checking a flow must not run its code."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._words: dict[Path, set[str]] = {}
        self._missing = 0

    def why_missing(self, call: str) -> str | None:
        module, _, function = call.partition(":")
        place = self._folder.joinpath(*module.split("."))
        try:
            source = next(filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py")), None)
            if source is None:
                return f"there is no {module}.py in {self._folder}"
            if source not in self._words:
                self._words[source] = set(re.findall(r"import \*|\w+", source.read_text(errors="replace")))
        except OSError as error:
            return f"{module}.py cannot be read: {error.strerror}"
        words = self._words[source]
        if function in words or "import *" in words:
            return None
        self._missing += 1
        advice = suggest(function, words) if self._missing <= _MOST_SUGGESTIONS else ""
        return f"{source.name} has no '{function}'{advice}"
