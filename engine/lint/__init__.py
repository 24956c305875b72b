"""Warnings: what is allowed in a flow, and is probably a mistake."""

import re
from collections.abc import Callable, Iterator

from ..document import Problem
from ..errors import suggest
from ..flow import Flow
from ..limits import Limits
from ..steps.send import Emit
from ..wiring import Wiring, describe_cycle, fixed_target
from .loops import loops_past_limits
from .reads import impossible_reads

_BARE_PATH = re.compile(r"(?:input|trigger|vars|steps)(?:\.\w+)+(?<!\.csv|\.txt|\.xml|\.pdf)(?<!\.json)")


def warnings(flow: Flow, limits: Limits, wiring: Wiring, is_set: Callable[[str], bool]) -> list[Problem]:
    """`is_set` tells whether a secret has a value."""
    found = (
        *_loose_ends(flow, limits, wiring),
        *impossible_reads(flow),
        *loops_past_limits(flow, limits),
        *_missing_secrets(flow, is_set),
        *_forgotten_braces(flow),
    )
    return [Problem(line, message, severity="warning") for line, message in sorted(set(found))]


def _loose_ends(flow: Flow, limits: Limits, wiring: Wiring) -> Iterator[tuple[int, str]]:
    for step in flow.all_steps():
        if (target := fixed_target(step)) is None or wiring.leaving(flow.name, step):
            continue
        if isinstance(step, Emit):
            heard = (event for other in wiring.flows.values() for event in other.on.event)
            yield step.line, f"no flow listens for the event '{target}'{suggest(target, heard)}"
        else:
            yield step.line, f"there is no flow '{target}'{suggest(target, wiring.flows)}"
    if cycle := wiring.cycle_through(flow.name):
        # A call to a webhook begins a new chain of hops.
        by_http = any(wire.step.kind == "http" for wire in cycle)
        end = (
            "the flow pauses itself at runs_per_minute" if by_http else f"messages are dropped after {limits.hops} hops"
        )
        yield cycle[0].step.line, f"this closes a cycle: {describe_cycle(cycle)}; unless a condition ends it, {end}"


def _missing_secrets(flow: Flow, is_set: Callable[[str], bool]) -> Iterator[tuple[int, str]]:
    for name, line in flow.secrets.items():
        if not is_set(name):
            yield line, f"the secret {name} is not set here; give the daemon FUSEWAY_SECRET_{name}"


def _forgotten_braces(flow: Flow) -> Iterator[tuple[int, str]]:
    for step in flow.all_steps():
        for _, template in step.templates():
            source = template.source
            for text in source.values() if isinstance(source, dict) else [source]:
                # Where a bare expression is allowed, the template reads something.
                if isinstance(text, str) and _BARE_PATH.fullmatch(text) and (template.constant or text is not source):
                    yield step.line, f"'{text}' is plain text here; for its value, write \"{{{{ {text} }}}}\""
