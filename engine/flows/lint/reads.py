"""Finds reads of `vars`, `steps` and `config` that can never have a value."""

import re
from collections.abc import Collection, Iterator

from ...data.errors import suggest
from ...steps.assign import Set
from ...steps.base import Step
from ...steps.leave import Jump
from ...steps.loop import Loop
from ..flow import Flow
from .finding import Finding

Name = tuple[str, str]
"""Such as ("vars", "total")."""
_ANY_VARIABLE = ("vars", "")
_ASKS_FOR_CONFIG = re.compile(
    r"""config(?:\.(\w+)|\[\\?['"]([\w .-]+)\\?['"]\])[\w.]*+\s+is\s+(?:not\s+)?(?:un)?defined"""
    r"""|['"]([\w .-]+)\\?['"]\s+(?:not\s+)?in\s+config\b"""
)
_MOST_SUGGESTIONS = 20


def impossible_reads(flow: Flow) -> Iterator[Finding]:
    return _Reader(flow).check(flow.steps, set())


def missing_config(flow: Flow, config: Collection[str]) -> Iterator[Finding]:
    """A flow that asks anywhere whether a key is there is trusted to act on the answer."""
    if missing := [key for key in flow.needed_config if key not in config]:
        sources = (str(template.source) for _, template in flow.by_path.values())
        asked = {"".join(groups) for source in sources for groups in _ASKS_FOR_CONFIG.findall(source)}
        for count, key in enumerate(key for key in missing if key not in asked):
            advice = (count < _MOST_SUGGESTIONS and suggest(key, config)) or "; add it, or give the read a default()"
            yield Finding(flow.needed_config[key], "no_config", f"the settings have no '{key}' under 'config'{advice}")


def _own(step: Step) -> set[Name]:
    names = {("steps", step.id)} if step.id else set()
    if isinstance(step, Set):
        names |= {("vars", name) for name in (step.values.source if isinstance(step.values.source, dict) else [""])}
    return names


def _hides(step: Step, name: Name) -> bool:
    return step.kind == "try" or (name[0] == "vars" and step.runs_side_by_side())


class _Reader:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._makers = {name: step for step in reversed(list(flow.all_steps())) for name in _own(step)}
        self._jumped_to = {step.target for step in flow.all_steps() if isinstance(step, Jump)}
        self._left_behind: dict[str, set[Name]] = {}

    def _leaves(self, steps: list[Step]) -> set[Name]:
        """What these steps may leave for those that follow."""
        for step in steps:
            if step.place not in self._left_behind:
                inner = (name for body in step.bodies().values() for name in self._leaves(body))
                self._left_behind[step.place] = _own(step) | {name for name in inner if not _hides(step, name)}
        return set().union(*(self._left_behind[step.place] for step in steps))

    def check(self, steps: list[Step], before: set[Name]) -> Iterator[Finding]:
        possible, jumped = set(before), False
        for index, step in enumerate(steps):
            if step.id in self._jumped_to and not jumped:
                possible |= self._leaves(steps[index:])
                jumped = True
            inside = possible
            if isinstance(step, Loop) and not step.runs_side_by_side():
                inside = possible | self._leaves(step.body)  # from the turn before
            yield from self._check_own(step, inside if step.kind == "while" else possible)
            for body in step.bodies().values():
                yield from self.check(body, inside)
            possible |= self._leaves([step])
            yield from self.check(step.undo, possible)

    def _check_own(self, step: Step, possible: set[Name]) -> Iterator[Finding]:
        for root, *rest in {path for _, template in step.templates() for path in template.reads}:
            may_be_any = root == "vars" and _ANY_VARIABLE in possible
            if root in ("vars", "steps") and rest and (root, rest[0]) not in possible and not may_be_any:
                why = self._why((root, rest[0]), step)
                yield Finding(step.line, "no_value", f"{root}.{rest[0]} has no value here: {why}")

    def _why(self, name: Name, reader: Step) -> str:
        if (maker := self._makers.get(name)) is None:
            advice = suggest(name[1], (other for root, other in self._makers if root == name[0]))
            return ("no step sets it" if name[0] == "vars" else "no step has that id") + advice
        for around in self._flow.all_steps():
            holds_maker, holds_reader = (step.place.startswith(f"{around.place}.") for step in (maker, reader))
            if holds_maker and not holds_reader and _hides(around, name):
                way_out = f"steps.{around.id or 'ID'}" + (".output" if around.kind == "try" else "")
                return f"it stays inside the '{around.kind}' on line {around.line}; pass it out as {way_out}"
        if maker is reader:
            return "this step is the one that gives it"
        return f"the step that gives it, on line {maker.line}, cannot have ended before this one"
