"""Which host should have a replicated flow. Hosts may see this differently for a moment; the log settles it."""

from collections import Counter
from collections.abc import Iterable

from ...storage.tables.dedupe import digest
from ..state.catalog import Deployed
from ..transitions.cluster.membership import Membership

QUIET_S = 1.5
"""A home that misses a beat is watched from then on."""


class Placement:
    """As of one moment."""

    def __init__(self, cluster: Membership, flows: Iterable[Deployed], *, closing: bool) -> None:
        self._cluster = cluster
        self._heard = {
            name: peer.beat
            for name, peer in cluster.peers.items()
            if peer.silent_s < QUIET_S and not peer.beat["left"] and "lacks" in peer.beat
        }
        self._heard[cluster.name] = {"lacks": cluster.lacks, "draining": cluster.draining or closing}
        self.load = Counter(cluster.homes.get(one.record.name) for one in flows if not one.record.removed)

    @property
    def willing(self) -> list[str]:
        return [name for name, beat in self._heard.items() if not beat.get("draining")]

    def can_keep(self, host: str | None, flow: str) -> bool:
        return host in self._heard and flow not in self._heard[host or ""]["lacks"]

    def takers(self, deployed: Deployed) -> list[str]:
        """The least loaded first."""
        flow, pinned = deployed.record.name, deployed.flow.host
        able = (host for host in self.willing if self.can_keep(host, flow) and pinned in (None, host))
        return sorted(able, key=lambda host: (self.load[host], digest(f"{flow} {host}".encode())))

    def assign(self, deployed: Deployed) -> str | None:
        """Counts the flow as that host's, so that the next one may go to another."""
        taker = next(iter(self.takers(deployed)), None)
        self.load[taker] += 1
        return taker
