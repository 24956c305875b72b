"""The metrics that are read from a snapshot of the store, and the text that Prometheus scrapes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..engine.records.alerts import BROKER_FAULTS, GUARDS, LETTER_REASONS, PAUSE_REASONS, SEVERITIES
from ..engine.records.runs import ENDED
from .timings import Timings

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
FAULTS = ("store_unwritable", "worker_silent", "out_of_descriptors")
Labels = tuple[str, ...]


@dataclass
class Snapshot:
    """Each counter is keyed by its metric's labels."""

    flows: list[str]
    stopped: bool
    store_bytes: int
    hits: Counter[Labels] = field(default_factory=Counter)
    alerts: Counter[Labels] = field(default_factory=Counter)
    ended: Counter[Labels] = field(default_factory=Counter)
    queued: Counter[Labels] = field(default_factory=Counter)
    parked: Counter[Labels] = field(default_factory=Counter)
    overdue: Counter[Labels] = field(default_factory=Counter)
    paused: Counter[Labels] = field(default_factory=Counter)
    circuits: Counter[Labels] = field(default_factory=Counter)
    letters: Counter[Labels] = field(default_factory=Counter)
    faults: Counter[Labels] = field(default_factory=Counter)
    broker: Counter[Labels] = field(default_factory=Counter)
    spans: Counter[Labels] = field(default_factory=Counter)

    def collect(self) -> Iterator[Metric]:
        flow, counter, gauge = self.flows, CounterMetricFamily, GaugeMetricFamily
        yield _family(counter, "guard_hits", "Times that a guard acted.", self.hits, flow=flow, guard=GUARDS)
        yield _family(counter, "alerts", "Alerts raised.", self.alerts, kind=SEVERITIES)
        yield _family(counter, "runs", "Runs that ended.", self.ended, flow=flow, status=ENDED)
        yield _family(gauge, "queue_depth", "Runs in the flow's queue.", self.queued, flow=flow)
        yield _family(gauge, "runs_parked", "Runs that wait, holding no slot.", self.parked, flow=flow)
        yield _family(gauge, "runs_overdue", "Parked runs whose time has passed.", self.overdue, flow=flow)
        yield _family(gauge, "flow_paused", "1 while the flow is paused.", self.paused, flow=flow, reason=PAUSE_REASONS)
        yield _family(gauge, "dead_letters", "Dead letters kept.", self.letters, reason=LETTER_REASONS)
        yield _family(gauge, "fault", "1 while the host has this fault.", self.faults, kind=FAULTS)
        yield _family(gauge, "broker_fault", "1 while the MQTT broker has this fault.", self.broker, kind=BROKER_FAULTS)
        yield _family(counter, "spans", "Spans of traces.", self.spans, outcome=("sent", "dropped"))
        circuits = gauge("fuseway_circuit_open", "1 while a breaker of the step is open.", labels=["flow", "step"])
        for labels, is_open in self.circuits.items():
            circuits.add_metric(labels, is_open)
        yield circuits
        yield gauge("fuseway_emergency_stop", "1 while the emergency stop holds.", int(self.stopped))
        yield gauge("fuseway_store_bytes", "Bytes that the store's tables hold.", self.store_bytes)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    values: Mapping[Labels, int],
    /,
    **labels: Iterable[str],
) -> Metric:
    """Has a series for every combination of the labels, at 0 until something happens."""
    family = kind(f"fuseway_{name}", meaning, labels=list(labels))
    for combination in product(*labels.values()):
        family.add_metric(combination, values[combination])
    return family


def exposition(snapshot: Snapshot, timings: Timings) -> bytes:
    return generate_latest(snapshot) + generate_latest(timings.registry)
