"""`fuseway check`"""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..actors import workspace
from ..actors.secrets import find_secret
from ..actors.workspace import Reading, read_settings, read_text
from ..engine import lint
from ..engine.document import InvalidDocument, Problem
from ..engine.errors import suggest
from ..engine.flow import Flow
from ..engine.settings import Settings
from ..engine.steps.python import Python
from ..engine.wiring import Wiring
from ..testing.cases import load_suite
from .flow_files import read_path, sends, shown_as


def check(paths: list[Path]) -> dict[str, Any]:
    readings = [_with_warnings(path) for path in paths]
    problems = dict.fromkeys(problem for reading in readings for problem in reading.problems)
    return {
        "flows": [candidate.flow.name for reading in readings for candidate in reading.candidates],
        "problems": [asdict(problem) for problem in problems],
    }


def _with_warnings(path: Path) -> Reading:
    folder, reading = read_path(path)
    own = {candidate.flow.name: candidate.flow for candidate in reading.candidates}
    around = workspace.workspace_of(path / "flow.yaml") if path.is_dir() else folder
    reaches_out = any(sends(flow) for flow in own.values()) and around != path.absolute()
    others = [candidate.flow for candidate in read_path(around)[1].candidates] if reaches_out else []
    wiring = Wiring([*others, *own.values()])
    settings = (read_settings(around, Reading()) or (Settings(), ""))[0]
    for flow, _, file in reading.candidates:
        found = lint.warnings(flow, settings.limits_of(flow.limits), wiring, lambda name: bool(find_secret(name)))
        found += _missing_functions(flow, around)
        reading.problems += [replace(problem, file=shown_as(path, folder, file or "")) for problem in found]
    for test_file in workspace.test_files(path) if path.is_dir() else filter(workspace.is_test_file, [path]):
        try:
            load_suite(read_text(test_file))
        except InvalidDocument as invalid:
            reading.complain(str(test_file), invalid)
    return reading


def _missing_functions(flow: Flow, folder: Path) -> Iterator[Problem]:
    """Imports nothing, since checking a flow must not run its code."""
    for step in flow.all_steps():
        if isinstance(step, Python):
            module, _, function = step.python.call.partition(":")
            place = folder.joinpath(*module.split("."))
            source = next(filter(Path.is_file, (place.with_suffix(".py"), place / "__init__.py")), None)
            words = set(re.findall(r"import \*|\w+", source.read_text(errors="replace"))) if source else set()
            if function not in words and "import *" not in words:
                why = f"{source.name} has no '{function}'" if source else f"there is no {module}.py in {folder}"
                yield Problem(step.line, why + suggest(function, words), severity="warning")
