"""Finds, for each step of a new version, the step of an older one that it stands for."""

from collections.abc import Callable, Hashable
from difflib import SequenceMatcher

from ...flows.flow import Flow
from ...steps.base import Step

Trait = Callable[[Step], Hashable]


def counterparts(old: Flow, new: Flow, text: Trait | None = None, kind: Trait | None = None) -> dict[str, Step]:
    """By the new step's place. Steps are matched by id, then by being unchanged, then by kind and surroundings."""
    before, after = list(old.all_steps()), list(new.all_steps())
    found: dict[str, Step] = {}
    taken: set[str] = set()

    def pair(was: Step, step: Step) -> None:
        found[step.place] = was
        taken.add(was.place)

    def align(trait: Trait) -> None:
        """Those that are matched already hold the others in place."""
        left = [was.place if was.place in taken else trait(was) for was in before]
        right = [found[step.place].place if step.place in found else trait(step) for step in after]
        for start, new_start, size in SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks():
            for offset in range(size):
                pair(before[start + offset], after[new_start + offset])

    def anywhere(trait: Trait) -> None:
        free: dict[Hashable, list[Step]] = {}
        for was in before:
            if was.place not in taken:
                free.setdefault(trait(was), []).append(was)
        for step in after:
            if step.place not in found and (key := trait(step)) and free.get(key):
                pair(free[key].pop(0), step)

    anywhere(lambda step: step.id and (step.kind, step.id))
    align(text or _text)
    anywhere(text or _text)
    align(kind or (lambda step: (step.kind, step.id)))
    for step in after:  # all undos look alike, so each goes with its step
        if step.kind == "undo":
            owner = found.get(step.place.removesuffix(".undo"))
            found.pop(step.place, None)
            if owner and owner.undo:
                found[step.place] = old.by_place[f"{owner.place}.undo"]
    return found


def _text(step: Step) -> Hashable:
    function = getattr(getattr(step, "options", None), "call", None)
    return step.kind, repr([function, *((keys, template.source) for keys, template in step.templates())])


def side_by_side(flow: Flow) -> set[str]:
    """The places of the steps whose order is not fixed."""
    around = tuple(f"{step.place}." for step in flow.all_steps() if step.runs_side_by_side())
    return {place for place in flow.by_place if place.startswith(around)}
