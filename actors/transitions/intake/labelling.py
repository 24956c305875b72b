"""Labels a run, from its flow's `labels` and by the step `label`. A label that fails holds nothing up."""

from ....engine.data.values import Json, unpack
from ....engine.records.runs import Run
from ....engine.steps.label import shown, work_out
from ....storage.tables import labels
from ...writer.commit import Commit
from ..lifecycle.step_request import Effect
from ..reporting import events
from .compose import scope_of

_QUIET_S = 3600


def from_message(commit: Commit, run: Run, packed: bytes) -> None:
    deployed = commit.catalog.known[run.flow]
    if deployed.flow.labels:
        given, trigger = unpack(packed)
        scope = scope_of(deployed, given, trigger, run.accepted_at, len(packed))
        _set(commit, run, *work_out(deployed.flow.labels, lambda template: template.render(scope)))


def perform(effect: Effect, *, values: dict[str, list[str]], problems: dict[str, str]) -> Json:
    _set(effect.commit, effect.run, values, problems, step=effect.step)
    return {"output": shown(values)}


def _set(commit: Commit, run: Run, values: dict[str, list[str]], problems: dict[str, str], **facts: Json) -> None:
    for name in values:
        labels.remove(commit.tx, run, name)
    labels.add(commit.tx, run, values)
    commit.save(run)
    for name, why in problems.items():
        message = f"the label '{name}' cannot be worked out: {why}"[:1000]
        events.event(commit, run.flow, "label_skipped", message, quiet_s=_QUIET_S, run=run.id, label=name, **facts)
