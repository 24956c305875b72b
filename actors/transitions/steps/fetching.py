"""What a trigger has fetched becomes runs. They are held work: paced, never taken for a loop, and never dropped."""

from ....engine.data.errors import StepError
from ....engine.data.units import format_size
from ....engine.data.values import Json, dump_json
from ....engine.steps.fetch import Entry, content_id
from ....storage.tables import batches, counts, cursors, dedupe, guards
from ...state.catalog import Deployed
from ...writer.commit import Commit
from ..intake import accept
from ..lifecycle.run_status import end, problem
from ..lifecycle.step_request import Effect

_REMEMBER_S = 90 * 86400  # a pause or an outage must not make old items new


def _digest(effect: Effect, own_id: str) -> str:
    return dedupe.digest(f"fetched {effect.step} {own_id}".encode())


def _seen(effect: Effect, own_id: str | None) -> dedupe.Seen | None:
    return dedupe.get(effect.commit.tx, effect.run.flow, _digest(effect, own_id), effect.commit.now) if own_id else None


def _known(effect: Effect, entry: Entry) -> dedupe.Seen | None:
    """Before its `id` was mended, it may have been kept as a dead letter, or passed over, by its content."""
    return _seen(effect, entry.id) or (_seen(effect, content_id(entry.item)) if entry.id else None)


def deliver(effect: Effect, *, entries: list[list[Json]], skip: bool, last: list[Json] | None) -> Json:
    """None while the flow is paused or full. With the last entries come the old cursor and the new one."""
    commit, flow, limits = effect.commit, effect.run.flow, effect.limits
    if not (deployed := commit.catalog.flows.get(flow)):
        raise StepError("flow_not_found", "the flow was removed")
    commit.write()
    room = min(limits.waiting_runs, limits.backlog // 2 or 1)
    full = guards.get_pause(commit.tx, flow) or counts.get(commit.tx, "runs", flow, "queued") >= room
    if full and not (skip or all(_known(effect, Entry(*entry)) for entry in entries)):
        return None
    remember_s = max(_REMEMBER_S, deployed.settings.retention.identities)
    for entry in map(Entry._make, entries):
        seen = _known(effect, entry)
        run = seen.run if seen else "" if skip else _start(effect, deployed, entry)
        # A source may show an old item for years, so each sight keeps its id known.
        if entry.id and (not seen or seen.until < commit.now + remember_s / 2):
            accept.remember(commit, flow, _digest(effect, entry.id), run, remember_s)
    if last and cursors.get(commit.tx, flow, effect.step)["cursor"] == last[0]:  # else a person has set it meanwhile
        cursors.put(commit.tx, flow, effect.step, last[1], caught_up=last[2])
    return True


def _start(effect: Effect, deployed: Deployed, entry: Entry) -> str:
    commit, why, limit = effect.commit, entry.problem, effect.limits.message_size
    if len(dump_json(entry.item).encode()) > limit:
        why = f"the item is larger than the {format_size(limit)} allowed"
    run = accept.deliver(commit, deployed, entry.item, effect.step, entry.context or {})
    run.replayed = run.patient = True
    if why and not run.ended:
        end(commit, run, "dropped", error=problem("rejected", why), letter="rejected")
    return run.id


def ended_runs(effect: Effect, *, ids: list[str]) -> list[str | None]:
    """For each item, how its run has ended, if it has."""
    runs = (
        seen and effect.commit.run(batches.run_of(effect.commit.tx, seen.run))
        for seen in (_seen(effect, own_id) for own_id in ids)
    )
    return [run.status if run and run.ended else None for run in runs]


def forget(effect: Effect, *, ids: list[str]) -> bool:
    for own_id in ids:
        dedupe.delete(effect.commit.tx, effect.run.flow, _digest(effect, own_id))
    return True


def set_cursor(commit: Commit, flow: str, trigger: str, cursor: Json) -> None:
    commit.concerned.add(flow)
    cursors.put(commit.tx, flow, trigger, cursor, caught_up=True)
