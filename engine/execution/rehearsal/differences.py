"""Puts into words how two replays of one run differ."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...data.values import Json, dump_json
from ...runtime.world import Outcome
from ...steps.base import Step
from .world import Effect, Key

_ABSENT = object()
_MOST_SHOWN = 80


class Finding(NamedTuple):
    """Those with the same kind, step and field are one group in the report."""

    kind: str
    message: str
    step: str | None = None
    field: str | None = None
    doubtful: bool = False
    """It comes after a changed request, whose recorded reply may not be the one that it would get."""


def name(step: Step) -> str:
    return f"`{step.id}`" if step.id else f"`{step.kind}` on line {step.line}"


def of_effects(
    old: dict[Key, Effect], new: dict[Key, Effect], unordered: Collection[int], *, whole: bool
) -> Iterator[Finding]:
    """`unordered` has the `id()` of each step that runs beside others. `whole` is whether the new replay ended."""
    doubtful = False
    for key, (step, request) in new.items():
        if key not in old:  # only a wait needs no recording
            yield Finding("added", f"{name(step)} would now wait", step.label, None, doubtful)
            continue
        verb, changed = "wait with" if step.kind == "wait" else "send", False
        for path, before, after in _changes(old[key].request, request, ()):
            what = _instead(path[1:] if path[1:] and path[0] == "json" else path, before, after)
            yield Finding("request", f"{name(step)} would {verb} {what}", step.label, _field(path), doubtful)
            changed = True
        doubtful |= changed
    fixed = {key for key in old.keys() & new.keys() if all(id(one[key].step) not in unordered for one in (old, new))}
    for was, now in zip(filter(fixed.__contains__, old), filter(fixed.__contains__, new), strict=True):
        if was != now:
            step = new[now].step
            yield Finding("order", f"{name(step)} would now come before {name(new[was].step)}", step.label)
            break
    for key, (step, _) in old.items() if whole else ():
        if key not in new:
            yield Finding("left_out", f"{name(step)} would no longer happen", step.label, None, doubtful)


def of_outcomes(old: Outcome, new: Outcome, failed: Step | None, *, same_step: bool) -> Iterator[Finding]:
    if new.error:
        code, where = new.error["code"], name(failed) if failed else "its start"
        if not (old.error and same_step and old.error["code"] == code):
            message = f"it would now fail at {where} with {code}: {_cut(new.error['message'], 300)}"
            yield Finding("fails", message, new.error["step"], code)
    elif old.error:
        verb = "continue as new" if new.status == "continued" else "complete"
        yield Finding("completes", f"it would now {verb}, not fail with {old.error['code']}", old.error["step"])
    elif new.status == "continued":
        yield Finding("output", "it would now continue as new, not complete", None)
    else:
        for path, before, after in _changes(old.output, new.output, ()):
            yield Finding("output", f"it would return {_instead(path, before, after)}", None, _field(path))


def _changes(old: Json, new: Json, path: tuple[Json, ...]) -> Iterator[tuple[tuple[Json, ...], Json, Json]]:
    if old is new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from _changes(before, after, (*path, index))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def _field(path: tuple[Json, ...]) -> str:
    return _cut(".".join("*" if isinstance(part, int) else str(part) for part in path))


def _instead(path: tuple[Json, ...], before: Json, after: Json) -> str:
    field = _cut(".".join(map(str, path)))
    if before is _ABSENT:
        return f"{field} {_cut(dump_json(after))}, which is new"
    if after is _ABSENT:
        return f"no {field}, which was {_cut(dump_json(before))}"
    old, new = dump_json(before), dump_json(after)
    if max(len(old), len(new)) > _MOST_SHOWN:  # show the part that differs
        alike = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
        if alike > 40:
            old, new = f"…{old[alike - 20 :]}", f"…{new[alike - 20 :]}"
    return f"{field} {_cut(new)}, not {_cut(old)}".lstrip()


def _cut(text: str, most: int = _MOST_SHOWN) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
