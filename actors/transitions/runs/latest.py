"""`retry --latest`: puts a run on its flow's current version, with the journal that was planned for it."""

from collections.abc import Collection
from typing import NamedTuple

from ....engine.data.errors import Refusal
from ....engine.data.values import Json
from ....engine.execution.latest.plan import left_alone
from ....engine.records.journal import BEGAN, CAUGHT, DONE, unpack_records
from ....engine.records.runs import Run
from ....storage.tables import feeds, inputs, journals
from ...writer.commit import Commit
from . import recovery, undoing


class Move(NamedTuple):
    run: str
    state: tuple[Json, ...] = ()
    """That of the run when this was planned."""
    version: int = 0
    names: dict[str, str] | None = None
    """None if the run needs only a plain Retry."""
    journal: bytes = b""
    packed_input: bytes = b""
    sends: dict[str, str | None] | None = None
    """The old and the new position of each `run_flow`."""
    view: dict[str, Json] | None = None
    refusal: str | None = None
    flow: str = ""
    renewed: Collection[str] = ()
    """The undone steps, which get new keys."""


def state_of(run: Run) -> tuple[Json, ...]:
    """A run that was cancelled can still get a reply, which adds to its journal."""
    return run.status, run.version, run.token, run.journal_bytes


def retry(commit: Commit, move: Move, dry_run: bool) -> Json:
    run = commit.known_run(move.run)
    recovery.retry(commit, run.id, None, True)  # whatever refuses a plain Retry refuses this
    if move.refusal:
        raise left_alone(move.refusal)
    if move.state != state_of(run) or move.version != commit.catalog.known[run.flow].record.version:
        raise Refusal(409, "conflict", "the run or its flow changed meanwhile; try again")
    answer = {"from_version": run.version, "version": move.version} | (move.view or {})
    children = _awaited_elsewhere(commit, run, move)
    if not dry_run:
        if move.names is not None:
            _carry_over(commit, run, move, children)
        recovery.retry(commit, run.id)
    return answer


def _carry_over(commit: Commit, run: Run, move: Move, children: list[tuple[Run, str | None]]) -> None:
    journals.replace(commit.tx, run, move.journal)
    if move.packed_input:
        inputs.put(commit.tx, run.id, move.packed_input)
    undoing.renew(run, move.renewed)
    run.version, run.names = move.version, move.names
    run.children_left = {to: left for at, left in run.children_left.items() if (to := (move.sends or {}).get(at))}
    for child, position in children:
        child.awaited_at = position
        commit.save(child)
    commit.save(run)


def _awaited_elsewhere(commit: Commit, run: Run, move: Move) -> list[tuple[Run, str | None]]:
    """The children that it still waits for at a step that has moved, with that step's new position."""
    moved = {at: to for at, to in (move.sends or {}).items() if at != to}
    records = [one for one in unpack_records(journals.get(commit.tx, run)) if one.position in moved] if moved else []
    settled = {record.position for record in records if record.mark in (DONE, CAUGHT)}
    found = []
    for record in records:
        if record.mark == BEGAN and record.position not in settled:
            children = [commit.run(child) for child in record.value.get("runs", ())]
            if feeds.get(commit.tx, run.id, feeds.name_of(record.position)) or not all(children):
                raise left_alone("a `run_flow` has moved that still feeds a list, or waits for a run that is not here")
            found += [(child, moved[record.position]) for child in children if child and child.awaited_at]
    return found


def retry_each(commit: Commit, moves: list[Move], dry_run: bool) -> list[Json]:
    """Gives for each the answer, the reason why it is left alone, or None if it has gone on with its parent."""
    results: list[Json] = []
    for move in moves:
        try:
            results.append(retry(commit, move, dry_run) if commit.known_run(move.run).ended else None)
        except Refusal as refusal:
            if refusal.code == "emergency_stop":
                raise
            quotes = refusal.facts.get("quotes_input")
            results.append("it does not fit its flow's `input` or `key`" if quotes else refusal.message)
    return results
