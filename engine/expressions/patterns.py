"""Helpers and tests for regular expressions."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..data.patterns import compile_bounded, is_too_long
from .problems import Invalid
from .registry import helper, test
from .work import ITEM, Work

if TYPE_CHECKING:
    import regex

_REFERENCE = re.compile(r"\\(\d{1,2})|\\g<(\w{1,99})>")


def compile_pattern(pattern: str, ignorecase: bool = False) -> "regex.Pattern[str]":
    try:
        return compile_bounded(pattern, ignorecase)
    except ValueError as error:
        raise Invalid(*error.args) from None


def _run(
    work: Work, text: str, pattern: str, ignorecase: bool, action: Callable[..., Any], at_start: bool = False
) -> Any:
    if is_too_long(text, pattern):
        raise Invalid("the text is too long for this regular expression")
    work.spend(4 * ITEM if work.is_in_a_run else 50 * ITEM + len(text) * (1 + len(pattern) // 16))
    left = work.left

    def attempt(compiled: "regex.Pattern[str]", **limits: Any) -> Any:
        work.left = left  # an attempt that is made again pays once
        return action(compiled, **limits)

    try:
        return work.matcher.run(attempt, pattern, ignorecase, text, at_start)
    except (TimeoutError, MemoryError):
        raise Invalid("the regular expression takes too long on this text") from None
    except ValueError:
        compile_pattern(pattern, ignorecase)  # says what is wrong with it
        raise


def _group(work: Work, found: "regex.Match[str]", group: int | str) -> str | None:
    try:
        text: str | None = found[group]
    except IndexError:
        raise Invalid("the regular expression has no such group", group) from None
    work.spend(2 * ITEM + 2 * len(text or ""))
    return text


@test("match matching")
@helper("regex_match")
def matches(work: Work, text: str, pattern: str, ignorecase: bool = False) -> bool:
    found = _run(work, text, pattern, ignorecase, lambda compiled, **limits: compiled.match(text, **limits), True)
    return found is not None


@test("search regex")
@helper("regex_test")
def occurs(work: Work, text: str, pattern: str, ignorecase: bool = False) -> bool:
    return _run(work, text, pattern, ignorecase, lambda compiled, **limits: compiled.search(text, **limits)) is not None


@helper("regex_search")
def search(work: Work, text: str, pattern: str, group: int | str = 0, ignorecase: bool = False) -> str | None:
    found = _run(work, text, pattern, ignorecase, lambda compiled, **limits: compiled.search(text, **limits))
    return None if found is None else _group(work, found, group)


@helper("regex_findall")
def find_all(work: Work, text: str, pattern: str, ignorecase: bool = False) -> Any:
    def collect(compiled: "regex.Pattern[str]", **limits: Any) -> list[Any]:
        groups = range(1, compiled.groups + 1)
        return [
            [_group(work, found, group) for group in groups] if len(groups) > 1 else _group(work, found, len(groups))
            for found in compiled.finditer(text, **limits)
        ]

    return _run(work, text, pattern, ignorecase, collect)


@helper("regex_split")
def split(work: Work, text: str, pattern: str, ignorecase: bool = False) -> Any:
    def collect(compiled: "regex.Pattern[str]", **limits: Any) -> list[str]:
        parts, position = [], 0
        for found in compiled.finditer(text, **limits):
            parts.append(text[position : found.start()])
            work.spend(2 * ITEM + len(parts[-1]))
            position = found.end()
        return [*parts, text[position:]]

    return _run(work, text, pattern, ignorecase, collect)


@helper("regex_replace")
def replace(work: Work, text: str, pattern: str, replacement: str, count: int = 0, ignorecase: bool = False) -> Any:
    work.spend(3 * ITEM * replacement.count("\\"))
    pieces = _REFERENCE.split(replacement)
    literals = pieces[::3]
    names = [number or name for number, name in zip(pieces[1::3], pieces[2::3], strict=True)]
    groups = [int(name) if name.isdecimal() else name for name in names]

    def expand(found: "regex.Match[str]") -> str:
        work.spend(2 * ITEM + 4 * len(replacement))
        parts = [literals[0]]
        for group, literal in zip(groups, literals[1:], strict=True):
            parts += _group(work, found, group) or "", literal
        return "".join(parts)

    result = _run(
        work, text, pattern, ignorecase, lambda compiled, **limits: compiled.sub(expand, text, count, **limits)
    )
    return work.join([result])
