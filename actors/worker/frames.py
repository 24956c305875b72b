"""The shapes of what a worker may send. A function can write anything to its process's socket."""

from typing import Any

from ...engine.data.units import MAX_DURATION_S
from ...engine.records.journal import MAX_JOURNAL_BYTES

MAX_FRAME_BYTES = 3 * MAX_JOURNAL_BYTES
BEAT_S = 0.5
"""A process that has work says something at least this often."""
BUSY_S = 1
"""How long the frame `busy` holds."""


def is_well_formed(frame: Any) -> bool:
    match frame:
        case ["report", str(), int(), int(), progress, outcome]:
            return _is_progress(progress) and (outcome is None or _is_outcome(outcome))
        case ["function", str(), int(), int(), progress, str(), str(), bytes(), list(), seconds]:
            return _is_seconds(seconds) and (progress is None or _is_progress(progress))
        case ["answer", int(), bytes() | None] | ["loaded", int()] | ["suspended" | "expired", str(), int()]:
            return True
        case ["effect", str(), int(), int(), progress, [str(), list(), str(), dict(), int() | None]]:
            return _is_progress(progress)
        case ["breaker_admits", str(), int(), int(), str(), str(), seconds, failure]:
            return _is_seconds(seconds) and _is_failure(failure)
        case ["connection", str(), int(), int(), str(), "turn", []] | [
            "connection",
            str(),
            int(),
            int(),
            str(),
            "token",
            [str()],
        ]:
            return True
        case ["breaker_note", str(), int(), int(), str(), str(), bool() | None, bool(), float() | int()]:
            return True
        case ["calls", list() as calls]:
            return all(map(_is_call, calls))
        case ["ready" | "busy"] | ["beat", bool(), bool()]:
            return True
    return False


def _is_seconds(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= MAX_DURATION_S


def _is_call(call: Any) -> bool:
    match call:
        case [str(), str(), float() | int()]:
            return True
    return False


def _is_failure(failure: Any) -> bool:
    match failure:
        case None | [float() | int(), int(), bool(), bool()]:
            return True
    return False


def _is_progress(progress: Any) -> bool:
    match progress:
        case [bytes(), int(), list()]:
            return True
    return False


def _is_outcome(outcome: Any) -> bool:
    match outcome:
        case ["completed" | "continued" | "halted", _, None, None, None]:
            return True
        case ["waiting" | "paused", None, None, int() | float() | None, dict() | None as outages]:
            return all(isinstance(probe_at, int | float | None) for probe_at in (outages or {}).values())
        case ["failed" | "undone", None, {"code": str(), "message": str(), "step": str() | None}, None, None]:
            return True
        case ["engine_error", None, {"message": str(), "details": str()}, None, None]:
            return True
    return False
