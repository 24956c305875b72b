"""`status`"""

from ....engine.data.values import Json
from ....storage.tables import statuses
from ....storage.tables.statuses import Status
from ...writer.commit import Commit
from ..intake import accept
from ..lifecycle.step_request import Effect
from ..reporting import events, tracing

_DROP_EVENTS_QUIET_S = 60


def publish(effect: Effect, *, text: str, device: str | None) -> Json:
    commit, run = effect.commit, effect.run
    old = statuses.get(commit.tx, run.flow, effect.step)
    previous = old.text if old else None
    if text != previous and run.flow in commit.catalog.flows:
        statuses.put(commit.tx, run.flow, effect.step, Status(text, commit.now))
        _announce(effect, {"flow": run.flow, "step": effect.step, "status": text, "previous": previous}, device)
    return {"output": {"status": text, "previous": previous, "changed": text != previous}}


def _announce(effect: Effect, change: Json, device: str | None) -> None:
    commit, run = effect.commit, effect.run
    listeners = commit.catalog.status_listeners.get((run.flow, effect.step), [])
    # A change is a hop: the rate guard alone would stop neither a slow cycle nor one of root flows.
    if listeners and len(run.chain) >= effect.limits.hops:
        _note_dropped(effect, [*run.chain, run.flow, listeners[0].record.name])
        return
    context = {"name": f"{run.flow}.{effect.step}"} | ({"device": device} if device else {})
    for listener in listeners:
        child = accept.deliver(commit, listener, change, "status", context)
        child.parent, child.chain = run.id, [*run.chain, run.flow]
        tracing.descends(commit, child, run, effect.position)
        commit.cluster.route(commit, child)


def _note_dropped(effect: Effect, chain: list[str]) -> None:
    commit, run = effect.commit, effect.run
    message = (
        f"the new status of the step {effect.step} started no flow: "
        f"a message may make {effect.limits.hops} hops (hops), and this one came by {' → '.join(chain)}"
    )
    facts = {"step": effect.step, "guard": "hops", "chain": chain, "run": run.id}
    events.hit(commit, run.flow, "hops", effect.step)
    events.event(commit, run.flow, "messages_dropped", message, quiet_s=_DROP_EVENTS_QUIET_S, **facts)
    events.alert(commit, "messages_dropped", run.flow, f"{run.flow}: {message}", subject="hops")


def keep_only(commit: Commit, flow: str, steps: set[str]) -> None:
    for step in statuses.of_flow(commit.tx, flow).keys() - steps:
        statuses.delete(commit.tx, flow, step)
