"""Heartbeats. Each carries its host's ledger of stops, so they also spread, store and confirm the emergency stop."""

import asyncio
import time
from typing import Any

from nats.aio.msg import Msg

from ... import __version__
from ...engine.data.errors import Refusal
from ...engine.data.rows import from_row
from ...engine.data.units import format_duration
from ...engine.records.stops import StopLedger
from ...storage.layout import Table
from ...storage.tables import counts, log_positions
from ..state.context import HostContext
from ..transitions.cluster.membership import SILENT_S, Peer
from ..transitions.reporting import events
from ..writer.commit import Commit
from .holdings import describe_loss, holdings
from .jetstream import JetStream, Unanswered
from .service import Service, all_of, woken
from .stop import ClusterStop

_BEAT_S = 1


class Heartbeats(Service):
    def __init__(self, context: HostContext, emergency: ClusterStop) -> None:
        super().__init__(context)
        self._emergency = emergency
        self.stored_at = 0.0
        """When NATS last stored a beat, by the monotonic clock."""
        self.changed_at = time.monotonic()
        """When this host last lost or regained touch."""
        self._admitted = False
        self._reported: set[str] = set()
        self._forgotten_at: dict[str, float] = {}
        self._beating: set[asyncio.Task[None]] = set()

    async def listen(self, jetstream: JetStream) -> None:
        """Hears each beat on its way into the bucket, which works even while JetStream has no leader."""

        async def heard(message: Msg) -> None:
            self._hear(await jetstream.unwrap(message.data))

        await jetstream.client.subscribe(jetstream.hosts.subjects, cb=heard)

    async def catch_up(self, jetstream: JetStream) -> None:
        if not self._admitted:
            await self._check_name(jetstream)
        asked_at = time.monotonic()
        async for entry in jetstream.hosts.since(0):
            self._hear(entry.value, asked_at)
        await self.beat(jetstream)

    async def _check_name(self, jetstream: JetStream) -> None:
        """A host that has just died looks like a namesake, so only one that beats again is taken for that."""
        other = (await jetstream.hosts.get(self.cluster.name)).value
        is_another = other and other.get("store") not in (None, self.context.store.tag)
        while is_another and not other["left"] and abs(time.time() - other["at"]) < SILENT_S:
            await asyncio.sleep(_BEAT_S / 4)
            before, other = other, (await jetstream.hosts.get(self.cluster.name)).value
            if other.get("at") != before["at"] and not other.get("left", True):
                advice = "give each its own cluster.host or FUSEWAY_HOST"
                raise Refusal(409, "name_in_use", f"another host is already called {self.cluster.name}; {advice}")
            is_another = "store" in other
        if is_another and (loss := describe_loss(other)):  # before our first beat replaces that one
            await self.commit(_raise_loss, other["store"], loss)
        if is_another:
            self.cluster.predecessor = other
        self._admitted = True

    def _hear(self, beat: dict[str, Any], asked_at: float | None = None) -> None:
        """A beat from the bucket comes with when it was asked for, since its host may have been forgotten since."""
        cluster, name, stored = self.cluster, beat["name"], asked_at is not None
        self._emergency.hear(from_row(StopLedger, beat["stops"]))
        known = cluster.peers.get(name)
        if beat.get("forgotten"):
            cluster.peers = {other: peer for other, peer in cluster.peers.items() if other != name}
            self._forgotten_at[name] = time.monotonic()
        elif asked_at is not None and self._forgotten_at.get(name, 0) >= asked_at:
            return
        elif name != cluster.name and not (known and stored and known.beat["at"] >= beat["at"]):
            age_s = max(time.time() - beat["at"], 0) if stored else 0
            cluster.peers = cluster.peers | {name: Peer(beat, time.monotonic() - age_s)}

    def own_beat(self, *, left: bool = False) -> dict[str, Any]:
        context = self.context
        with context.store.reading() as tx:
            unsent, credits_used = tx.size(Table.ENVELOPES), counts.get(tx, "credits")
            homes = [flow for flow, home in self.cluster.homes.items() if home == self.cluster.name]
            holds = holdings(tx, context.catalog, homes)
            copies = {flow: position.epoch for flow, position in log_positions.every(tx).items()}
        return {
            "name": self.cluster.name,
            "store": context.store.tag,
            "at": time.time(),
            "url": context.flags.url,
            "version": __version__,
            "left": left,
            "stops": self._emergency.ledger,
            "stopped": context.flags.stop is not None,
            "full": {flow: guard for flow, guard in list(self.cluster.full.items()) if guard},
            "lacks": self.cluster.lacks,
            "draining": self.cluster.draining or context.flags.closing,
            "mqtt": self.cluster.mqtt_session,
            "unsent": unsent,
            "holds": holds,
            "copies": copies,
            "credits_used": credits_used,
        }

    async def beat(self, jetstream: JetStream, *, left: bool = False) -> None:
        began = time.monotonic()
        await jetstream.hosts.put(self.cluster.name, self.own_beat(left=left))
        self.stored_at = max(self.stored_at, began)

    async def keep_beating(self, jetstream: JetStream) -> None:
        """No beat waits for the one before, so a stop leaves at once however slow the bucket is."""

        async def beat() -> None:
            try:
                await self.beat(jetstream)
            except Unanswered as error:
                jetstream.last_error = error

        while True:
            await woken(self.cluster.wakeups["beat"], _BEAT_S)
            if self._admitted:
                self._beating.add(task := asyncio.create_task(beat()))
                task.add_done_callback(self._beating.discard)

    async def poll(self, jetstream: JetStream) -> None:
        """A host may have stored one last beat, with a stop in it, that did not come this way."""
        silent = [name for name, peer in self.cluster.peers.items() if not peer.up]
        asked_at = time.monotonic()
        for entry in await all_of(map(jetstream.hosts.get, silent)):
            if entry.value:
                self._hear(entry.value, asked_at)

    async def forget(self, jetstream: JetStream, name: str) -> None:
        await jetstream.hosts.put(name, gone := {"name": name, "stops": self._emergency.ledger, "forgotten": True})
        self._hear(gone)

    def report_the_unreachable(self) -> None:
        """A host reports itself when it is cut off. Of those in touch, the first by name reports the others."""
        cluster, timeout_s = self.cluster, self.cluster.settings.unreachable_after
        if time.monotonic() - self.changed_at < timeout_s:
            return
        span = format_duration(timeout_s)
        if not cluster.in_touch:
            holds = "it starts no run" if self.cluster.holding else "it goes on alone, and hears no other host's stop"
            why = f" ({cluster.error})" if cluster.error else ""
            found = {cluster.name: f"the host {cluster.name} has not reached NATS for {span}{why}; {holds}"}
        else:
            found = {
                name: f"the host {name} has not been heard for {span}; {_what_waits(peer.beat)}"
                for name, peer in cluster.peers.items()
                if peer.silent_s > max(timeout_s, SILENT_S) and not peer.beat["left"]
                if all(cluster.name < other for other in cluster.others_up())
            }
        for name in found.keys() - self._reported:
            self.context.submit(_raise_alert, name, found[name])
        unknown = set() if cluster.in_touch else self._reported  # it cannot tell whether those have returned
        for name in self._reported - found.keys() - unknown:
            self.context.submit(events.end_alert, "host_unreachable", None, name)
        self._reported = unknown | set(found)


def _what_waits(beat: dict[str, Any]) -> str:
    if beat.get("holds", {}).get("replicated"):
        return "replicated flows move to hosts that can take them; its other runs and messages wait for its return"
    return "its runs and messages wait for its return"


def _raise_alert(commit: Commit, host: str, message: str) -> None:
    events.alert(commit, "host_unreachable", None, message, subject=host)


def _raise_loss(commit: Commit, store: str, message: str) -> None:
    events.alert(commit, "host_replaced", None, message, subject=store)
