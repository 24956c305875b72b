"""Finds messages that lead nowhere, or back to their sender. The work is in proportion to the number of flows."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from ...data.errors import suggest
from ...settings.limits import Limits
from ...settings.workspace import Settings
from ...steps.base import Step
from ...steps.send import Emit, RunFlow
from ..flow import Flow
from ..wiring import Wiring, describe_cycle, fixed_target
from .cycles import Groups
from .finding import Finding

_Node = tuple[str, str]
"""A flow or an event. With the event between them, many senders and many listeners need not be paired."""
_SENDING = ("emit", "run_flow", "http", "status")
_LARGEST_DESCRIBED = 30
_MOST_SUGGESTIONS = 20  # each compares a name with all others


class Wires:
    def __init__(self, flows: Iterable[Flow]) -> None:
        self._flows = flows
        self._groups = Groups(self._following)
        self._suggestions: dict[_Node, str] = {}

    @cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self._flows)

    @cached_property
    def _listeners(self) -> dict[str, list[str]]:
        listeners: dict[str, list[str]] = {}
        for flow in self._wiring.flows.values():
            for event in flow.on.event:
                listeners.setdefault(event, []).append(flow.name)
        return listeners

    def check(self, flow: Flow, limits: Limits) -> Iterator[Finding]:
        if flow.on.failure or any(step.kind in _SENDING for step in flow.all_steps()):
            yield from self._loose_ends(flow)
            yield from self._cycle(flow, limits)

    def local_children(self, flow: Flow, settings: Settings) -> Iterator[Finding]:
        for step in flow.all_steps() if flow.is_replicated(settings) else ():
            child = self._wiring.flows.get(fixed_target(step) or "") if isinstance(step, RunFlow) else None
            if child and not child.is_replicated(settings):
                why = "so its runs are lost with their host, and a parent that waits for one does not go on"
                yield Finding(step.line, "not_replicated", f"{child.name} is not replicated, {why}")

    def _loose_ends(self, flow: Flow) -> Iterator[Finding]:
        for failure in flow.on.failure:
            if not any(map(failure.matches, self._wiring.flows)):
                advice = self._suggest(("flow", failure.flow), self._wiring.flows)
                yield Finding(failure.line, "no_flow", f"no flow matches '{failure.flow}'{advice}")
        for step in flow.all_steps():
            if (target := fixed_target(step)) is None:
                continue
            if isinstance(step, Emit) and target not in self._listeners:
                advice = self._suggest(("event", target), self._listeners)
                yield Finding(step.line, "no_listener", f"no flow listens for the event '{target}'{advice}")
            elif not isinstance(step, Emit) and target not in self._wiring.flows:
                advice = self._suggest(("flow", target), self._wiring.flows)
                yield Finding(step.line, "no_flow", f"there is no flow '{target}'{advice}")

    def _suggest(self, missing: _Node, known: Collection[str]) -> str:
        if missing not in self._suggestions and len(self._suggestions) < _MOST_SUGGESTIONS:
            self._suggestions[missing] = suggest(missing[1], known)
        return self._suggestions.get(missing, "")

    def _cycle(self, flow: Flow, limits: Limits) -> Iterator[Finding]:
        group = self._groups.of(("flow", flow.name))
        first = next((step for step in flow.all_steps() if group.intersection(self._reached(flow.name, step))), None)
        by_failure = flow.on.failure and group.intersection(self._following(("flow", flow.name)))
        if not (first or by_failure):
            return
        line = first.line if first else flow.on.failure[0].line
        if len(group) > _LARGEST_DESCRIBED:
            yield Finding(line, "cycle", "this closes a cycle among many flows; see that a condition ends it")
            return
        members = (self._wiring.flows[name] for kind, name in sorted(group) if kind == "flow")
        cycle = Wiring(members).cycle_through(flow.name)
        # A call to a webhook begins a new chain of hops.
        by_http = any(wire.step and wire.step.kind == "http" for wire in cycle)
        end = (
            "the flow pauses itself at runs_per_minute" if by_http else f"messages are dropped after {limits.hops} hops"
        )
        message = f"this closes a cycle: {describe_cycle(cycle)}; unless a condition ends it, {end}"
        yield Finding(cycle[0].step.line if cycle[0].step else line, "cycle", message)

    def _reached(self, flow: str, step: Step) -> list[_Node]:
        if isinstance(step, Emit):
            return [("event", fixed_target(step) or "")]
        return [("flow", wire.receiver) for wire in self._wiring.leaving(flow, step)] if step.kind in _SENDING else []

    def _following(self, node: _Node) -> list[_Node]:
        kind, name = node
        if kind == "event":
            return [("flow", listener) for listener in self._listeners.get(name, [])]
        by_steps = [reached for step in self._wiring.flows[name].all_steps() for reached in self._reached(name, step)]
        return by_steps + [("flow", wire.receiver) for wire in self._wiring.on_failure(name)]
