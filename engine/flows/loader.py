"""Turns a flow's text into a Flow, checking what no single key can check for itself."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..data.errors import suggest
from ..data.values import pack
from ..expressions import Template
from ..expressions.blocks import Blocks
from ..reading.document import Document, InvalidDocument, Path, Problem, read_document
from ..reading.model import Model, read_model, read_name
from ..settings.workspace import Settings
from ..steps.assign import Set
from ..steps.base import Step
from ..steps.call import CallStep
from ..steps.continue_as_new import ContinueAsNew
from ..steps.fetch import Trigger
from ..steps.leave import EndTurn, Fail, Jump, Return
from ..steps.loop import RUN_NAMES, Loop
from ..steps.send import RunFlow
from ..triggers.device import Device
from ..triggers.registry import Triggers
from .flow import Flow
from .undo import Undo

_MESSAGE_NAMES = frozenset({"input", "trigger", "config"})


@dataclass(frozen=True)
class Site:
    """Where a flow is to be deployed. These rules can change, so a stored version is not held to them."""

    settings: Settings
    beyond_loopback: bool = False
    settings_known: bool = True
    joined: bool = True
    """False for a running host that started without a cluster, whatever the settings say now."""


def load_flow(source: str, default_name: str, site: Site | None = None) -> Flow:
    """Raises InvalidDocument, with every problem found."""
    document = read_document(source)
    if document.value is None:
        raise InvalidDocument(Problem(1, "the file is empty; a flow needs 'steps'"))
    flow = read_model(Flow, document)
    flow.name_line, flow.names_itself = document.line(("name",)), bool(flow.name)
    flow.numbers = {path: (document.line(path), written) for path, written in document.numbers.items()}
    linker = _Linker(flow, document)
    try:
        flow.name = flow.name or read_name(default_name)
    except ValueError as error:
        linker.refuse((), f"{error}; rename the file or add 'name:'")
    linker.link()
    if site:
        linker.check_against(site)
    if linker.problems:
        raise InvalidDocument(*sorted(linker.problems, key=lambda problem: problem.line))
    versioned = sorted((key, value) for key, value in document.value.items() if key not in ("limits", "name"))
    flow.fingerprint = hashlib.sha256(pack(versioned)).hexdigest()
    return flow


def _misfits(flow: Flow, site: Site) -> Iterator[tuple[Step | None, Path, str]]:
    """What the site does not allow, each with its path inside a step, or else inside the file."""
    most = site.settings.limits_of(flow.limits).call_attempts
    for name in site.settings.locked(flow.limits):
        allowed = f"{getattr(site.settings.limits, name):,}".removesuffix(".0")
        yield None, ("limits", name), f"{name}: the settings lock this at {allowed}; a flow may only tighten it"
    if flow.durability == "replicated" and site.settings_known and not (site.settings.cluster and site.joined):
        yield None, ("durability",), "'durability: replicated' needs a host that started with the setting 'cluster'"
    for step in flow.all_steps():
        for why in step.check(site.settings) if site.settings_known else ():
            yield step, (step.kind,), why
        if isinstance(step, CallStep) and step.options.retry and step.options.retry.attempts > most:
            message = f"attempts: retry may ask for at most {most}, the limit call_attempts"
            yield step, (step.kind, "retry", "attempts"), message
    for path, inbound in flow.on.inbound() if site.beyond_loopback else ():
        if not inbound.auth and (not isinstance(inbound, Device) or inbound.takes_http(beyond_loopback=True)):
            message = f"this host listens beyond loopback, so the {path[1]} needs 'auth'; 'auth: none' leaves it open"
            yield None, path, message


def would_load_as(flow: Flow, default_name: str, site: Site) -> bool:
    """Whether `load_flow` would give this flow again for the text that it came from."""
    return not flow.unloadable and (flow.names_itself or flow.name == default_name) and not any(_misfits(flow, site))


def stand_in(source: str, name: str, why: InvalidDocument) -> Flow:
    """For a stored flow that no longer loads: no steps, and whatever else of it can still be read."""
    try:
        written = read_document(source).value
        on = {key: one for key, one in Triggers.expand(written.get("on")).items() if key in Triggers.written_keys()}
        flow = read_model(Flow, Document(written | {"steps": [], "on": on}, {}))
    except (InvalidDocument, AttributeError, ValueError):
        flow = Flow.model_validate({"steps": []})
    flow.name, flow.unloadable = name, str(why)
    return flow


@dataclass(frozen=True)
class _Surroundings:
    names: frozenset[str] = RUN_NAMES | {"config"}
    jump_targets: frozenset[str] = frozenset()
    in_loop: bool = False
    in_concurrent_turn: bool = False
    side_by_side: Step | None = None
    depth: int = 0
    in_undo: bool = False


class _Linker:
    def __init__(self, flow: Flow, document: Document) -> None:
        self.problems: list[Problem] = []
        self._flow, self._document = flow, document
        self._lines_by_id: dict[str, int] = {}
        self._variables: set[str] = set()
        self._paths: dict[str, Path] = {}

    def refuse(self, path: Path, message: str) -> None:
        self.problems.append(Problem(self._document.line(path), message))

    def link(self) -> None:
        flow = self._flow
        self._link_steps(flow.steps, ("steps",), _Surroundings())
        for trigger in flow.on.fetching:
            self._link_trigger(trigger, trigger.kind, ("on",), trigger.names)
            if source := trigger.source():
                self._link_trigger(source, f"{trigger.kind}.{source.kind}", ("on", trigger.kind), Trigger.names)
            if getattr(trigger.options, "feed", None):
                flow.helpers["feed"] = trigger.line
        flow.runs_python = any(step.calls_functions for step in flow.all_steps())
        flow.responds = any(step.kind == "respond" for step in flow.all_steps())
        flow.needs_home = (
            bool(flow.host or flow.key or flow.batch or flow.expect_every or flow.on.timer)
            or any(step.needs_home for step in flow.all_steps())
            or any(isinstance(step, RunFlow) and step.run_flow.identity for step in flow.all_steps())
            or any(schedule.overlap == "queue" for schedule in flow.on.schedule)
        )
        if flow.key:
            self._check_template(flow.key, ("key",), _MESSAGE_NAMES)
        for name, template in (flow.labels or {}).items():
            self._check_template(template, ("labels", name), _MESSAGE_NAMES)
        if flow.batch and flow.batch.by:
            self._check_template(flow.batch.by, ("batch", "by"), _MESSAGE_NAMES)
        for failure in flow.on.failure:
            failure.line = self._document.line(("on", "failure"))
        for path, inbound in flow.on.inbound():
            if inbound.auth:
                self._check_names(inbound.auth, (*path, "auth"), frozenset({"secrets"}))
            if isinstance(inbound.identity, Template):
                self._check_template(inbound.identity, (*path, "identity"), _MESSAGE_NAMES)

    def _link_trigger(self, step: Step, place: str, path: Path, names: frozenset[str]) -> None:
        step.place, step.line = place, self._document.line((*path, step.kind))
        self._flow.by_place[place], self._paths[place] = step, path
        self._check_names(step, path, names)

    def check_against(self, site: Site) -> None:
        for step, path, message in _misfits(self._flow, site):
            self.refuse((*self._paths[step.place], *path) if step else path, message)

    def _link_steps(self, steps: list[Step], path: Path, around: _Surroundings) -> None:
        around = replace(around, jump_targets=around.jump_targets | {step.id for step in steps if step.id})
        for index, step in enumerate(steps):
            here = (*path, index)
            step.place, step.line, step.depth = ".".join(map(str, here[1:])), self._document.line(here), around.depth
            self._flow.by_place[step.place], self._paths[step.place] = step, here
            self._check_step(step, here, around)
            inside = replace(around, depth=around.depth + 1)
            if step.runs_side_by_side():
                inside = replace(inside, jump_targets=frozenset(), in_loop=False, side_by_side=step)
            if isinstance(step, Loop):
                inside = replace(inside, names=inside.names | step.own_names(), in_loop=True)
                inside = replace(inside, in_concurrent_turn=step.runs_side_by_side())
            for keys, body in step.bodies().items():
                self._link_steps(body, (*here, *keys), inside)
            if step.undo:
                self._link_undo(step, (*here, "undo"), around)

    def _link_undo(self, step: Step, path: Path, around: _Surroundings) -> None:
        if around.in_undo:
            self.refuse(path, "a step inside an 'undo' is never undone, so it cannot have an 'undo' of its own")
        elif isinstance(step, Jump | EndTurn | Return | ContinueAsNew | Fail):
            self.refuse(path, f"'{step.kind}' leaves nothing to undo; put 'undo' on the step that has the effect")
        undo = Undo.model_construct(undo=step.undo, description=f"of {step.label}")
        undo.place, undo.line, undo.depth = f"{step.place}.undo", self._document.line(path), around.depth
        self._flow.by_place[undo.place], self._paths[undo.place], self._flow.undoes = undo, path, True
        self._link_steps(step.undo, path, _Surroundings(around.names | {"undo"}, depth=around.depth + 1, in_undo=True))

    def _check_step(self, step: Step, path: Path, around: _Surroundings) -> None:
        if step.id in self._lines_by_id:
            self.refuse((*path, "id"), f"the id '{step.id}' is already used on line {self._lines_by_id[step.id]}")
        elif step.id:
            self._lines_by_id[step.id] = self._document.line((*path, "id"))
        names = around.names | ({"secrets"} if step.reads_secrets else {"loop"} if step.kind == "while" else set())
        self._check_names(step, path, names)
        if isinstance(step, Set) and isinstance(step.values.source, dict):
            self._variables.update(step.values.source)
        at_key = (*path, step.kind)
        if step.kind == "respond" and self._flow.batch:
            self.refuse(
                at_key, "'respond' answers one sender, and a batch has many; respond in a flow that emits to this one"
            )
        if isinstance(step, Jump) and step.target not in around.jump_targets:
            advice = suggest(step.target, around.jump_targets)
            advice = advice or ("; a jump cannot leave steps that run side by side" if around.side_by_side else "")
            advice = advice or ("; a jump cannot leave an 'undo'" if around.in_undo else "")
            self.refuse(at_key, f"no step in this list or one around it has the id '{step.target}'{advice}")
        elif isinstance(step, EndTurn) and not around.in_loop:
            self.refuse(at_key, f"'{step.kind}' stands only inside a loop")
        elif step.kind == "break" and around.in_concurrent_turn:
            self.refuse(at_key, "'break' cannot end turns that run side by side; 'continue' ends one")
        elif isinstance(step, Return | ContinueAsNew) and around.in_undo:
            self.refuse(at_key, f"'{step.kind}' cannot stand in an 'undo'; the run ends with the error that led to it")
        elif isinstance(step, Return | ContinueAsNew) and around.side_by_side:
            self.refuse(at_key, f"'{step.kind}' cannot leave steps that run side by side")
        elif isinstance(step, ContinueAsNew) and self._flow.batch:
            self.refuse(at_key, "'continue_as_new' gives one input, and a flow with 'batch' takes a list of messages")

    def _check_names(self, model: Model, path: Path, names: frozenset[str]) -> None:
        for keys, template in model.templates():
            of_an_item = {"item"} if keys == ("run_flow", "identity") else set()
            self._check_template(template, (*path, *keys), names | of_an_item)

    def _check_template(self, template: Template, at: Path, names: frozenset[str]) -> None:
        self._flow.by_path[at] = self._document.line(at), template
        for helper in sorted(template.helpers):
            self._flow.helpers.setdefault(helper, self._document.line(self._mention(helper, at)))
        for root, *rest in sorted(template.reads):
            path = (*at, template.lines[root, *rest]) if isinstance(template, Blocks) else at
            if root == "secrets" and root in names:
                self._flow.secrets.setdefault(rest[0], self._document.line(self._mention(rest[0], path)))
            elif root == "secrets":
                self.refuse(path, "secrets are allowed only in calls, such as http and python, and in a trigger's auth")
            elif root == "config" and root in names:
                self._flow.config.setdefault(rest[0] if rest else "", self._document.line(self._mention(root, path)))
                if rest and (root, *rest) in template.needs:
                    self._flow.needed_config.setdefault(rest[0], self._document.line(self._mention(rest[0], path)))
            elif root not in names:
                advice = suggest(root, names) or f"; an expression here can use {', '.join(sorted(names))}"
                advice = f"; a variable is read as vars.{root}" if root in self._variables else advice
                if dashed := self._dashed_key(root, template):
                    advice = f"; '-' subtracts, so write ['{dashed}'] in place of .{dashed}"
                self.refuse(self._mention(root, path), f"unknown name '{root}'{advice}")

    @staticmethod
    def _dashed_key(name: str, template: Template) -> str | None:
        keys = re.findall(r"\.(\w+(?:-\w+)+)", str(template.source))
        return next((key for key in keys if name in key.split("-")[1:]), None)

    def _mention(self, name: str, path: Path) -> Path:
        """The innermost value under `path` that holds `name`, for the sake of its line."""
        value = self._document.value
        try:
            for key in path:
                value = value[key]
        except (LookupError, TypeError):  # written in a shorthand
            return path
        while isinstance(value, dict | list):
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            key, value = next(((k, v) for k, v in parts if name in str(v) and "{{" in str(v)), ("", None))
            path = (*path, key)
        return path
