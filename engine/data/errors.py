"""The ways in which a step, a run or a request can fail."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

Error = dict[str, Any]
"""An error as it is stored and shown: `code`, `message`, `step` and whatever else is known."""

_WITHOUT_DATA = {
    *("backlog", "cancelled", "credit_exhausted", "emergency_stop", "expired", "journal_too_big", "loop_limit"),
    *("redeployed", "run_died", "run_timeout", "skipped", "step_limit", "unreadable", "version_missing"),
}
_ACTED_ON = {"child_failed", "engine_error", "journal_mismatch", "rejected", "undo_failed", "unmapped"}
RESERVED_CODES = (_WITHOUT_DATA | _ACTED_ON) - {"run_timeout"}  # released functions may raise that one
"""The host acts on these, so a function may not raise them."""


class RunError(Exception):
    """`facts` are the optional parts of an error: `http_status`, `response`, `fields`, `details`, `remedy`."""

    def __init__(self, code: str, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.error: Error = {"code": code, "message": message, "step": None}
        self.error.update((name, fact) for name, fact in facts.items() if fact is not None)

    @property
    def code(self) -> str:
        return str(self.error["code"])


class StepError(RunError):
    """A step failure: it ends the run unless a `try` catches it."""

    @classmethod
    def recurring(cls, error: Error) -> Self:
        """The failure that a journal holds."""
        failure = cls(error["code"], error["message"])
        failure.error = error
        return failure


class TransientError(StepError):
    """A step failure that `retry` may try again, no sooner than `retry_after_s`."""

    def __init__(self, code: str, message: str, *, retry_after_s: float = 0, **facts: Any) -> None:
        super().__init__(code, message, **facts)
        self.retry_after_s = retry_after_s


class Unwound(StepError):
    """A run that is being undone has been replayed up to a step that did not finish. No `try` catches this."""


class FatalError(RunError):
    """An error that would recur, so it fails the run at once, past any `try`."""


class Halted(Exception):
    """The run may start nothing more here: it was cancelled or stopped, or the host is shutting down."""


class Refusal(Exception):
    """A request that the host will not carry out, with the HTTP status that says why."""

    def __init__(self, status: int, code: str, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.facts = status, code, message, facts


def suggest(word: str, known: Iterable[str]) -> str:
    """Gives "; did you mean 'x'?" if one of `known` is close to `word`, else nothing."""
    by_lower_case = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), by_lower_case, n=1, cutoff=0.7 if len(word) > 4 else 0.6)
    return f"; did you mean '{by_lower_case[close[0]]}'?" if close else ""


def generic(error: Error) -> Error:
    """An error without anything that was drawn from a run's data or a flow's insides."""
    return {"code": error["code"], "message": "Something failed during the run", "step": None}


def veiled(error: Error) -> Error:
    """For a member who may not see data: where and what kind, and the message only if the engine alone wrote it."""
    plain = {name: error[name] for name in ("code", "step", "http_status", "attempts") if name in error}
    return plain | {"message": (error if error["code"] in _WITHOUT_DATA else generic(error))["message"]}
