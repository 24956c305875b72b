"""`continue_as_new`: a run begins a new round. It keeps its id, and so its key, signals, labels and parent."""

from contextlib import suppress

from ....engine.data.units import format_time
from ....engine.data.values import Json, pack, unpack
from ....engine.flows.flow import Flow
from ....engine.flows.input_check import misfit
from ....engine.records.runs import Run
from ....storage.checksums import Damaged
from ....storage.layout import Table, prefix
from ....storage.tables import inputs, journals, signals
from ...writer.commit import Commit
from ..lifecycle.run_status import requeue, stop_timing
from ..reporting import run_history, tracing

_KIND = "continue_as_new"
_OF_A_ROUND = (Table.REMOTE_CHILDREN, Table.FEEDS, Table.APPROVALS, Table.UNDECIDED)


def next_round(commit: Commit, run: Run, given: Json) -> None:
    """Forgets the round that has ended, and queues the run with its new input."""
    tx = commit.tx
    tracing.ended(commit, run, "continued")
    run_history.note(commit, run, "continued", version=run.version)
    inputs.put(tx, run.id, pack((given, _trigger(commit, run))))
    commit.fresh_inputs.pop(run.id, None)
    journals.replace(tx, run)
    for table in _OF_A_ROUND:
        tx.delete_all(table, prefix(run.id))
    signals.delete_for_waits(tx, run.id)
    stop_timing(commit, run)
    run.generation += 1
    run.continued += 1
    run.between_rounds, run.round_began, run.queued_at = True, commit.new_id(), commit.now
    run.started_at = run.timeout_at = run.renewed = run.names = None
    run.attempts_lost = run.parked_bytes = 0
    run.children_left = {}
    requeue(commit, run)


def _trigger(commit: Commit, run: Run) -> dict[str, Json]:
    trigger = {"kind": _KIND, "time": format_time(commit.now), "late": False, "name": run.flow}
    with suppress(Damaged):
        before = unpack(inputs.get(commit.tx, run.id))[1]
        # `config` is pinned anew when the round starts, but a flow test's own must last.
        trigger |= {name: before[name] for name in ("device", "config") if name in before}
    return trigger


def why_unfit(flow: Flow, packed_input: bytes) -> str | None:
    """Why a later version cannot take the input that an earlier one gave."""
    if flow.batch:
        return "the flow now has 'batch', so a run cannot continue in it"
    refusal = misfit(flow, _KIND, unpack(packed_input)[0])
    return refusal.message if refusal else None
