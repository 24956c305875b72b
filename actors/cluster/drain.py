"""Empties this host for an upgrade. Replicated flows leave by themselves; this moves the rest."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Any

from ...engine.records.runs import UNFINISHED
from ...storage.layout import Table
from ...storage.tables import counts, runs
from ..state.catalog import Deployed
from ..state.context import HostContext
from ..transitions.cluster import draining
from .jetstream import JetStream
from .needs import find_lacks
from .service import Service, all_of

_PAGE = 200
_NOT_EXECUTING = ("queued", "waiting", "paused")


class Drain(Service):
    def __init__(self, context: HostContext, move: Callable[[str, str, str, str], Awaitable[None]]) -> None:
        super().__init__(context)
        self._move, self._by = move, ""
        self._stays: dict[str, str] = {}
        """The flows of which something cannot leave, with the reason."""
        self._subscriptions: dict[str, str] = {}
        """Likewise for those of which only the MQTT subscription stays."""
        self._unconfirmed: set[str] = set()
        """Flows that had their home here, until every host knows that they no longer do."""
        self._looked = False
        self.cluster.answers.update(
            drain=self.set, drained=self.progress, lacks=self._lacks, subscribed=self._is_subscribed
        )

    async def set(self, on: bool, by: str) -> dict[str, Any]:
        cluster = self.cluster
        if on and not cluster.draining:
            if not cluster.takers():
                why = "no other host is up and not draining"
                return {"refused": f"{why}, so nothing could take the work of {cluster.name}"}
            self._by, self._stays, self._looked = by, {}, False
        cluster.draining = on
        if not on:
            self._leave_broker(False)
        cluster.wake("beat")
        cluster.wake("drain")
        return await self.progress()

    async def progress(self) -> dict[str, Any]:
        cluster, stays = self.cluster, self._stays if self.cluster.draining else {}
        with self.context.store.reading() as tx:
            held, unsent = counts.under(tx, "runs"), tx.size(Table.ENVELOPES)
            letters = sum(counts.under(tx, "letters").values())
        live = {name: number for name, number in held.items() if not self._is_stale(name[0])}
        homes = sorted((set(self._homes_here()) | self._unconfirmed) - stays.keys())
        leaving = sum(number for (flow, status), number in live.items() if self._is_leaving(flow, status, stays))
        senders = self.context.watchers.waiting
        reasons = self._subscriptions | stays if cluster.draining else {}
        return {
            "host": cluster.name,
            "draining": cluster.draining,
            "done": cluster.draining and self._looked and not (homes or leaving or unsent or senders),
            "homes": homes,
            "runs": leaving,
            "unsent": unsent,
            "senders": senders,
            "stays": [{"flow": flow, "why": why} for flow, why in sorted(reasons.items())],
            "failed": sum(number for (_, status), number in live.items() if status == "failed"),
            "dead_letters": letters,
        }

    def _is_leaving(self, flow: str, status: str, stays: dict[str, str]) -> bool:
        if flow not in stays:
            return status in UNFINISHED
        return status == "running" and flow not in self._homes_here()

    def _is_stale(self, flow: str) -> bool:
        """What is left here of a replicated flow is only a copy."""
        deployed = self.context.catalog.known.get(flow)
        return bool(deployed and deployed.record.replicated and self.cluster.homes.get(flow) != self.cluster.name)

    def _homes_here(self) -> list[str]:
        flows, cluster = self.context.catalog.flows, self.cluster
        return [flow for flow in flows if flows[flow].needs_home and cluster.homes.get(flow) == cluster.name]

    def _leave_broker(self, leaves: bool) -> None:
        if leaves != self.cluster.mqtt_leaves:
            self.cluster.mqtt_leaves = leaves
            self.context.mail.mqtt.wake()

    async def _is_subscribed(self) -> bool:
        return bool((status := self.context.flags.mqtt_status) and status["connected"])

    async def _leave_subscriptions(self, jetstream: JetStream) -> dict[str, str]:
        """Only while another host is subscribed, or the broker would keep the messages for nobody."""
        cluster, catalog = self.cluster, self.context.catalog
        if not (catalog.settings.mqtt and catalog.devices):
            return {}
        hosts = (host for host in cluster.takers() if "draining" in cluster.peers[host].beat)
        subscribed = any(await all_of(jetstream.ask(host, "subscribed") for host in hosts))
        self._leave_broker(subscribed and cluster.draining)
        why = "no other host is known to be subscribed at the MQTT broker"
        return {} if subscribed else {deployed.record.name: why for deployed, _ in catalog.devices}

    async def empty(self, jetstream: JetStream) -> None:
        cluster, known = self.cluster, self.context.catalog.known
        if not cluster.draining:
            self._unconfirmed.clear()
            return
        self._subscriptions = await self._leave_subscriptions(jetstream)
        homes = self._homes_here()
        self._unconfirmed.update(homes)
        with self.context.store.reading() as tx:
            busy = {flow for flow, status in counts.under(tx, "runs") if status in UNFINISHED and flow in known}
        flows = sorted(flow for flow in busy.union(homes) if not self._is_stale(flow))
        lacks = {host: await self._lacks_of(jetstream, host, flows) for host in cluster.takers()}
        load, stays, work = Counter(cluster.homes.values()), {}, []
        for flow in flows:
            deployed, able = known[flow], [host for host in lacks if flow not in lacks[host]]
            if flow in homes and deployed.flow.host:
                stays[flow] = f"it says 'host: {deployed.flow.host}'"
            elif not able:
                stays[flow] = "; ".join(f"on {host}, {lacks[host][flow]}" for host in lacks) or "no other host is up"
            elif flow in homes and not deployed.record.replicated:
                load[to := min(able, key=load.__getitem__)] += 1
                work.append((flow, to))
            elif flow not in homes and (why := await self._pass_on(deployed, able)):
                stays[flow] = why
        self._stays, self._looked = stays, True
        await all_of(self._move(flow, to, self._by, "drain") for flow, to in work)
        for flow in self._unconfirmed - set(self._homes_here()):
            if cluster.name not in await all_of(jetstream.ask(host, "home", flow) for host in cluster.others_up()):
                self._unconfirmed.discard(flow)

    async def _pass_on(self, deployed: Deployed, hosts: list[str]) -> str | None:
        """Gives why some of its runs stay, if any do."""
        flow, after, why = deployed.record.name, None, None
        while self.cluster.draining:
            with self.context.store.reading() as tx:
                page = list(islice(runs.ids(tx, [flow], _NOT_EXECUTING, after=after), _PAGE))
                found = filter(None, (runs.get(tx, one) for one in page))
                reasons = {run.id: draining.why_it_stays(tx, deployed, run) for run in found}
            why = next(filter(None, reasons.values()), why)
            if free := [run for run, reason in reasons.items() if not reason]:
                await self.commit(draining.pass_on, flow, free, hosts)
            if len(page) < _PAGE:
                break
            after = page[-1]
        return why

    async def _lacks_of(self, jetstream: JetStream, host: str, flows: list[str]) -> dict[str, str]:
        if "lacks" not in self.cluster.peers[host].beat:  # an older release
            known = self.context.catalog.known
            return {flow: "its release has no replicated flows" for flow in flows if known[flow].record.replicated}
        return dict(await jetstream.ask(host, "lacks", flows, timeout_s=5)) if flows else {}

    async def _lacks(self, flows: list[str]) -> dict[str, str]:
        catalog = self.context.catalog
        known = [catalog.known[flow].flow for flow in flows if flow in catalog.known]
        return await asyncio.to_thread(find_lacks, known, catalog.settings, self.context.workspace)
