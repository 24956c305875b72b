"""What a person does to a run: cancel, Retry, and the replay or discard of its dead letter."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ....engine.data.errors import Refusal, suggest
from ....engine.data.values import Json, unpack
from ....engine.execution.starting_again import has_steps_to_undo
from ....engine.execution.timeline import describe_visit
from ....engine.flows.input_check import misfit
from ....engine.records.journal import (
    BEGAN,
    CAUGHT,
    DONE,
    Record,
    pack_records,
    start_of_latest_visit,
    unpack_records,
    without_failure,
)
from ....engine.records.runs import RETRYABLE, Message, Run
from ....engine.records.undoing import in_undo
from ....storage.checksums import Damaged
from ....storage.layout import Table
from ....storage.tables import dead_letters, feeds, inputs, journals, maps, remote_children
from ....storage.tables.dead_letters import known_letter
from ...state.messages import ProbeNow
from ...writer.commit import Commit
from ..intake import labelling
from ..intake.compose import keyed
from ..lifecycle import dead_lettering
from ..lifecycle.run_status import begin_undoing, interrupt, problem, requeue
from ..reporting import run_history
from . import undoing
from .guard_actions import refuse_under_stop


def cancel(commit: Commit, run_id: str, by: str, undo: bool = False) -> None:
    run = commit.known_run(run_id)
    error = problem("cancelled", f"the run was cancelled by {by}")
    if undo:
        refuse_under_stop(commit, "undo a run")
        if run.ended and _left_something_to_undo(commit, run):
            run.undoing = run.undoing or error
            _go_on(commit, run)
            return
        if not run.ended and begin_undoing(commit, run, error):
            return
    if run.ended:
        raise Refusal(409, "run_ended", f"the run has already ended as {run.status}")
    interrupt(commit, run, error)


def _left_something_to_undo(commit: Commit, run: Run) -> bool:
    """As a run does that a plain cancel, the stop or its workers' deaths have ended."""
    flow = commit.catalog.version(commit.tx, run.flow, run.version) if run.version else None
    if not (flow and flow.undoes) or run.status == "completed" or run.damaged or run.letter_fate == "discarded":
        return False
    with suppress(Damaged):
        return has_steps_to_undo(flow, unpack_records(journals.get(commit.tx, run)))
    return False


def retry(commit: Commit, run_id: str, from_step: str | None = None, dry_run: bool = False) -> list[Json]:
    """Gives the finished steps that will happen again."""
    run = commit.known_run(run_id)
    refuse_under_stop(commit, "retry a run")
    if run.status == "dropped" and not from_step:
        _check_retryable(commit, run)
        if not dry_run:
            replay_run(commit, run)
        return []
    return _go_on(commit, run, from_step, dry_run)


def continue_stopped(commit: Commit, run_id: str) -> None:
    """Queues a run that the stop ended while the stop still holds, so that no later run can take its key."""
    _go_on(commit, commit.known_run(run_id))


def _check_retryable(commit: Commit, run: Run) -> None:
    if run.status not in RETRYABLE:
        why = f"only a failed, cancelled or dropped run can be retried; this one is {run.status}"
    elif run.letter_fate == "discarded":
        why = "its dead letter was discarded, so it will never run"
    elif run.status == "dropped" and not (run.letter_fate or dead_letters.get(commit.tx, run.letter)):
        why = f"it was not kept to be run ({(run.error or {}).get('code')})"
    else:
        return
    raise Refusal(409, "not_retryable", why)


def _go_on(commit: Commit, run: Run, from_step: str | None = None, dry_run: bool = False) -> list[Json]:
    _check_retryable(commit, run)
    try:
        if run.damaged:
            raise Damaged
        records = unpack_records(journals.get(commit.tx, run))
    except Damaged:
        raise Refusal(
            409, "not_retryable", "the run's record or journal is damaged, so what it did is not known"
        ) from None
    flow = commit.catalog.version(commit.tx, run.flow, run.version) if run.version else None
    if undoing.is_part_way(run, records):
        if from_step:
            raise undoing.refuse_part_way("retry it from a step")
        if not dry_run:
            journals.replace(commit.tx, run, pack_records(kept := undoing.to_go_on(records)))
            _reopen(commit, run)
            _retry_children(commit, run, [record for record in kept if in_undo(record.position)])
        return []
    cut, again = _forgotten_from(commit, run, records, from_step) if from_step else (len(records), [])
    kept, renewed = records[:cut], set[str]()
    if flow and flow.undoes:
        kept, again, renewed = undoing.to_start_again(flow, run, records, cut)
    if not dry_run:
        kept = without_failure(kept)
        undoing.renew(run, renewed)
        journals.replace(commit.tx, run, pack_records(kept))
        run.generation += bool(from_step)
        _reopen(commit, run)
        _retry_children(commit, run, kept)
    return again


def _retry_children(commit: Commit, parent: Run, records: list[Record]) -> None:
    """Those of each `run_flow` that waited for them in vain."""
    settled = {record.position for record in records if record.mark in (DONE, CAUGHT)}
    for record in records:
        if record.kind == "run_flow" and record.mark == BEGAN and record.position not in settled:
            for child in record.value.get("runs", ()):
                retry_child(commit, parent, child)
            if (feed := feeds.get(commit.tx, parent.id, feeds.name_of(record.position))) and feed.wait and feed.failed:
                feed.retry_after = feed.began
                feeds.put(commit.tx, feed)


