"""`memory`"""

from itertools import islice

from ....engine.data.errors import StepError
from ....engine.data.values import InvalidValue, Json, kind_of, to_value
from ....storage.tables import deadlines, memory
from ....storage.tables.memory import Remembered
from ...writer.commit import Commit
from ..lifecycle.step_request import Effect

_PURGE_PAGE = 1000


def perform(effect: Effect, *, operation: str, key: str, value: Json, default: Json, ttl_s: float | None) -> Json:
    commit, flow = effect.commit, effect.run.flow
    stored = memory.get(commit.tx, flow, key)
    old = stored if stored and stored.alive(commit.now) else None
    if operation in ("get", "delete"):
        if operation == "delete":
            _replace(commit, flow, key, stored, None)
        return {"output": old.value if old else default}
    expires_at = None if ttl_s is None else commit.now + ttl_s
    if operation == "add":
        value = _sum(old.value if old else default or 0, value, key)
        expires_at = (old and old.expires_at) or expires_at  # a counter's window runs from its first add
    _replace(commit, flow, key, stored, Remembered(value, expires_at))
    return {"output": value}


def _sum(total: Json, more: Json, key: str) -> Json:
    if type(total) not in (int, float) or type(more) not in (int, float):
        raise StepError("invalid_value", f"cannot add {kind_of(more)} to '{key}', which holds {kind_of(total)}")
    try:
        return to_value(total + more)
    except (InvalidValue, OverflowError):
        raise StepError("invalid_value", f"'{key}' would grow too large to keep") from None


def _replace(commit: Commit, flow: str, key: str, old: Remembered | None, new: Remembered | None) -> None:
    if old and old.expires_at:
        deadlines.delete(commit.tx, deadlines.Deadline(old.expires_at, "memory", (flow, key)))
    if new is None:
        return memory.delete(commit.tx, flow, key)
    if new.expires_at:
        commit.set_deadline(deadlines.Deadline(new.expires_at, "memory", (flow, key)))
    return memory.put(commit.tx, flow, key, new)


def expire(commit: Commit, flow: str, key: str) -> None:
    memory.delete(commit.tx, flow, key)


def purge(commit: Commit, flow: str, key: str | None) -> int:
    """Forgets one key, or the next page of all. Gives how many."""
    commit.concerned.add(flow)
    if key is None:
        found = list(islice(memory.entries(commit.tx, flow), _PURGE_PAGE))
    else:
        found = [(key, stored)] if (stored := memory.get(commit.tx, flow, key)) else []
    for name, remembered in found:
        _replace(commit, flow, name, remembered, None)
    return len(found)
