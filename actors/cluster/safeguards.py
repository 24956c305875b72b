"""Says beforehand what would keep a replicated flow from outliving its home."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from nats.js import api
from nats.js.errors import NotFoundError

from ..base import clock
from ..state.catalog import Catalog, Deployed
from ..state.context import HostContext
from .conditions import Conditions, Found
from .jetstream import JetStream
from .needs import find_lacks
from .service import Service

_LOOK_AGAIN_S = 10
"""Files, secrets and streams change without a deploy."""
_COPIES, _FIRST_TO_SYNC = 3, (2, 10)


class Safeguards(Service):
    def __init__(self, context: HostContext) -> None:
        super().__init__(context)
        self._takeovers = Conditions(context, "cannot_take_over")
        self._unsafe = Conditions(context, "replication_unsafe")
        self._seen: Catalog | None = None
        self._seen_at = self._ask_nats_at = 0.0
        self._alone_since: dict[str, float] = {}

    def _replicated(self) -> list[Deployed]:
        return [deployed for deployed in self.context.catalog.flows.values() if deployed.record.replicated]

    async def find_lacks(self) -> None:
        catalog, now = self.context.catalog, clock.monotonic()
        if catalog is self._seen and now - self._seen_at < _LOOK_AGAIN_S:
            return
        flows = [deployed.flow for deployed in self._replicated()]
        lacks = await asyncio.to_thread(find_lacks, flows, catalog.settings, self.context.workspace) if flows else {}
        self._seen, self._seen_at = catalog, now
        if lacks != self.cluster.lacks:
            self.cluster.lacks = lacks
            self.cluster.wake("beat")

    async def look(self, jetstream: JetStream) -> None:
        """Of the hosts in touch, the first by name raises the alerts."""
        cluster = self.cluster
        await self.find_lacks()
        peers = [host for host in cluster.others_up() if "lacks" in cluster.peers[host].beat]
        flows = self._replicated() if all(cluster.name < host for host in peers) else []
        self._takeovers.report({key: why for deployed in flows for key, why in self._obstacles(deployed).items()})
        if not flows:
            self._unsafe.report({})
        elif clock.monotonic() >= self._ask_nats_at:
            with suppress(NotFoundError):  # the first home has yet to make the stream
                self._unsafe.report(await _risks(jetstream))
                self._ask_nats_at = clock.monotonic() + _LOOK_AGAIN_S

    def _obstacles(self, deployed: Deployed) -> Found:
        cluster, flow, now = self.cluster, deployed.record.name, clock.monotonic()
        home = cluster.homes.get(flow)
        beats = {host: cluster.peers[host].beat for host in cluster.others_up()}
        beats[cluster.name] = {"lacks": cluster.lacks, "draining": cluster.draining}
        pinned = deployed.flow.host
        others = {host: beat for host, beat in beats.items() if host != home and pinned in (None, host)}
        too_old = {flow: "its release has no replicated flows"}
        lacking = {host: why for host, beat in others.items() if (why := beat.get("lacks", too_old).get(flow))}
        found: Found = {
            (flow, host): f"the host {host} could not take {flow} over: {why}" for host, why in lacking.items()
        }
        if any(host not in lacking and not beat.get("draining") for host, beat in others.items()):
            self._alone_since.pop(flow, None)
        elif now - self._alone_since.setdefault(flow, now) >= cluster.settings.unreachable_after:
            why = "; ".join(
                f"on {host}, {lacking[host]}" if host in lacking else f"{host} is draining" for host in others
            )
            why = f"it says 'host: {pinned}'" if pinned else why or "none is up"
            found[flow, ""] = f"no other host could take {flow} over: {why}"
        return found


async def _risks(jetstream: JetStream) -> Found:
    found: Found = {}
    stream = jetstream.logs.name
    if risks := "; ".join(_risks_of((await jetstream.js.stream_info(stream)).config)):
        found[None, stream] = f"replicated flows could lose work, because the NATS stream {stream} {risks}"
    version = jetstream.client.connected_server_version
    if (version.major, version.minor) < _FIRST_TO_SYNC:
        found[None, "version"] = (
            f"replicated flows could lose work in a power cut, because NATS {version.major}.{version.minor} "
            "acknowledges before it has written to disk; run 2.10 or later with 'sync_interval: always'"
        )
    return found


def _risks_of(config: api.StreamConfig) -> Iterator[str]:
    if (copies := config.num_replicas or 1) < _COPIES:
        yield f"has {copies} of the {_COPIES} copies that it needs"
    if config.storage == api.StorageType.MEMORY:
        yield "is kept in memory"
    if config.persist_mode == api.PersistMode.ASYNC:
        yield "acknowledges before it has written (persist_mode)"
    if config.retention != api.RetentionPolicy.LIMITS:
        yield "deletes what has been read (retention)"
    if config.max_age:
        yield "discards entries by their age (max_age)"
    refuses = config.discard == api.DiscardPolicy.NEW  # a full stream then loses nothing
    limits = {
        "max_bytes": not refuses and config.max_bytes,
        "max_msgs": not refuses and config.max_msgs,
        "max_msgs_per_subject": not config.discard_new_per_subject and config.max_msgs_per_subject,
    }
    yield from (f"discards its oldest entries at {name}" for name, most in limits.items() if most and most > 0)
