"""Finds loops that cannot end within a limit, and steps whose messages `fan_out` may cut."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...data.errors import StepError
from ...data.values import Json
from ...expressions import Template
from ...expressions.plain_scope import HOST_BUDGET, PlainScope
from ...settings.limits import Limits
from ...steps.base import Step
from ...steps.loop import For, While
from ...steps.send import Emit, RunFlow
from ..flow import Flow
from .finding import Finding

_ENDS_A_LOOP = ("break", "return", "continue_as_new", "jump", "fail")
_WAYS_OUT = (*_ENDS_A_LOOP, "continue")
_FIRST_FEW = re.compile(r"(?:\{\{)?\s*[\w.]+\[0?:(\d{1,9})\]\s*(?:\}\})?")


class _Count(NamedTuple):
    least: int
    most: float


def loops_past_limits(flow: Flow, limits: Limits) -> Iterator[Finding]:
    return _check(flow.steps, _Count(1, 1), limits)


def fixed(template: Template) -> Json:
    """Its value if that needs no input, else None."""
    try:
        return None if template.reads else template.render(PlainScope({}, 0, budget=10 * HOST_BUDGET))
    except StepError:
        return None


def _length(template: Template) -> _Count:
    if isinstance(items := template.source, list) or isinstance(items := fixed(template), list):
        return _Count(len(items), len(items))
    first_few = _FIRST_FEW.fullmatch(str(template.source))
    return _Count(0, int(first_few[1]) if first_few else math.inf)


def _holds(steps: list[Step], kinds: tuple[str, ...]) -> bool:
    return any(step.kind in kinds or any(_holds(body, kinds) for body in step.bodies().values()) for step in steps)


def _check(steps: list[Step], times: _Count, limits: Limits) -> Iterator[Finding]:
    """`times` is how often each of `steps` is reached."""
    for step in steps:
        inner = _Count(1, times.most) if step.kind == "if" else times
        if isinstance(step, While):
            inner = _Count(1, min(times.most * step.max_turns, limits.steps_per_run))
            if fixed(step.condition) and not _holds(step.body, _ENDS_A_LOOP):
                message = (
                    f"nothing ends this loop, so it fails with loop_limit after {step.max_turns} turns (max_turns)"
                )
                yield Finding(step.line, "loop_limit", message)
        elif isinstance(step, For):
            turns = _length(step.items)
            inner = _Count(
                1 if _holds(step.body, _WAYS_OUT) else max(times.least * turns.least, 1),
                min(times.most * min(turns.most, step.max_turns), limits.steps_per_run),
            )
            least = inner.least * sum(one.counted for one in step.body)
            if turns.least > step.max_turns:
                message = f"this loop has {turns.least} turns and may take {step.max_turns}; raise its max_turns"
                yield Finding(step.line, "loop_limit", message)
            elif least > limits.steps_per_run:
                allowed = f"steps_per_run is {limits.steps_per_run}; raise it, or use run_flow with each"
                yield Finding(step.line, "step_limit", f"this loop takes at least {least} steps, and {allowed}")
        elif isinstance(step, Emit | RunFlow) and (why := _past_fan_out(step, times, limits.fan_out)):
            advice = "run_flow with 'each' and 'concurrency' takes a long list whole"
            yield Finding(step.line, "fan_out", f"{why}; {advice}")
        for body in step.bodies().values():
            yield from _check(body, inner, limits)


def _past_fan_out(step: Emit | RunFlow, times: _Count, fan_out: int) -> str | None:
    options = step.emit if isinstance(step, Emit) else step.run_flow
    if isinstance(step, RunFlow) and step.run_flow.concurrency:
        return None
    items = _length(options.each) if options.each else _Count(1, 1)
    if (sent := times.least * items.least) > fan_out:
        return f"this step sends {sent} messages in a run, and fan_out is {fan_out}"
    fails_instead = "fail" in (step.overflow, options.overflow) or (isinstance(step, RunFlow) and step.run_flow.wait)
    if times.most * items.most > fan_out and not fails_instead:
        what = "'each'" if options.each else "this step, in its loop,"
        return f"if {what} sends more than {fan_out} messages, fan_out drops the rest unless it says 'overflow: fail'"
    return None