def retry_child(commit: Commit, parent: Run, child_id: str) -> bool:
    """Gives whether it goes on."""
    child, known = commit.run(child_id), remote_children.get(commit.tx, parent.id, child_id)
    if child and not (known and commit.cluster.are_apart(commit, parent.flow, child.flow)):
        with suppress(Refusal):  # the parent then fails again, and says why
            if child.ended and child.status != "completed":
                replay_run(commit, child)
                return True
    elif known and known.host and known.run.error:
        commit.cluster.retry_child(commit, known.run, known.host)
        remote_children.put(commit.tx, replace(known.run, status="queued"))
        return True
    return False


def _reopen(commit: Commit, run: Run) -> None:
    run_history.retried(commit, run)
    if letter := dead_letters.get(commit.tx, run.letter):
        dead_lettering.remove(commit, letter)
    dead_lettering.set_fate(commit, run, None)
    if run.item is not None:
        _rejoin_feed(commit, run)
    commit.after(commit.mail.tell_flow, run.flow, ProbeNow())
    commit.tx.delete(Table.STOPPED, run.id.encode())
    maps.forget_blocked(commit.tx, run)
    run.attempts = run.attempts_lost = 0
    run.output = run.error = run.ended_at = None
    run.queued_at, run.replayed = commit.now, True
    requeue(commit, run)


def _rejoin_feed(commit: Commit, child: Run) -> None:
    feed = feeds.get(commit.tx, child.parent or "", feeds.name_of(child.awaited_at or ""))
    if feed and child.id > feed.began and child.id not in feed.running:
        feed.running.append(child.id)
        feed.failed -= 1
        feeds.put(commit.tx, feed)


def replay(commit: Commit, letter_id: str) -> str:
    """Gives the run's id."""
    run = commit.known_run(known_letter(commit.tx, letter_id).run)
    refuse_under_stop(commit, "replay a dead letter")
    replay_run(commit, run)
    return run.id


def replay_run(commit: Commit, run: Run) -> None:
    if run.letter_fate == "discarded":
        _check_retryable(commit, run)
    try:
        given, trigger = unpack(packed := inputs.get(commit.tx, run.id))
    except Damaged:
        raise Refusal(409, "not_retryable", "the stored input is damaged, so it can only be discarded") from None
    if run.version is not None and (run.error or {}).get("code") != "redeployed":
        _go_on(commit, run)
        return
    deployed = commit.catalog.flows.get(run.flow)
    if deployed is None:
        raise Refusal(409, "not_retryable", f"the flow '{run.flow}' is gone; deploy it again first")
    unchecked = (run.error or {}).get("code") == "rejected" and not run.batch
    if unchecked and (unfit := misfit(deployed.flow, trigger["kind"], given)):
        raise Refusal(409, "not_retryable", f"{unfit.message}; mend 'input' and deploy it first", quotes_input=True)
    if run.batch and given:  # a key is worked out from one message
        given, trigger = given[0], trigger["batch"]["triggers"][0]
    try:
        if not run.continued:  # else its key and labels came from an input that is gone
            run.key = keyed(Message(run.id, run.flow, run.accepted_at, packed), deployed, given, trigger).key
    except Refusal as refusal:
        raise Refusal(409, "not_retryable", refusal.message, quotes_input=True) from None
    undoing.forget_all(commit, run)
    journals.replace(commit.tx, run)
    if not (run.batch or run.continued):
        labelling.from_message(commit, run, packed)
    run.version, run.started_at, run.children_left, run.damaged = None, None, {}, False
    run.names = None
    _reopen(commit, run)


def discard(commit: Commit, letter_id: str) -> None:
    dead_lettering.let_go(commit, known_letter(commit.tx, letter_id), "discarded")


def _forgotten_from(commit: Commit, run: Run, records: list[Record], label: str) -> tuple[int, list[Json]]:
    flow = commit.catalog.version(commit.tx, run.flow, run.version)
    step = flow.find(label) if flow else None
    if step is None:
        advice = suggest(label, [step.label for step in flow.all_steps()] if flow else [])
        raise Refusal(400, "unknown_step", f"the run's version of the flow has no step '{label[:60]}'{advice}")
    cut = start_of_latest_visit(records, step.place)
    if cut is None:
        raise Refusal(409, "step_not_reached", f"the run did not reach the step '{label}'")
    begun_before = {record.position for record in records[:cut]}
    finished = (record for record in records[cut:] if record.mark == DONE and record.position not in begun_before)
    described = (describe_visit(flow, [record], "") for record in finished)
    return cut, [{key: entry[key] for key in ("id", "kind", "place", "turns")} for entry in described]


def retry_matching(commit: Commit, run_id: str, code: str | None) -> bool:
    run = commit.known_run(run_id)
    if not run.ended or code not in (None, (run.error or {}).get("code")):  # it may have gone on with its parent
        return False
    retry(commit, run_id)
    return True


def retry_if_failed_at(commit: Commit, run_id: str, step: str) -> None:
    if (run := commit.known_run(run_id)).status == "failed" and (run.error or {}).get("step") == step:
        _go_on(commit, run)


def each(commit: Commit, mend: Callable[..., object], ids: list[str], *arguments: object) -> tuple[int, int]:
    """Mends a page of runs or letters. Gives how many it did, and how many could not be."""
    done = refused = 0
    for one in ids:
        try:
            done += mend(commit, one, *arguments) is not False
        except Refusal as refusal:
            if refusal.code == "emergency_stop":
                raise
            refused += 1
    return done, refused
