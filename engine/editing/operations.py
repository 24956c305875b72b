"""What the builder can do to a flow: a text and an operation go in, and a text comes out."""

import re
from collections.abc import Container
from itertools import count
from typing import Literal, get_origin

from pydantic import BaseModel, ConfigDict

from ..data.values import Json
from ..reading.document import Path
from ..triggers.registry import Triggers
from . import outline
from .outline import as_map, field_of, kind_of_step, options_model, step_model, steps_in, trigger_model, triggers_in
from .source import CannotEdit, Piece, Source, at

_BOM = "\ufeff"
_STARTS_AS: dict[str, Json] = {"parallel": {"branch_1": [], "branch_2": []}, "set": {}, "label": {}, "try": []}


class Operation(BaseModel):
    """`path` names a step or a trigger. `to` is a list of steps and a position in it, as they are before the edit."""

    model_config = ConfigDict(extra="forbid")

    op: Literal[
        "add_trigger", "insert", "move", "copy", "delete", "add_branch", "add_handler", "rename", "set", "remove"
    ]
    path: Path = ()
    to: Path = ()
    kind: str = ""
    key: Path = ()
    """Below `path`, as if no shorthand were used."""
    value: Json = None


def read_source(text: str) -> Source:
    text = text.removeprefix(_BOM)
    source = Source(text if not text or text.endswith("\n") else text + ("\r\n" if "\r\n" in text else "\n"))
    if not isinstance(source.value, dict | None):
        raise CannotEdit("a flow is a map with keys such as 'on' and 'steps'")
    return source


def edit(text: str, *operations: Operation) -> tuple[str, Path]:
    """Gives the new text, and where the thing that was edited now is. Raises CannotEdit or InvalidDocument."""
    source = read_source(text)
    place: Path = ()
    for operation in operations:
        source, place = _apply(source, operation)
    new = source.text
    if text.removeprefix(_BOM) and not text.endswith("\n"):
        bare = new.removesuffix(source.newline)
        new = bare if Source(bare).value == source.value else new  # a text after | owns its line's end
    return _BOM * text.startswith(_BOM) + new, place


def _apply(source: Source, operation: Operation) -> tuple[Source, Path]:
    op, path, to = operation.op, operation.path, operation.to
    steps, triggers = steps_in(at(source.value, ("steps",))), triggers_in(at(source.value, ("on",)))
    ids = {str(as_map(step).get("id")) for step in steps.values()}
    if op == "add_trigger":
        return _add_trigger(source, operation.kind)
    if op in ("insert", "move", "copy"):
        if to[:-1] not in dict(outline.lists_of_steps(at(source.value, ("steps",)))):
            raise CannotEdit("a step can go only into a list of steps")
        if op == "insert":
            return _insert(source, to, Piece.of(_new_step(operation.kind, ids))), to
    if path in triggers and op == "delete":
        return _delete_trigger(source, path), ("on",)
    if path not in steps and not (path in triggers and op in ("set", "remove")):
        raise CannotEdit(f"the flow has no step at {'.'.join(map(str, path))[:200]}")
    if op == "move":
        return _move(source, path, to)
    if op == "copy":
        return _renamed(_insert(source, to, source.piece(path)), to, ids), to
    if op == "delete":
        return source.remove(path), path
    if op == "rename":
        return source.rename((*path, *operation.key), str(operation.value)), path
    if op == "add_handler":
        return _add_handler(source, path, ids)
    if op == "add_branch":
        if not isinstance(branches := at(steps[path], ("parallel",)), dict):
            raise CannotEdit("only a parallel step has branches")
        return source.put((*path, "parallel", _fresh("branch", branches)), []), path
    return _set_or_remove(source, operation), path


def _set_or_remove(source: Source, operation: Operation) -> Source:
    path, keys, setting = operation.path, operation.key, operation.op == "set"
    if not keys and (path[0] == "steps" or not setting):
        raise CannotEdit("name the key to change")
    if path[0] == "steps":
        source, model, names = _spelled_out(source, path), step_model(kind_of_step(at(source.value, path))), keys
    else:
        kind = triggers_in(at(source.value, ("on",)))[path][0]
        source, model, names = _trigger_spelled_out(source, path), trigger_model(kind), (kind, *keys)
    target = (*path, *keys)
    for depth, name in enumerate(names[:-1], len(target) - len(names) + 1):  # each shorthand on the way
        model, here = options_model(model, str(name)), target[:depth]
        written = at(source.value, here)
        if (full := outline.expanded(model, written)) != written:
            short = setting and here == target[:-1] and not isinstance(operation.value, dict)
            if short and outline.expanded(model, operation.value) == full | {target[-1]: operation.value}:
                return source.put(here, operation.value)  # it stays a shorthand
            source = source.put(here, full)
    if setting:
        return source.put(target, operation.value)
    shortest = len(path) + 1 + (path[0] == "steps")
    while len(target) > shortest and list(as_map(at(source.value, target[:-1]))) == [target[-1]]:
        target = target[:-1]  # an empty `retry` or `auth` would still mean something
    return source.remove(target)


