"""What Retry does with a run that was undone, or is part-way through it."""

from collections.abc import Collection
from contextlib import suppress

from ....engine.data.errors import Refusal
from ....engine.data.values import Json
from ....engine.execution.starting_again import start_again, to_renew
from ....engine.execution.timeline import describe_visit
from ....engine.flows.flow import Flow
from ....engine.records.journal import DONE, Record, place_of, unpack_records, without_failure
from ....engine.records.runs import Run
from ....engine.records.undoing import ending_of, in_undo
from ....engine.runtime.visit import key_name, name_of
from ....storage.checksums import Damaged
from ....storage.tables import journals
from ...writer.commit import Commit


def is_part_way(run: Run, records: list[Record]) -> bool:
    """Whether the whole run is to be undone, and not all of that has happened."""
    return not run.undone and bool(run.undoing or ending_of(records))


def refuse_part_way(what: str) -> Refusal:
    return Refusal(409, "not_retryable", f"the run is part-way through undoing; a plain Retry ends that, then {what}")


def to_go_on(records: list[Record]) -> list[Record]:
    """Only the failures of the undoing are forgotten. The one that led to it stands."""
    kept = {record[:3] for record in without_failure(records)}
    return [record for record in records if record[:3] in kept or not in_undo(record.position)]


def to_start_again(flow: Flow, run: Run, records: list[Record], cut: int) -> tuple[list[Record], list[Json], set[str]]:
    """Gives the records to keep, the finished steps that will happen again, and the names of the keys to renew."""
    kept, forgotten = start_again(flow, records, cut)
    begun = {record.position for record in kept}
    finished = (one for one in forgotten if one.mark == DONE and one.position not in begun)
    described = (describe_visit(flow, [one], "") for one in finished if not in_undo(one.position))
    again: list[Json] = [{key: entry[key] for key in ("id", "kind", "place", "turns")} for entry in described]
    return kept, again, _key_names(flow, run, to_renew(forgotten))


def without_undone(flow: Flow, run: Run, records: list[Record]) -> tuple[list[Record], list[str], set[str]]:
    """For `retry --latest`, which keeps each effect that stands.

    Gives their records, the positions of the undone steps, and the keys to renew.
    """
    if is_part_way(run, records):
        raise refuse_part_way("it can go on in another version")
    gone = to_renew(start_again(flow, records, len(records))[1])
    undone = [
        one.position for one in records if one.position in gone and one.mark == DONE and not in_undo(one.position)
    ]
    return [record for record in records if record.position not in gone], undone, _key_names(flow, run, gone)


def _key_names(flow: Flow, run: Run, positions: set[str]) -> set[str]:
    return {key_name(name_of(flow.by_place[place_of(at)], run.version, at, run.names), at) for at in positions}


def forget_all(commit: Commit, run: Run) -> None:
    """For a run that starts afresh: what it had undone must not be taken for a repeat."""
    run.undoing, run.undone = None, False
    flow = commit.catalog.version(commit.tx, run.flow, run.version) if run.version else None
    if flow and flow.undoes:
        with suppress(Damaged):
            renew(run, to_start_again(flow, run, unpack_records(journals.get(commit.tx, run)), 0)[2])


def renew(run: Run, names: Collection[str]) -> None:
    run.undone = False
    if names:
        run.restarts += 1
        run.renewed = (run.renewed or {}) | dict.fromkeys(names, run.restarts)
