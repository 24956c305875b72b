"""Alerts that last as long as a condition of the cluster does, also across a restart."""

from ...storage.layout import Table
from ..state.context import HostContext
from ..transitions.reporting import events
from ..writer.commit import Commit

Found = dict[tuple[str | None, str], str]
"""Each condition's message, by its flow and subject."""


class Conditions:
    def __init__(self, context: HostContext, kind: str) -> None:
        self._context, self._kind = context, kind
        with context.store.reading() as tx:
            self._found: Found = dict.fromkeys(map(tuple, tx.load(Table.META, _key(kind), [])), "")

    def report(self, found: Found) -> None:
        """Raises what is new, and ends what is no longer found."""
        if found != self._found:
            self._found = found
            self._context.submit(_follow, self._kind, found)


def _key(kind: str) -> bytes:
    return f"conditions {kind}".encode()


def _follow(commit: Commit, kind: str, found: Found) -> None:
    before = {(flow, subject) for flow, subject in commit.tx.load(Table.META, _key(kind), [])}
    for flow, subject in before - found.keys():
        events.end_alert(commit, kind, flow, subject)
    for (flow, subject), message in found.items():
        if (flow, subject) not in before:
            events.alert(commit, kind, flow, message, subject=subject)
        events.reword_alert(commit, kind, flow, subject, lambda _, message=message: message)  # type: ignore[misc]
    commit.tx.save(Table.META, _key(kind), list(found))
