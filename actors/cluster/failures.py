"""Raises `link_failing` for a part of the cluster link that fails again and again."""

from ..base import clock
from ..state.context import HostContext
from .conditions import Conditions
from .service import Service

CONNECTION = "connection"
_LEAST_FAILURES = 3
_SLOWEST_TRY_S, _STEADY_S = 75, 8
_ENDLESS = (CONNECTION, "own parcels", "any parcels")
"""These never return while they work, so they count as mended once they have been steady."""
_WORK = {
    CONNECTION: "stay connected to NATS",
    "share": "share deploys, pauses and homes",
    "homes": "settle its flows' homes",
    "send": "send its messages to other hosts",
    "own parcels": "receive the messages that are for it",
    "any parcels": "take its share of the work",
    "ticks": "fire its schedules",
    "grants": "share OAuth tokens",
    "gate": "count credit and device commands",
    "silent hosts": "read the other hosts' heartbeats",
    "safeguards": "check what its replicated flows need",
    "drain": "finish its drain",
}


class Failures(Service):
    def __init__(self, context: HostContext) -> None:
        super().__init__(context)
        self._alerts = Conditions(context, "link_failing")
        self._began = clock.monotonic()

    def report(self) -> None:
        now, patience_s = clock.monotonic(), self.cluster.settings.unreachable_after
        for name, streak in list(self.cluster.failing.items()):
            if now - streak.last_at > (_STEADY_S if name in _ENDLESS else _SLOWEST_TRY_S):
                self.worked(name)
        lasting = {
            name: streak.cause
            for name, streak in self.cluster.failing.items()
            if streak.failures >= _LEAST_FAILURES and streak.last_at - streak.first_at >= patience_s
        }
        if lasting or now - self._began > 2 * patience_s:  # a restart alone mends nothing
            self._alerts.report({(None, name): self._message(name, cause) for name, cause in lasting.items()})

    def _message(self, name: str, cause: str) -> str:
        work = _WORK.get(name, name)
        return f"the host {self.cluster.name} keeps failing to {work}: {cause}"
