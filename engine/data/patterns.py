"""Compiles and runs regular expressions, within bounds."""

import re
from collections.abc import Callable
from functools import lru_cache
from time import thread_time
from typing import TYPE_CHECKING, Any

from .backtracking import most_steps

if TYPE_CHECKING:
    import regex

MAX_PATTERN = 500  # preparing a literal takes time cubic in its length, with no timeout
_MAX_UNROLLED = 20_000
_KEPT = 64
_MOST_PATIENCE = 64
_STEPS_PER_SECOND = 50_000_000
_MAX_TEXT = 5 * 2**20
_MAX_COMPARISONS = 500_000_000
# Recursion takes memory faster than the timeout ends it; verbose mode could hide a count from _unrolled.
_UNSUPPORTED = re.compile(r"\(\?(?:R|[+-]?\d|&|P[>&]|[a-zA-Z01]*x)")
_COUNT = re.compile(r"([)}+*?]?)\{(\d+)")


def _unrolled(pattern: str) -> int:
    """At least the size that the compiler, which has no timeout, unrolls counted repeats to."""
    size, copies = len(pattern), 1
    for after_group, count in _COUNT.findall(pattern):
        if after_group:
            copies *= int(count) + 1
        else:
            size += int(count)
    return size * copies


@lru_cache(maxsize=_KEPT)
def compile_bounded(pattern: str, ignorecase: bool = False) -> "regex.Pattern[str]":
    import regex  # it takes a megabyte in each process

    bare = re.sub(r"\\.", "a", pattern[:MAX_PATTERN], flags=re.DOTALL)
    if len(pattern) > MAX_PATTERN or _unrolled(bare) > _MAX_UNROLLED:
        raise ValueError("the regular expression is too long, or its counted repeats are too large")
    if _UNSUPPORTED.search(bare):
        raise ValueError("a regular expression cannot use recursion or verbose mode", pattern)
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignorecase else 0, cache_pattern=False)
    except (regex.error, ValueError, LookupError, RecursionError):
        raise ValueError("the regular expression is not valid", pattern) from None


def is_too_long(text: str, pattern: str) -> bool:
    """The timeout is not looked at during a scan, nor during a search for a literal, which can be quadratic."""
    return len(text) > _MAX_TEXT or len(text) * len(pattern) > _MAX_COMPARISONS


class Matcher:
    """Runs the regular expressions of one evaluation, or of one check of an input.

    The library cannot count its steps. So a call whose worst case fits in what is left of an allowance runs with no
    clock, and ends alike on every machine. Only the other calls are timed, and they share `seconds` of the processor.
    """

    __slots__ = ("_paid_for", "_seconds", "_steps")

    def __init__(self, seconds: float) -> None:
        self._seconds, self._steps = seconds, int(seconds * _STEPS_PER_SECOND)
        self._paid_for: set[tuple[str, bool]] = set()

    def run(self, action: Callable[..., Any], pattern: str, ignorecase: bool, text: str, at_start: bool = False) -> Any:
        """Calls `action`, perhaps again, with the compiled pattern and its limits. Raises TimeoutError, ValueError."""
        # Giving up the GIL for each short match would put it behind every busy thread.
        if self._can_afford(pattern, ignorecase, text, at_start):
            return action(compile_bounded(pattern, ignorecase), concurrent=False)
        if self._seconds <= 0:
            raise TimeoutError
        # The library's timeout is by the wall clock, so a call that mostly waited for the processor is made again.
        patience = 1
        while True:
            started = thread_time()
            try:
                compiled = compile_bounded(pattern, ignorecase)
                result = action(compiled, timeout=self._seconds * patience, concurrent=False)
            except TimeoutError:
                if thread_time() - started >= 0.7 * self._seconds or patience == _MOST_PATIENCE:
                    raise
                patience *= 2
            else:
                self._seconds -= thread_time() - started
                return result

    def _can_afford(self, pattern: str, ignorecase: bool, text: str, at_start: bool) -> bool:
        if (pattern, ignorecase) not in self._paid_for:  # whether or not an earlier evaluation left it compiled
            steps = 2000 * (2 + len(pattern)) + len(pattern) ** 3 // 16 + 50 * _unrolled(pattern[:MAX_PATTERN])
            if steps > self._steps:
                return False
            self._steps -= steps
            compile_bounded(pattern, ignorecase)
            if len(self._paid_for) == _KEPT:
                self._paid_for.clear()
            self._paid_for.add((pattern, ignorecase))
        steps = most_steps(pattern, ignorecase, 1 << len(text).bit_length(), text.isascii(), at_start)
        if steps > self._steps:
            return False
        self._steps -= steps
        return True
