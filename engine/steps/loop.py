"""`for` and `while`"""

from functools import partial
from typing import Annotated

from pydantic import Field, field_validator

from ..data.errors import StepError
from ..data.values import Json
from ..reading.document import Path
from ..reading.model import Condition, Identifier, ListValue, whole_number
from ..records.journal import BEGAN, TURN
from ..runtime.visit import Frame, Visit
from .base import Step, Steps, TurnEnded, expect
from .parallel import side_by_side

RUN_NAMES = frozenset({"input", "trigger", "vars", "steps", "run"})


class Loop(Step):
    has_body = True

    body: Steps = Field(alias="do")
    max_turns: Annotated[int, whole_number(1, 100_000)] = 100

    def bodies(self) -> dict[Path, list[Step]]:
        return {("do",): self.body}

    def own_names(self) -> set[str]:
        return {"loop"}

    def _too_many_turns(self) -> StepError:
        return StepError("loop_limit", f"the loop went past the {self.max_turns} turns allowed by its max_turns")

    async def _turn(self, visit: Visit, frame: Frame, index: int, own: dict[str, Json]) -> tuple[Json, bool]:
        """Gives the turn's last output, and whether it asked to end the loop."""
        inside = Frame({**frame.names, **own}, f"{frame.turns}{index + 1}.", frame.in_try, frame.finished)
        try:
            return await visit.execution.follow(self.body, inside), False
        except TurnEnded as ended:
            return ended.output, ended.last
        finally:
            frame.names.update(vars=inside.names["vars"], steps=inside.names["steps"])


def _about_turn(index: int) -> dict[str, Json]:
    return {"index": index + 1, "index0": index, "first": index == 0}


class For(Loop):
    kind = "for"

    items: ListValue = Field(alias="for")
    item_name: Identifier = Field("item", alias="as")
    concurrency: Annotated[int, whole_number(1, 1024)] | None = None

    @field_validator("item_name")
    @classmethod
    def _not_taken(cls, name: str) -> str:
        if name in RUN_NAMES | {"secrets", "loop"} or "-" in name:
            raise ValueError(f"'{name}' cannot name a loop's item; choose another word")
        return name

    def own_names(self) -> set[str]:
        return {"loop", self.item_name}

    async def perform(self, visit: Visit) -> Json:
        items = (visit.recorded(BEGAN) or visit.write(BEGAN, self._checked_items(visit))).value
        if self.concurrency:
            turns = [partial(self._turn_alone, visit, items, index) for index in range(len(items))]
            return await side_by_side(self, visit, turns, self.concurrency)
        outputs = []
        for index in range(len(items)):
            output, last = await self._turn(visit, visit.frame, index, self._names(items, index))
            outputs.append(output)
            if last:
                break
        return outputs

    def runs_side_by_side(self) -> bool:
        return self.concurrency is not None

    async def _turn_alone(self, visit: Visit, items: list[Json], index: int, frame: Frame) -> Json:
        return (await self._turn(visit, frame, index, self._names(items, index)))[0]

    def _checked_items(self, visit: Visit) -> list[Json]:
        items = expect(list, self.items.render(visit), "for")
        if len(items) > self.max_turns:
            raise self._too_many_turns()
        return items

    def _names(self, items: list[Json], index: int) -> dict[str, Json]:
        about = _about_turn(index) | {"length": len(items), "last": index == len(items) - 1}
        return {self.item_name: items[index], "loop": about}


class While(Loop):
    kind = "while"

    condition: Condition = Field(alias="while")

    async def perform(self, visit: Visit) -> Json:
        outputs: list[Json] = []
        while True:
            index = len(outputs)
            own = {"loop": _about_turn(index)}
            visit.begin_turn(index)
            visit.names = {**visit.frame.names, **own}
            if not visit.settle(self.condition, TURN if index else BEGAN, index):
                return outputs
            if index == self.max_turns:
                raise self._too_many_turns()
            output, last = await self._turn(visit, visit.frame, index, own)
            outputs.append(output)
            if last:
                return outputs
