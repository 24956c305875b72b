"""`emit` and `run_flow`, inside the host."""

import unicodedata
from collections.abc import Iterable

from ....engine.data.errors import Refusal, StepError, generic
from ....engine.data.units import format_size
from ....engine.data.values import InvalidValue, Json, dump_json, to_value
from ....engine.records.runs import Run
from ....storage.tables import remote_children
from ...state.catalog import Deployed
from ..intake import accept
from ..lifecycle.step_request import Effect
from ..reporting import events, tracing

_DROP_EVENTS_QUIET_S = 60


def send(
    effect: Effect,
    *,
    items: list[Json],
    dropped: int,
    guard: str | None,
    refuse: bool,
    device: str | None,
    event: str | None = None,
    flow: str = "",
    wait: bool = False,
) -> Json:
    commit, run = effect.commit, effect.run
    target = unicodedata.normalize("NFC", flow if event is None else event)
    receivers = [child_flow(effect, flow)] if event is None else commit.catalog.listeners.get(target, [])
    for receiver in receivers:
        check_sizes(effect, receiver, (len(dump_json(item).encode()) for item in items))
    if guard:
        note_overflow(effect, guard, dropped, [receiver.record.name for receiver in receivers], refuse=refuse)
    if items and not receivers:
        message = f"no flow listens for the event that the step {effect.step} emits"
        events.event(commit, run.flow, "event_unheard", message, step=effect.step, quiet_s=3600)
    context = {"name": run.flow if event is None else target} | ({"device": device} if device else {})
    children = []
    for item in items:
        for receiver in receivers:
            child = accept.deliver(commit, receiver, item, "run_flow" if event is None else "event", context)
            child.parent, child.chain = run.id, [*run.chain, run.flow]
            tracing.descends(commit, child, run, effect.position)
            child.awaited_at = effect.position if wait else None
            children.append(child.id)
            commit.cluster.route(commit, child)
    return {"sent": len(items), "dropped": dropped} | ({"runs": children} if wait else {})


def child_flow(effect: Effect, name: str) -> Deployed:
    try:
        return effect.commit.catalog.get(unicodedata.normalize("NFC", name))
    except Refusal as refusal:
        raise StepError("flow_not_found", refusal.message) from None


def check_sizes(effect: Effect, receiver: Deployed, sizes: Iterable[int]) -> None:
    """The worker has checked them against the sender's own limit."""
    limit = receiver.limits.message_size
    if limit < effect.limits.message_size and any(size > limit for size in sizes):
        events.hit(effect.commit, effect.run.flow, "message_size", effect.step)
        raise StepError(
            "msg_too_big", f"a message is larger than the {format_size(limit)} that {receiver.record.name} allows"
        )


def note_overflow(effect: Effect, guard: str, dropped: int, receivers: list[str], *, refuse: bool) -> None:
    commit, run, limit = effect.commit, effect.run, getattr(effect.limits, guard)
    chain = [*run.chain, run.flow, *receivers[:1]]
    if guard == "hops":
        why = f"a message may make {limit} hops ({guard}), and this one came by {' → '.join(chain)}"
    else:
        why = f"one step may send {limit} messages in a run ({guard})"
    events.hit(commit, run.flow, guard, effect.step)
    message = f"the step {effect.step} did not send {dropped} of its messages: {why}"
    facts = {"step": effect.step, "guard": guard, "chain": chain, "run": run.id}
    events.event(commit, run.flow, "messages_dropped", message, quiet_s=_DROP_EVENTS_QUIET_S, **facts)
    if guard == "hops" or not refuse:
        events.alert(commit, "messages_dropped", run.flow, f"{run.flow}: {message}", subject=guard)
    if refuse:
        raise StepError("limit", f"nothing was sent: {why}", details={"guard": guard})


def child_outputs(effect: Effect, *, children: list[str]) -> list[Json] | None:
    """None while any of them is unfinished."""
    found = [_child(effect, child) for child in children]
    if left := sum(1 for child in found if child and not child.ended):
        effect.run.children_left[effect.position] = left
        return None
    for child_id, child in zip(children, found, strict=True):
        if child is None or child.status != "completed" or child.damaged:
            raise child_failure(effect, child_id, child)
    return kept_outputs([child.output for child in found if child])


def kept_outputs(found: list[Json]) -> list[Json]:
    try:
        outputs: list[Json] = to_value(found)
    except InvalidValue as error:
        raise StepError("invalid_value", f"the children's outputs cannot be kept: {error}") from None
    return outputs


def _child(effect: Effect, child: str) -> Run | None:
    commit, parent = effect.commit, effect.run
    if (here := commit.run(child)) and not commit.cluster.are_apart(commit, parent.flow, here.flow):
        return here
    known = remote_children.get(commit.tx, parent.id, child)
    return known.run if known else here


def child_failure(effect: Effect, child_id: str, child: Run | None) -> StepError:
    if child is None or child.error is None:
        return StepError("child_failed", f"the child run {child_id} is no longer kept", details={"run": child_id})
    error = generic(child.error) if effect.commit.catalog.known[child.flow].flow.sealed else child.error
    message = f"the run of {child.flow} ended as {child.status}: {error['message']}"
    return StepError("child_failed", message[:4000], details={"run": child_id, "code": child.error["code"]})
