"""What Retry forgets of a run whose steps were undone, and which steps then need new keys."""

from collections import defaultdict
from collections.abc import Iterator

from ..flows.flow import Flow
from ..records.journal import DONE, Record, place_of, turns_of
from ..records.undoing import begins_undo, in_undo, undone_position
from ..steps.loop import Loop

Lane = tuple[tuple[str, str | int], ...]
"""Each step around a position that runs things side by side, with the branch or turn that leads to it."""


def start_again(flow: Flow, records: list[Record], cut: int) -> tuple[list[Record], list[Record]]:
    """Gives the records that are kept, and those that are forgotten. All from `cut` on are forgotten in any case.

    An undone step is forgotten with all that followed it. A branch that only ran beside it is kept.
    """
    undone = {
        undone_position(record)
        for index, record in enumerate(records)
        if begins_undo(record) and (index >= cut or record.value["by"] == "run")
    }
    reopened: dict[Lane, set[str | None]] = defaultdict(set)
    """For each lane, the forks in it that hold something forgotten; None stands for the lane itself."""
    kept, forgotten = list[Record](), list[Record]()
    for index, record in enumerate(records):
        lane = _lane_of(flow, record.position)
        way = [(lane[:depth], fork) for depth, fork in enumerate([*(fork for fork, _ in lane), None])]
        follows = any(reopened[around] - ({fork} if fork else set()) for around, fork in way)
        by_run = begins_undo(record) and record.value["by"] == "run"
        cut = min(cut, index) if by_run else cut  # only undoing comes after it
        if follows or index >= cut or record.position in undone:
            forgotten.append(record)
            for around, fork in way:
                reopened[around].add(fork)
        else:
            kept.append(record._replace(shared=None) if forgotten else record)  # its holder may be gone
    return kept, forgotten


def _lane_of(flow: Flow, position: str) -> Lane:
    parts, turns, lane = place_of(position).split("."), iter(turns_of(position)), list[tuple[str, str | int]]()
    outer: list[int] = []
    for length in range(1, len(parts) - 1):
        step = flow.by_place.get(".".join(parts[:length]))
        if step is None or parts[length] == "undo":
            continue
        fork = f"{step.place}{outer}"
        if isinstance(step, Loop):
            outer.append(next(turns))
        if step.runs_side_by_side():
            lane.append((fork, outer[-1] if isinstance(step, Loop) else parts[length + 1]))
    return tuple(lane)


def to_renew(forgotten: list[Record]) -> set[str]:
    """The positions of the undone steps, and of the steps inside them and in their `undo`."""
    undone = {undone_position(record) for record in forgotten if begins_undo(record)}
    around = {(place_of(position), tuple(turns_of(position))) for position in undone}
    positions = {record.position for record in forgotten}
    return {position for position in positions if position in undone or not around.isdisjoint(_around(position))}


def _around(position: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    place, turns = place_of(position), tuple(turns_of(position))
    while place := place.rpartition(".")[0]:
        yield from ((place, turns[:length]) for length in range(len(turns) + 1))


def has_steps_to_undo(flow: Flow, records: list[Record]) -> bool:
    undone = {undone_position(record) for record in records if record.kind == "undo" and record.mark == DONE}
    finished = (record.position for record in records if record.mark == DONE and not in_undo(record.position))
    return any(f"{place_of(position)}.undo" in flow.by_place for position in finished if position not in undone)
