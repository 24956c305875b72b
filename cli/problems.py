"""Printing what is wrong with flow files, as `file:line: message`, which editors can follow."""

from collections.abc import Iterable
from typing import Any

from .output import say, state

Problem = dict[str, Any]


def has_errors(problems: Iterable[Problem]) -> bool:
    return any(problem["severity"] == "error" for problem in problems)


def print_problems(problems: Iterable[Problem], *, err: bool = False) -> None:
    for problem in problems:
        where = "".join(f"{problem[key]}:" for key in ("file", "line") if problem.get(key))
        severity = problem["severity"]
        label = "warning: " if severity == "warning" else ""
        say((f"{where} ".lstrip(), "bold"), (label, state(severity)[1]), problem["message"], err=err)
