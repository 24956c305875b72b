"""The deployed flows and the settings, as of the last commit."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from ...engine.data.errors import Refusal, suggest
from ...engine.data.preconditions import etag_of
from ...engine.execution.signal_waits import SignalWait, open_waits
from ...engine.flows.flow import Flow
from ...engine.flows.loader import load_flow, stand_in
from ...engine.guards.scheduler import Rules
from ...engine.reading.document import InvalidDocument
from ...engine.records.journal import unpack_records
from ...engine.records.runs import Run
from ...engine.settings.limits import Limits
from ...engine.settings.workspace import Settings
from ...storage.checksums import Damaged
from ...storage.store import Tx
from ...storage.tables import flows, journals, signals
from ...storage.tables.flows import FlowRecord
from ..base.actor import log


def load_stored(source: str, name: str) -> Flow:
    try:
        return load_flow(source, name)
    except InvalidDocument as invalid:
        log.error("the stored flow %s cannot be loaded: %s", name, invalid)
        return stand_in(source, name, invalid)


load_version, _stored_version = lru_cache(maxsize=64)(load_flow), lru_cache(maxsize=64)(load_stored)


@dataclass(frozen=True)
class Deployed:
    record: FlowRecord
    source: str
    flow: Flow
    limits: Limits
    settings: Settings

    @property
    def creator(self) -> str:
        return self.flow.creator or self.record.creator

    @cached_property
    def etag(self) -> str:
        return etag_of([self.record.version, self.source])

    @property
    def needs_home(self) -> bool:
        return self.flow.needs_home or self.record.replicated

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.limits, self.flow.root, self.flow.rate, self._own_or_default("overflow"))

    @cached_property
    def waits_out_outages(self) -> bool:
        return self._own_or_default("on_outage") == "wait"

    def _own_or_default(self, key: str) -> str:
        return str(getattr(self.flow if key in self.flow.model_fields_set else self.settings, key))


class Catalog:
    """Never changed: the writer replaces it whole, so any thread may read it."""

    def __init__(self, settings: Settings, entries: dict[str, tuple[FlowRecord, str, Flow]]) -> None:
        self.settings, self._entries = settings, entries
        self.known = {
            name: Deployed(record, source, flow, settings.limits_of(flow.limits), settings)
            for name, (record, source, flow) in sorted(entries.items())
        }
        """With the removed flows, whose started runs still finish."""
        self.flows = {name: deployed for name, deployed in self.known.items() if not deployed.record.removed}
        self.devices = [(deployed, inbound) for deployed in self.flows.values() for inbound in deployed.flow.on.device]
        self.status_listeners: dict[tuple[str, str], list[Deployed]] = {}
        for deployed in self.flows.values():
            for watched in {(status.flow, status.step) for status in deployed.flow.on.status}:
                self.status_listeners.setdefault(watched, []).append(deployed)
        self.listeners: dict[str, list[Deployed]] = {}
        for deployed in self.flows.values():
            for event in dict.fromkeys(deployed.flow.on.event):
                self.listeners.setdefault(event, []).append(deployed)
        self._failure_handlers = [deployed for deployed in self.flows.values() if deployed.flow.on.failure]

    @classmethod
    def from_store(cls, tx: Tx, settings: Settings) -> "Catalog":
        entries = {}
        for record in flows.every(tx):
            version = flows.get_version(tx, record.name, record.version)
            source = version.source if version else ""
            entries[record.name] = (record, source, load_stored(source, record.name))
        return cls(settings, entries)

    def changed(self, settings: Settings, entries: dict[str, tuple[FlowRecord, str, Flow]]) -> "Catalog":
        return Catalog(settings, self._entries | entries)

    def get(self, name: str) -> Deployed:
        if deployed := self.flows.get(name):
            return deployed
        raise Refusal(404, "not_found", f"there is no flow '{name[:120]}'{suggest(name, self.flows)}")

    def failure_handlers(self, name: str) -> list[Deployed]:
        return [one for one in self._failure_handlers if any(failure.matches(name) for failure in one.flow.on.failure)]

    def version(self, tx: Tx, name: str, number: int | None) -> Flow | None:
        if (current := self.known.get(name)) and current.record.version == number:
            return current.flow
        stored = flows.get_version(tx, name, number or 0)
        return stored and _stored_version(stored.source, name)

    def has_newer(self, run: Run) -> bool:
        """Whether its flow has changed since it began."""
        deployed = self.flows.get(run.flow)
        return deployed is not None and run.version not in (None, deployed.record.version)

    def waits(self, tx: Tx, run: Run, now: float) -> list[SignalWait]:
        """The waits for a signal that can still be answered."""
        try:
            records = [] if run.ended else unpack_records(journals.get(tx, run))
        except Damaged:
            return []
        return [
            wait
            for wait in open_waits(self.version(tx, run.flow, run.version), run, records)
            if wait.deadline is None or now < wait.deadline
            if not any(
                signals.first(tx, run.id, name) for name in (wait.signal, signals.for_wait(wait.signal, wait.id))
            )
        ]


class Candidate(NamedTuple):
    flow: Flow
    source: str
    file: str | None


@dataclass
class Deploy:
    by: str
    candidates: list[Candidate] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)
    settings: tuple[Settings, str] | None = None
    """With their text, which is kept as the last good settings."""
    how: str = "api"
    replace: bool = False
    """Ends the unfinished runs of older versions as dead letters."""
    proposal: bool = False
    """From a starting host's folder, which may be stale: it yields to whatever the cluster has."""
    message: str | None = None
    commit: str | None = None
    """Git's."""
    code: dict[str, str] | None = None
    """The digests of the workspace's Python files, by which the next deploy knows what changed."""
    restores: tuple[int, int] | None = None
    held_back: str = ""
    """These two are a rollback's; see `Version` and `FlowRecord`."""
