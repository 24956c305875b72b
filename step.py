"""What a `python` step's function can use. Import it as `from fuseway import step`."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass

__all__ = ["Context", "Error", "context", "idempotency_key"]


@dataclass(frozen=True)
class Context:
    run: str
    flow: str
    version: int
    idempotency_key: str
    """The same on every attempt, Retry and replay of this step."""
    attempt: int
    """Counts the step's own `retry`, from 1."""
    traceparent: str = ""
    """The header by which a request joins this step's span. It is empty unless the settings have `tracing`."""


class Error(Exception):
    """Fails the step with a code of your own, which a flow can test and `fuseway retry --code` can select.

    `fields` says what is wrong with which part of the input. The step's `retry` applies only if `retry` is true.
    """

    def __init__(
        self, code: str, message: str, *, fields: Mapping[str, str] | None = None, retry: bool = False
    ) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", code):
            raise ValueError("an error's code is up to 60 small letters, digits and _, such as card_declined")
        super().__init__(message)
        self.code, self.message, self.fields, self.retry = code, message, dict(fields or {}), retry


current: ContextVar[Context] = ContextVar("fuseway.step")


def context() -> Context:
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("no python step is executing here") from None


def idempotency_key() -> str:
    return context().idempotency_key
