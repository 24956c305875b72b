"""Asks a run's worker which calls it is making. Nothing is journaled for a call until it ends."""

from concurrent.futures import Future

from ...engine.records.journal import BEGAN, Record
from ...engine.records.runs import Run
from .context import HostContext
from .messages import AskCalls

_PATIENCE_S = 0.5  # a function may keep its worker from answering


def calls_under_way(host: HostContext, run: Run) -> list[Record]:
    """It blocks. Each call is given as the record of a step that has begun."""
    if run.status != "running":
        return []
    answer: Future[list[tuple[str, str, float]]] = Future()
    host.mail.pool.post(AskCalls(run.id, run.token, answer))
    try:
        return [Record(position, BEGAN, 0, kind, at, 0, None) for position, kind, at in answer.result(_PATIENCE_S)]
    except TimeoutError:
        return []
