"""Keeps each run's place in its trace, and hands its journal over for spans when it parks or ends."""

from contextlib import suppress

from ....engine.data.rows import from_row
from ....engine.execution.spans import Ending, Stretch, cause_of
from ....engine.records.runs import Run
from ....engine.records.traces import Trace
from ....storage.checksums import Damaged
from ....storage.tables import journals
from ...base.span_sender import SpanSender
from ...writer.commit import Commit


def _collector(commit: Commit) -> str | None:
    tracing = commit.catalog.settings.tracing
    return tracing.otlp if tracing and not commit.flags.offline else None


def _trace_of(commit: Commit, run: Run) -> Trace | None:
    """One that is stored is kept in step while tracing is off, in case it comes on again."""
    if run.trace:
        return from_row(Trace, run.trace)
    return Trace.begun_by(run.id) if _collector(commit) and not run.fetches else None


def _opened(commit: Commit, run: Run) -> Trace | None:
    trace = _trace_of(commit, run)
    if trace and trace.closed:  # it was retried, or has continued as new
        return trace._replace(retried_at=commit.now, told_bytes=run.journal_bytes, closed=False)
    return trace


def started(commit: Commit, run: Run) -> Trace | None:
    """Gives what the run's calls pass on."""
    run.trace = trace = _opened(commit, run)
    return trace if trace and _collector(commit) else None


def descends(commit: Commit, child: Run, parent: Run, position: str = "") -> None:
    if trace := _trace_of(commit, parent):
        inherited, own = trace.for_child(parent.id, position), child.trace
        child.trace = inherited._replace(closed=bool(own and from_row(Trace, own).closed))  # it was refused at once


def advanced(commit: Commit, run: Run) -> None:
    """It has parked, or a reply has come after its end."""
    if (trace := _trace_of(commit, run)) and run.journal_bytes > trace.told_bytes:
        run.trace = trace._replace(told_bytes=run.journal_bytes)
        _hand_over(commit, run, trace, None)


def ended(commit: Commit, run: Run, status: str | None = None) -> None:
    """`status` is for a round, whose run goes on."""
    if trace := _opened(commit, run):
        run.trace = trace._replace(told_bytes=run.journal_bytes, closed=True)
        _hand_over(commit, run, trace, Ending(commit.now, status or run.status, cause_of(run.error)))


def _hand_over(commit: Commit, run: Run, trace: Trace, ending: Ending | None) -> None:
    if trace.sampled and (url := _collector(commit)):
        journal = b""
        with suppress(Damaged):  # the run itself fails for that
            journal = journals.get(commit.tx, run)
        flow = commit.catalog.version(commit.tx, run.flow, run.version) if journal else None
        stretch = Stretch(trace, run.id, run.flow, run.version, run.accepted_at, flow, journal, ending)
        commit.after(_offer, commit.spans, url, run, stretch)


def _offer(sender: SpanSender, url: str, run: Run, stretch: Stretch) -> None:
    if run.version is None and run.trace:  # a child that is refused at once ends before it is given its parent
        named, before = from_row(Trace, run.trace), stretch.trace
        stretch = stretch._replace(trace=before._replace(id=named.id, parent=named.parent, sampled=named.sampled))
    if stretch.trace.sampled:
        sender.offer(url, stretch)
