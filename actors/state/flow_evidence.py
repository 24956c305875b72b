"""What the records say of one flow, as plain values, so that several hosts' can be put together."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any

from ...engine.data.values import unpack
from ...engine.records.alerts import QUIET_S
from ...engine.records.runs import STATUSES, Run
from ...storage import undelivered
from ...storage.checksums import Damaged
from ...storage.store import Tx
from ...storage.tables import batches, counts, cursors, guards, inputs, logs, runs
from ..base import clock
from .catalog import Catalog

_SAMPLE, _MOST_ALERTS = 100, 3
_SAMPLES = {"recent": _SAMPLE, "ways": _SAMPLE, "failures": _SAMPLE, "last_completed": 1}
UNDELIVERED = ("figures", "failures", "last_completed")
EVERYTHING = (*UNDELIVERED, "recent", "ways", "alerts", "fetch_failures", "skipped_labels")


class Evidence:
    """Each part is read when it is first wanted. A sample has a row for each run, id first, newest first."""

    def __init__(self, catalog: Catalog, tx: Tx, flow: str, stopped: Callable[[str], int]) -> None:
        self._catalog, self._tx, self._flow, self._stopped = catalog, tx, flow, stopped

    def parts(self, names: Sequence[str], *, stale: bool) -> dict[str, Any]:
        looping = (pause := guards.get_pause(self._tx, self._flow)) and pause.reason == "runs_per_minute"
        found: dict[str, Any] = {name: getattr(self, name) if name != "ways" or looping else [] for name in names}
        if stale:
            found |= {"figures": {}, "failures": []}
            found["recent"] = [row for row in found.get("recent", ()) if row[1] == "completed"]
        return found

    def take(self, parts: dict[str, Any]) -> None:
        """Puts all the hosts' parts, added up, in place of this store's."""
        for name, part in parts.items():
            most = _SAMPLES.get(name)
            setattr(self, name, sorted(part, key=itemgetter(0), reverse=True)[:most] if most else part)

    @cached_property
    def figures(self) -> dict[str, Any]:
        tx, flow = self._tx, self._flow
        return {
            **undelivered.of_flow(tx, flow)._asdict(),
            **batches.gathering(tx, flow),
            "queued": counts.get(tx, "runs", flow, "queued"),
            "stopped": self._stopped(flow),
            "letters": {reason: number for (reason,), number in counts.under(tx, "letters", flow).items() if number},
        }

    def count(self, name: str) -> int:
        return int(self.figures.get(name, 0))

    @property
    def letters(self) -> dict[str, int]:
        return dict(self.figures.get("letters", {}))

    @cached_property
    def recent(self) -> list[tuple[str, str]]:
        return [(run.id, run.status) for run in self._latest(STATUSES)]

    @cached_property
    def ways(self) -> list[tuple[str, str]]:
        """How each came."""
        return [
            (run.id, " → ".join([*run.chain, self._flow]) if run.chain else self._trigger_of(run))
            for run in self._latest(STATUSES)
        ]

    @cached_property
    def failures(self) -> list[tuple[str, Any, bool, bool]]:
        """Each with its error, whether it was discarded, and whether the flow has a newer version."""
        newer = self._catalog.has_newer
        return [(run.id, run.error, run.letter_fate == "discarded", newer(run)) for run in self._latest(["failed"])]

    @cached_property
    def last_completed(self) -> list[tuple[str, bool]]:
        """With whether the flow has a newer version."""
        return [(run.id, self._catalog.has_newer(run)) for run in islice(self._latest(["completed"]), 1)]

    @cached_property
    def alerts(self) -> list[logs.Entry]:
        since = clock.now() - QUIET_S
        recent = (alert for alert in islice(logs.ALERTS.newest(self._tx), _SAMPLE) if alert["last_at"] > since)
        return [
            alert
            for alert in recent
            if alert["flow"] == self._flow and alert["kind"] != "flow_paused" and not alert.get("resolved_at")
        ][:_MOST_ALERTS]

    @cached_property
    def fetch_failures(self) -> list[tuple[str, str]]:
        kinds = (trigger.kind for trigger in self._catalog.known[self._flow].flow.on.fetching)
        return [(kind, why) for kind in kinds if (why := cursors.failure(self._tx, self._flow, kind))]

    @cached_property
    def skipped_labels(self) -> list[logs.Entry]:
        events = islice(logs.events(self._flow).newest(self._tx), _SAMPLE)
        return [event for event in events if event["kind"] == "label_skipped"]

    def _latest(self, statuses: tuple[str, ...] | list[str]) -> Iterator[Run]:
        for found in islice(runs.ids(self._tx, [self._flow], statuses, backwards=True), _SAMPLE):
            yield from filter(None, [runs.get(self._tx, found)])

    def _trigger_of(self, run: Run) -> str:
        try:
            trigger = unpack(inputs.get(self._tx, run.id))[1]
        except Damaged:
            return "a way that is no longer recorded"
        by_flow = str(trigger.get("headers", {}).get("user-agent")).startswith("fuseway/")
        return f"its {trigger['kind']} trigger" + (", called by a flow's http step" if by_flow else "")
