"""The metrics that live in memory, and so begin again with the host."""

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics

_RUN_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600, 86400)
_COMMIT_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
_RESTART_CAUSES = ("exited", "lease_expired", "garbled", "timeout")

disable_created_metrics()  # type: ignore[no-untyped-call]


class Timings:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        self.commits = Histogram(
            "fuseway_commit_seconds",
            "Time of one group commit, with its fsync.",
            buckets=_COMMIT_BUCKETS,
            registry=registry,
        )
        self.worker_restarts = Counter(
            "fuseway_worker_restarts", "Workers that died or were killed.", ["cause"], registry=registry
        )
        self._runs = Histogram(
            "fuseway_run_duration_seconds",
            "Time from a run's first start to its end, with its waits.",
            ["flow"],
            buckets=_RUN_BUCKETS,
            registry=registry,
        )
        self._by_flow: dict[str, Histogram] = {}
        for cause in _RESTART_CAUSES:
            self.worker_restarts.labels(cause)

    def run_took(self, flow: str, seconds: float) -> None:
        if histogram := self._by_flow.get(flow):
            histogram.observe(max(seconds, 0))

    def expect_flows(self, flows: set[str]) -> None:
        """A series exists from its flow's deploy, since `increase()` misses one that first appears at 1."""
        for flow in self._by_flow.keys() - flows:
            self._runs.remove(flow)
        self._by_flow = {flow: self._runs.labels(flow) for flow in flows}