def _add_handler(source: Source, path: Path, ids: set[str]) -> tuple[Source, Path]:
    """Puts an `if` after a `try`, for the steps that follow a failure."""
    if kind_of_step(step := at(source.value, path)) != "try":
        raise CannotEdit("only a try step catches a failure")
    if not (name := step.get("id")):
        source = source.put((*path, "id"), name := _fresh("try", ids))
    output = f"steps.{name}" if str(name).isidentifier() else f"steps['{name}']"
    after = _shifted(path, path, 1)
    return source.insert(after, Piece.of(_new_step("if", ids) | {"if": f"{output}.failed"})), after


def _fresh(stem: str, taken: Container[str]) -> str:
    stem = re.sub(r"_\d+$", "", stem)[:50]
    return next(name for number in count(1) if (name := f"{stem}_{number}") not in taken)


def _new_step(kind: str, ids: set[str]) -> Json:
    if not (model := step_model(kind)):
        raise CannotEdit(f"unknown step '{kind[:60]}'")
    own = {} if options_model(model, kind) else None if kind in outline.WORDS else _STARTS_AS.get(kind, "")
    step = {"id": _fresh(kind, ids), kind: own}
    return step | {str(keys[0]): [] for keys in outline.bodies(step) if keys in (("then",), ("do",))}


def _spelled_out(source: Source, path: Path) -> Source:
    """A step that is one word becomes a map."""
    step = at(source.value, path)
    return source.put(path, as_map(step)) if step in outline.WORDS else source


def _insert(source: Source, to: Path, piece: Piece) -> Source:
    return _spelled_out(source, to[:-2]).insert(to, piece)


def _shifted(path: Path, changed: Path, by: int) -> Path:
    """Where `path` leads once an item was put in or taken out at `changed`."""
    depth = len(changed) - 1
    if len(path) > depth and path[:depth] == changed[:depth] and int(path[depth]) >= int(changed[depth]):
        return (*path[:depth], int(path[depth]) + by, *path[depth + 1 :])
    return path


def _move(source: Source, path: Path, to: Path) -> tuple[Source, Path]:
    if to in (path, _shifted(path, path, 1)):
        return source, path
    if to[: len(path)] == path:
        raise CannotEdit("a step cannot move into itself")
    source, old = _insert(source, to, source.piece(path)), _shifted(path, to, 1)
    return source.remove(old, with_comments=True), _shifted(to, old, -1)


def _renamed(source: Source, path: Path, ids: set[str]) -> Source:
    """Gives a copy ids of its own, and points its expressions and jumps at them."""
    top = source.node(path[:-1]).entries[int(path[-1])].node
    if top.kind == "alias":
        raise CannotEdit(f"this step is the alias *{top.anchor}, so a copy could have no id of its own; edit the text")
    inside = {(*path, *keys[1:]): step for keys, step in steps_in([at(source.value, path)], ()).items()}
    names: dict[str, str] = {}
    for step in inside.values():
        if isinstance(old := as_map(step).get("id"), str):
            names[old] = _fresh(old, ids)
            ids.add(names[old])
    changes = {}
    for node in top.walk():
        if node.kind == "scalar":
            written = source.text[node.start : node.end]
            changes[node.start, node.end] = re.sub(
                r"(?<![\w.])(steps\.|steps\[['\"]+)(\w+(?:[\w-]*(?=['\"]+\]))?)",
                lambda found: found[1] + names.get(found[2], found[2]),
                written,
            )
    for place, step in inside.items():
        for key in ("id", "jump"):
            if isinstance(old := as_map(step).get(key), str) and old in names:
                node = source.node((*place, key))
                changes[node.start, node.end] = source.text[node.start : node.end].replace(old, names[old])
    source = source.spliced(None, *((start, end, new) for (start, end), new in changes.items()))
    if as_map(inside[path]).get("id"):
        return source
    return _spelled_out(source, path).put((*path, "id"), _fresh(kind_of_step(inside[path]), ids))


def _trigger_spelled_out(source: Source, path: Path) -> Source:
    word = at(source.value, path[:-1])
    return source.put(path[:-1], {word: {}}) if isinstance(word, str) else source


def _add_trigger(source: Source, kind: str) -> tuple[Source, Path]:
    if not (model := trigger_model(kind)):
        raise CannotEdit(f"unknown trigger '{kind[:60]}'")
    on, new = at(source.value, ("on",)), {} if options_model(model, kind) else ""
    present = any(kind == other for other, _ in triggers_in(on).values())
    if present and not (model is Triggers and get_origin(field_of(model, kind).annotation) is list):
        raise CannotEdit(f"a flow can have only one {kind} trigger")
    if isinstance(on, list):
        return source.insert(("on", len(on)), Piece.of({kind: new})), ("on", len(on), kind)
    path: Path = ("on", kind)
    source = _trigger_spelled_out(source, path)
    if not present:
        return source.put(path, new), path
    if not isinstance(written := at(source.value, path), list):
        node = source.node(path)
        if node.entries and not node.style:  # a dash before its lines keeps their comments
            lines = source.text[node.start : node.end]
            source = source.spliced(None, (node.start, node.end, "- " + re.sub(r"\n(?=[^\r\n])", "\n  ", lines)))
        else:
            source = source.put(path, [written])
    path = (*path, len(at(source.value, path)))
    return source.insert(path, Piece.of(new)), path


def _delete_trigger(source: Source, path: Path) -> Source:
    while len(path) > 1 and (isinstance(around := at(source.value, path[:-1]), str) or len(around) == 1):
        path = path[:-1]
    return source.remove(path)
