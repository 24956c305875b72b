"""Finds a run or a dead letter: in some host's store, in an outbox, or in JetStream.

A run goes from a store to an outbox, to JetStream and to a store, and leaves none of them before the next has it. So
looking in that order finds it, and nothing has to be written down when it leaves.
"""

import asyncio
import re
import time
from collections.abc import Iterator
from typing import Any

from nats.js.api import RawStreamMsg
from nats.js.errors import NotFoundError

from ...engine.data.errors import Refusal
from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ...engine.records.runs import Run, time_of
from ...storage.layout import Table
from ...storage.tables import batches, dead_letters, envelopes, runs
from ...storage.tables.envelopes import Envelope
from ..state.context import HostContext
from ..state.whereabouts import OnItsWay, Whereabouts
from .asking import Asking
from .jetstream import JetStream
from .service import Service

_NOUNS = {"run": "run", "letter": "dead letter"}
RUN_ID = re.compile("[0-9a-f]{24}")
_WAIT_S, _SEARCH_S, _ANSWER_S = 2, 2, 2
_LOOKS = 2  # a run that is passed on again can slip by one


class Locator(Service):
    def __init__(self, context: HostContext, asking: Asking) -> None:
        super().__init__(context)
        self._asking = asking

    async def locate(self, kind: str, wanted: str, *, to_change: bool) -> Whereabouts | None:
        """Says 404 only if every host has said that it has no such thing."""
        if kind not in _NOUNS or not RUN_ID.fullmatch(wanted):
            return None
        until, pause_s, looks = time.monotonic() + _WAIT_S, 0.01, 0
        while True:
            where, doubt = await self._look(kind, wanted)
            late, way = time.monotonic() > until, where and where.on_its_way
            if where and (late or not (way and to_change and self._may_arrive(way))):
                return None if where.host == self.cluster.name else where
            if doubt and late:
                raise doubt
            if not (where or doubt) and (looks := looks + 1) > _LOOKS:
                raise Refusal(404, "not_found", f"no host has the {_NOUNS[kind]} '{wanted}'")
            await asyncio.sleep(pause_s if where or doubt else 0)
            pause_s = min(2 * pause_s, 0.25)

    def _may_arrive(self, way: OnItsWay) -> bool:
        return self.cluster.in_touch and way.to in (None, self.cluster.name, *self.cluster.others_up())

    async def _look(self, kind: str, wanted: str) -> tuple[Whereabouts | None, Refusal | None]:
        """What was found, or else why it may still exist."""
        cluster, others, what = self.cluster, self.cluster.other_hosts(), f"the {_NOUNS[kind]} '{wanted}'"
        if await self.holds(kind, wanted):
            return Whereabouts(cluster.name), None
        stores = await self._asking.each(others, "holds", kind, wanted, timeout_s=_ANSWER_S)
        if holder := next((host for host, has in stores.items() if has), None):
            return Whereabouts(holder), None
        between = await self._asking.each(list(stores), "between_stores", kind, wanted, timeout_s=_ANSWER_S)
        between[cluster.name] = await self.between_stores(kind, wanted)
        for part in between.values():
            if part["leaving"]:
                return self._on_its_way(*part["leaving"]), None
        if not cluster.in_touch:
            message = f"this host is not in touch with its cluster, where {what} may be"
            return None, Refusal(503, "host_unreachable", message, hosts=others)
        try:
            if kind == "run" and (found := await self._asking.call(self._in_jetstream, wanted)):
                return found, None
        except Refusal as refusal:
            return None, refusal
        if silent := [host for host in others if host not in between]:
            message = f"{what} may be on {', '.join(silent)}, which did not answer; see 'fuseway hosts'"
            return None, Refusal(503, "host_unreachable", message, hosts=silent)
        live = {flow for part in between.values() for flow in part["live"]}
        for host, part in between.items():
            if flows := sorted(set(part["stale"]) - live):
                message = f"{what} may belong to {flows[0]}, which is changing hands on the host {host}; ask again"
                return None, Refusal(503, "on_its_way", message, hosts=[host])
        return None, None

    def _on_its_way(self, export: Any, to: str | None, envelope: Envelope | None = None) -> Whereabouts:
        return Whereabouts(None, OnItsWay(from_row(Run, export[0]), export[1], to, envelope))

    async def holds(self, kind: str, wanted: str) -> bool:
        with self.context.store.reading() as tx:
            letter = dead_letters.get(tx, wanted) if kind == "letter" else None
            run = runs.get(tx, letter.run if letter else batches.run_of(tx, wanted))
        return bool(run and (letter or kind == "run") and not self.cluster.is_stale(run))

    async def between_stores(self, kind: str, wanted: str) -> dict[str, Any]:
        """The run if it is in this host's outbox, and the replicated flows that have a copy here."""
        leaving = await asyncio.to_thread(self._in_outbox, wanted) if kind == "run" else None
        stale = self.cluster.stale_flows()
        return {"leaving": leaving, "stale": list(stale), "live": list(self.cluster.logs.keys() - stale)}

    def _in_outbox(self, wanted: str) -> tuple[Any, str | None] | None:
        with self.context.store.reading() as tx:
            for key, row in tx.scan(Table.ENVELOPES):
                if wanted.encode() in row and (
                    export := _export_in(envelope := from_row(Envelope, unpack(row)), wanted)
                ):
                    for_home = key.startswith(envelopes.to_home(envelope.flow).encode())
                    return export, self.cluster.homes.get(envelope.flow) if for_home else None
        return None

    async def _in_jetstream(self, jetstream: JetStream, wanted: str) -> Whereabouts | None:
        """Starts where the run's id says that it was made, and then looks at what is older, as clocks may differ."""
        state, until = (await jetstream.js.stream_info(jetstream.stream)).state, time.monotonic() + _SEARCH_S
        if not state.messages:
            return None
        start = await _first_after(jetstream, time_of(wanted), state.first_seq, state.last_seq)
        for at, last in ((start, state.last_seq), (state.first_seq, start - 1)):
            while at <= last and (message := await _next(jetstream, at)):
                for row in await jetstream.unwrap(message.data or b""):
                    if export := _export_in(envelope := from_row(Envelope, row), wanted):
                        to = (message.subject or "").partition(".to.host.")[2] or None
                        return self._on_its_way(export, to, envelope if envelope.kind == "run" else None)
                if time.monotonic() > until:
                    raise Refusal(503, "on_its_way", f"the run '{wanted}' may be among the many that wait for a host")
                at = (message.seq or at) + 1
        return None


async def _next(jetstream: JetStream, sequence: int) -> RawStreamMsg | None:
    try:
        return await jetstream.js.get_msg(jetstream.stream, sequence, ">", next=True)
    except NotFoundError:
        return None


async def _first_after(jetstream: JetStream, moment: float, low: int, high: int) -> int:
    while low < high:
        message = await _next(jetstream, middle := (low + high) // 2)
        if message and message.time and message.time.timestamp() < moment:
            low = middle + 1
        else:
            high = middle
    return low


def _exports(envelope: Envelope) -> Iterator[Any]:
    yield from [envelope.content] if envelope.kind == "run" else envelope.content[2] if envelope.kind == "flow" else ()


def _export_in(envelope: Envelope, wanted: str) -> Any:
    """A gathered message's id leads to its batch."""
    for export in _exports(envelope):
        if export[0][0] == wanted or any(row[0] == Table.BATCHED and row[1] == wanted.encode() for row in export[1]):
            return export
    return None
