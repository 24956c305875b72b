"""`parallel`"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from pydantic import Field

from ..data.errors import StepError, Unwound
from ..data.values import Json
from ..reading.document import Path
from ..reading.model import Identifier
from ..records.journal import BEGAN
from ..runtime.visit import Frame, Visit
from .base import Step, Steps


class Parallel(Step):
    kind = "parallel"
    has_body = True

    branches: dict[Identifier, Steps] = Field(alias="parallel")

    def bodies(self) -> dict[Path, list[Step]]:
        return {("parallel", name): steps for name, steps in self.branches.items()}

    def runs_side_by_side(self) -> bool:
        return True

    async def perform(self, visit: Visit) -> Json:
        if not visit.recorded(BEGAN):
            visit.write(BEGAN, None)
        branches = [partial(visit.execution.follow, steps) for steps in self.branches.values()]
        return dict(zip(self.branches, await side_by_side(self, visit, branches, len(branches)), strict=True))


async def side_by_side(
    step: Step, visit: Visit, branches: Sequence[Callable[[Frame], Awaitable[Json]]], at_once: int
) -> list[Json]:
    """Gives each branch's output, or raises the first failure in their order.

    Every branch runs even if one fails, so what happens does not depend on which was quicker.
    """
    todo = iter(enumerate(branches))
    before = visit.frame.names["steps"]
    outputs: list[Json] = [None] * len(branches)
    published: dict[int, dict[str, Json]] = {}
    failures: dict[int, StepError] = {}

    async def lane() -> None:
        for index, branch in todo:
            frame = visit.frame.fork()
            try:
                outputs[index] = await branch(frame)
            except StepError as failure:
                failures[index] = failure
            published[index] = frame.names["steps"]

    await visit.execution.branches.together([lane] * min(at_once, len(branches)))
    if failures:
        raise next((one for one in failures.values() if isinstance(one, Unwound)), failures[min(failures)])
    merged = dict(before)
    for index, own_ids in enumerate(_ids_by_branch(step, len(branches))):
        merged.update((name, output) for name, output in published[index].items() if name in own_ids)
    visit.frame.names["steps"] = merged
    return outputs


def _ids_by_branch(step: Step, branches: int) -> list[set[str | None]]:
    """The ids whose outputs each branch publishes. The turns of a loop share one body."""

    def ids_in(steps: list[Step]) -> set[str | None]:
        return {step.id for step in steps}.union(*(ids_in(body) for step in steps for body in step.bodies().values()))

    by_body = [ids_in(body) for body in step.bodies().values()]
    return by_body * branches if len(by_body) == 1 else by_body
