"""What a host knows of its cluster. Any thread may read it; the runner keeps it up to date."""

import asyncio
import os
import re
import socket
import time
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any, NamedTuple, cast

from ....engine.data.errors import Refusal
from ....engine.flows.flow import Flow
from ....engine.settings.cluster import ClusterSettings, read_host_name
from ...state.cluster_port import ClusterPort
from ...state.messages import Answer
from ...writer.commit import Commit

SILENT_S = 3.5
"""Hosts beat every second. One that has been silent for this long is not counted on."""
_VERDICT_TIMEOUT_S = 2


class Peer(NamedTuple):
    beat: dict[str, Any]
    heard_at: float
    """By the monotonic clock."""

    @property
    def silent_s(self) -> float:
        return time.monotonic() - self.heard_at

    @property
    def up(self) -> bool:
        return self.silent_s < SILENT_S and not self.beat["left"]


class Streak(NamedTuple):
    first_at: float
    last_at: float
    failures: int
    cause: str


class Membership(ClusterPort):
    settings: ClusterSettings

    def __init__(self, settings: ClusterSettings, homes: dict[str, str]) -> None:
        super().__init__()
        self.settings, self.name = settings, _own_name(settings)
        self.in_touch, self.patience_s = False, settings.failover_after + 10
        self.error: str | None = None
        self.failing: dict[str, Streak] = {}
        """Each part of the link that failed at its last try. Only the link's thread uses it."""
        self.homes = homes
        self.peers: dict[str, Peer] = {}
        """The other hosts. Replaced whole, as `homes` is."""
        self.predecessor: dict[str, Any] = {}
        """The last heartbeat of another store that had this host's name."""
        self.full: dict[str, str | None] = {}
        """For each flow, the guard by which it now refuses input here, if any does."""
        self.lacks: dict[str, str] = {}
        """The replicated flows that this host could not run, and why."""
        self.waiters: dict[str, Answer] = {}
        """Senders who wait to hear whether their message is a repeat, by its run."""
        self.due_ticks: dict[tuple[str, str], None] = {}
        self.gated: deque[Any] = deque()
        """Jobs for effects that the whole cluster must allow first."""
        self.loop = asyncio.new_event_loop()
        self.wakeups: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def wake(self, service: str) -> None:
        with suppress(RuntimeError):  # the link has closed; it finds its work in the store at the next start
            self.loop.call_soon_threadsafe(lambda: self.wakeups[service].set())

    def tick_due(self, flow: str, schedule: str) -> None:
        self.due_ticks[flow, schedule] = None
        self.wake("ticks")

    def await_verdict(self, run: str, answer: Answer) -> None:
        """A message with an identity is on disk. If the cluster is slow to judge it, its sender gets its own id."""
        self.waiters[run] = answer
        try:
            timeout_s = _VERDICT_TIMEOUT_S if self.in_touch else 0
            self.loop.call_soon_threadsafe(self.loop.call_later, timeout_s, self.answer_sender, run, None)
        except RuntimeError:
            self.answer_sender(run, None)

    def answer_sender(self, run: str, first: str | None) -> None:
        if answer := self.waiters.pop(run, None):
            answer(first or run, None)

    def is_elsewhere(self, flow: Flow) -> bool:
        """Whether the flow needs a home, and this host is not known to be it."""
        return flow.needs_home and self.homes.get(flow.name) != self.name

    def others_up(self) -> list[str]:
        return [name for name, peer in self.peers.items() if peer.up] if self.in_touch else []

    def lost_mqtt_sessions(self) -> dict[str, list[Any]]:
        """Of the hosts that stay subscribed, the first by name empties those of the silent."""
        beats, peers = [self.predecessor], self.peers
        subscribed = (
            name for name, peer in peers.items() if peer.up and peer.beat.get("mqtt") and not peer.beat["draining"]
        )
        if self.in_touch and all(self.name < host for host in subscribed):
            patience_s = max(self.settings.failover_after, SILENT_S)
            beats += [peer.beat for peer in peers.values() if peer.silent_s > patience_s]
        # A store keeps its session when its host is renamed.
        in_use = {peer.beat["mqtt"][0] for peer in peers.values() if peer.up and peer.beat.get("mqtt")}
        return dict(beat["mqtt"] for beat in beats if beat.get("mqtt") and beat["mqtt"][0] not in in_use)

    def takers(self) -> list[str]:
        """The other hosts that work may be left to."""
        return [
            name for name, peer in self.peers.items() if self.in_touch and peer.up and not peer.beat.get("draining")
        ]

    @property
    def takes_shared_work(self) -> bool:
        """A draining host still does while no other would."""
        return not (self.draining and self.takers())


def of(commit: Commit) -> Membership:
    return cast(Membership, commit.cluster)


def _own_name(settings: ClusterSettings) -> str:
    machine = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])
    try:
        return read_host_name(os.environ.get("FUSEWAY_HOST", "").strip() or settings.host or machine)
    except ValueError as error:
        raise Refusal(400, "invalid_settings", f"this host's name (FUSEWAY_HOST or cluster.host): {error}") from None
