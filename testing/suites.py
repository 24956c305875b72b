"""Finds test files, and runs their tests."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

from ..actors.control.workspace import (
    Reading,
    flow_files,
    is_test_file,
    read_text,
    read_workspace,
    test_files,
    workspace_of,
)
from ..actors.state.catalog import Deploy
from ..engine.data.errors import suggest
from ..engine.reading.document import InvalidDocument, Problem
from .cases import Case, load_suite
from .differences import differences
from .play import play

_MOST_FAILURES = 30


@dataclass
class Result:
    file: str
    line: int
    name: str
    failures: list[str]
    seconds: float = 0


def run_tests(path: Path, matching: str = "") -> Iterator[Result]:
    """A file that cannot be run counts as one failed test. Raises OSError if a folder cannot be listed."""
    files = test_files(path) if path.is_dir() else [test_file_for(path)]
    for folder, group in groupby(files, lambda file: workspace_of(file, path if path.is_dir() else None).resolve()):
        reading = Reading()
        settings = read_workspace(folder, flow_files(folder), reading)
        change = Deploy("owner", reading.candidates, settings=settings)
        with _own_modules(folder):
            for file in group:
                try:
                    suite = load_suite(read_text(file), file.parent)
                    flow = _flow_under_test(suite.flow, file, folder, reading, usable=settings is not None)
                except InvalidDocument as invalid:
                    failures = [str(problem) for problem in invalid.problems]
                    yield Result(str(file), invalid.problems[0].line, "the file cannot be run", failures)
                    continue
                for case in suite.tests:
                    if matching.casefold() in case.name.casefold():
                        yield _run(case, file, flow, folder, change)


def test_file_for(file: Path) -> Path:
    """A flow's file stands for the tests beside it."""
    return file if is_test_file(file) else file.with_stem(f"{file.stem}.test")


def _flow_under_test(name: str | None, file: Path, folder: Path, reading: Reading, *, usable: bool) -> str:
    stem = file.resolve().with_suffix("").with_suffix("")
    names = [candidate.flow.name for candidate in reading.candidates]
    beside = (one.flow.name for one in reading.candidates if (folder / (one.file or "")).with_suffix("") == stem)
    name = name or next(beside, stem.name)
    if usable and name in names:
        return name
    errors = [problem for problem in reading.problems if problem.severity == "error"]
    missing = Problem(1, f"there is no flow '{name}' in {folder}{suggest(name, names) or '; name it with flow:'}")
    raise InvalidDocument(*[problem for problem in errors if Path(problem.file).stem == name] or [*errors, missing])


def _run(case: Case, file: Path, flow: str, folder: Path, change: Deploy) -> Result:
    began = time.monotonic()
    outcome = play(case, flow, folder, change)
    found = islice(differences(case.expect, outcome.seen), _MOST_FAILURES) if outcome.seen else ()
    # The status of a run that failed for want of a reply would only say the same again.
    failures = [*outcome.faults, *(line for line in found if not any(fault in line for fault in outcome.faults))]
    return Result(str(file), case.line, case.name, failures, time.monotonic() - began)


@contextmanager
def _own_modules(folder: Path) -> Iterator[None]:
    """Two workspaces may each have a billing.py."""
    known, places = set(sys.modules), list(sys.path)
    try:
        yield
    finally:
        sys.path[:] = places
        for name in sys.modules.keys() - known:
            top = name.partition(".")[0]
            if (folder / f"{top}.py").is_file() or ((folder / top).is_dir() and top not in known):
                del sys.modules[name]
