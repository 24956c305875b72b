"""What a `python` step's function can use. Import it as `from fuseway import step`."""

from contextvars import ContextVar
from dataclasses import dataclass

__all__ = ["Context", "context", "idempotency_key"]


@dataclass(frozen=True)
class Context:
    run: str
    flow: str
    version: int
    idempotency_key: str
    """The same on every attempt, Retry and replay of this step."""
    attempt: int
    """Counts the step's own `retry`, from 1."""


current: ContextVar[Context] = ContextVar("fuseway.step")


def context() -> Context:
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("no python step is executing here") from None


def idempotency_key() -> str:
    return context().idempotency_key
