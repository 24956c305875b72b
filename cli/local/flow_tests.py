"""`fuseway test`"""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ..client.api import Api, segment
from ..client.options import AsJson, Env, EnvFile, Paths, connected
from ..terminal.output import Failure, count, duration, note, print_json, say


@connected
def test(
    api: Api,
    paths: Paths = None,
    matching: Annotated[str, typer.Option("--match", "-k", metavar="TEXT", help="Only tests named with this.")] = "",
    junit: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write JUnit XML too.")] = None,
    from_run: Annotated[str | None, typer.Option(metavar="RUN", help="Print a stored run as a test.")] = None,
    as_json: AsJson = False,
    env: Env = None,
    env_file: EnvFile = None,
) -> None:
    """Run *.test.yaml files, with scripted replies and virtual time."""
    if from_run is not None:
        if paths or junit or matching or as_json:
            raise typer.BadParameter(
                "it prints a test and runs none; save it with > FLOW.test.yaml", param_hint="--from-run"
            )
        _print_as_test(api.get(f"/runs/{segment(from_run)}"))
        return
    try:
        passed = _run(paths or [Path()], matching, junit, as_json)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}") from None
    raise typer.Exit(0 if passed else 1)


def _print_as_test(run: dict[str, Any]) -> None:
    """Through a pipe there is no telling where the test will be saved, so it names its files by their whole paths."""
    from ...testing.from_run import test_from

    saved_as, name = Path(os.path.realpath("/dev/stdout")), f"run-{run['id']}"
    beside = saved_as.parent if saved_as.is_file() and saved_as.parts[1] != "dev" else None
    folder = (beside or Path.cwd()) / name
    text, files = test_from(run, name if beside else str(folder))
    try:
        for path, content in files.items():
            folder.mkdir(exist_ok=True)
            (folder.parent / path).write_bytes(content)
    except OSError as error:
        raise Failure(f"{error.filename}: {error.strerror}") from None
    print(text, end="")
    if files:
        note(f"The test needs {count(len(files), 'file')}, written to {folder}.")


def _run(paths: list[Path], matching: str, junit: Path | None, as_json: bool) -> bool:
    import logging

    from ...testing.junit import as_junit
    from ...testing.suites import Result, run_tests
    from .logs import start_logging

    start_logging(logging.ERROR)
    results: list[Result] = []
    for result in (result for path in paths for result in run_tests(path, matching)):
        if not as_json:
            if not results or results[-1].file != result.file:
                say((result.file, "bold"))
            _print(result.name, f"{result.file}:{result.line}", result.failures)
        results.append(result)
    if not results:
        raise Failure(f"no test is named with '{matching}'" if matching else "there is no *.test.yaml file here")
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(as_junit(results))
    failed = sum(bool(result.failures) for result in results)
    if as_json:
        print_json({"passed": len(results) - failed, "failed": failed, "tests": list(map(asdict, results))})
    else:
        verdict = (f"{failed} failed", "bold red") if failed else ("all passed", "green")
        say()
        say(f"{count(len(results), 'test')}, ", verdict, f", in {duration(sum(result.seconds for result in results))}")
    return not failed


def _print(name: str, place: str, failures: list[str]) -> None:
    if not failures:
        return say(("  ok    ", "green"), name)
    say(("  FAIL  ", "bold red"), name, (f"  {place}", "dim"))
    for failure in failures:
        say("          ", failure)
    return None
