"""Which step of the new version stands for which, and the names from which their keys come."""

import hashlib
from collections.abc import Hashable
from functools import lru_cache

from ...data.values import Json
from ...expressions import Template
from ...flows.flow import Flow
from ...reading.model import Model
from ...records.journal import place_of
from ...steps.approval import Approval
from ...steps.base import InsideStep, Step
from ...steps.call import CallOptions, CallStep
from ...steps.memory import Memory
from ...steps.send import Send
from ...steps.wait import Wait
from ..rehearsal.matching import counterparts


def is_effect(step: Step) -> bool:
    return isinstance(step, CallStep | InsideStep | Send | Wait | Approval)


def is_harmless(step: Step) -> bool:
    """An effect that may happen again, or be forgotten."""
    return step.kind in ("lookup", "label") or (isinstance(step, Memory) and step.memory.get is not None)


def text_of(step: Step) -> str:
    """All that it says but its id, the steps inside it, and how patient its call is."""
    return repr((step.kind, _written(step)))


def _written(value: Json) -> Json:
    if isinstance(value, Model):
        owner = Step if isinstance(value, Step) else CallOptions if isinstance(value, CallOptions) else Model
        own = (name for name in type(value).model_fields if name not in owner.model_fields)
        return [_written(getattr(value, name)) for name in own]
    if isinstance(value, list):
        return [_written(item) for item in value if not isinstance(item, Step)]
    if isinstance(value, dict):
        return sorted((str(key), repr(_written(item))) for key, item in value.items())
    return _written(value.source) if isinstance(value, Template) else getattr(value, "written", value)


class Matching:
    def __init__(self, old: Flow, new: Flow) -> None:
        self.old, self.new = old, new
        self.text = lru_cache(None)(lambda is_new, place: text_of((new if is_new else old).by_place[place]))
        self.was = counterparts(old, new, text_of, _kind_unless_effect)
        self.now = {was.place: new.by_place[place] for place, was in self.was.items()}

    def changed(self, step: Step) -> bool:
        return self.text(True, step.place) != self.text(False, self.was[step.place].place)

    def moved(self, position: str) -> str | None:
        """Where a position of the old version is in the new one."""
        step = self.now.get(place := place_of(position))
        return step.place + position.removeprefix(place) if step else None

    def names(self, known: dict[str, str], old_version: int, version: int) -> dict[str, str]:
        """See `RunStart.names`. A step that is gone leaves its name behind, in case a rollback brings it back."""

        def name_of(was: Step) -> str:
            return known.get(was.place) or was.id or f"{old_version}:{was.place}"

        gone = {trait: name for trait, name in known.items() if trait.startswith(" ")}
        names = {to: name for position, name in known.items() if "#" in position and (to := self.moved(position))}
        for step in self.new.all_steps():
            was = self.was.get(step.place)
            # Not even its id will do for a new step: a different call may have had that.
            names[step.place] = name_of(was) if was else gone.pop(self._trait(True, step), f"{version}:{step.place}")
        left = (was for was in self.old.all_steps() if was.place not in self.now and is_effect(was))
        return names | gone | {self._trait(False, was): name_of(was) for was in left}

    def _trait(self, is_new: bool, step: Step) -> str:
        text = step.id or self.text(is_new, step.place)
        return f" {step.kind} {hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}"


def _kind_unless_effect(step: Step) -> Hashable:
    """A data step that was mended keeps its `uuid()` and `now()`. An effect is never guessed at."""
    return id(step) if is_effect(step) else (step.kind, step.id)
