"""A cluster's answers to what the rest of the host asks through `ClusterPort`."""

import asyncio
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...engine.data import topics
from ...engine.data.errors import Refusal, TransientError, suggest
from ...engine.data.rows import from_row
from ...engine.data.units import format_time
from ...engine.data.values import Json
from ...engine.flows.flow import Flow
from ...engine.guards.scheduler import Scheduler
from ...engine.reading.document import Problem
from ...engine.records.runs import Message, Run
from ...engine.records.stops import StopLedger
from ...engine.settings.cluster import ClusterSettings
from ...engine.settings.workspace import Settings
from ...storage.layout import Table
from ...storage.store import Tx
from ...storage.tables import credit_account, log_positions, replicated
from ...storage.tables.flows import FlowRecord
from ...storage.tables.grants import KeptTokens
from ..state.catalog import Deploy
from ..state.cluster_port import SilentHome
from ..state.context import HostContext
from ..state.flow_log import FlowLog
from ..state.messages import Answer, Job, Offer
from ..state.whereabouts import OnItsWay, Whereabouts
from ..transitions.cluster import log_recording, outbox, run_transfer
from ..transitions.cluster.membership import Membership, Peer
from ..transitions.intake import accept
from ..transitions.runs import guard_actions, leases
from ..transitions.steps import dispatch
from ..writer.commit import Commit
from .asking import Asking
from .keeping import Keeper
from .locating import RUN_ID, Locator
from .placement import Placement
from .runner import Runner
from .stop import ClusterStop

_COUNTED_EFFECTS = ("reserve_credit", "command", "publish")
_HANDOVER_TIMEOUT_S = 5


class Cluster(Membership):
    share = staticmethod(outbox.share)
    tell_parent = staticmethod(outbox.tell_distant_parent)
    retry_child = staticmethod(outbox.retry_distant_child)
    route = staticmethod(run_transfer.route)
    record = staticmethod(log_recording.record)

    def __init__(self, context: HostContext, settings: ClusterSettings, data: Path) -> None:
        with context.store.reading() as tx:
            super().__init__(settings, replicated.homes(tx))
            self.logs = {flow: FlowLog(flow, position.copy) for flow, position in log_positions.every(tx).items()}
        self._context, self.emergency = context, ClusterStop(context, data, self.name)
        self.mqtt_share, self.mqtt_suffix = f"{topics.SHARED}fuseway-{settings.workspace}/", f"-{self.name}"
        # A shared subscription cannot be no-local, so a cluster knows its own commands by a mark.
        self.mqtt_marks = [("fuseway-workspace", settings.workspace)]

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._context, self.emergency)

    @cached_property
    def _asking(self) -> Asking:
        return Asking(self._context, self._call)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._context, self._asking)

    @cached_property
    def _keeper(self) -> Keeper:
        return Keeper(self._context, self._asking, self._locator)

    def start(self) -> None:
        locator, keeper = self._locator, self._keeper
        self.answers.update(holds=locator.holds, between_stores=locator.between_stores)
        self.answers.update(holds_which=keeper.holds_which, kept=keeper.carry_out)
        self._runner.more_services["kept requests"] = (keeper.deliver_all, 0.25)
        self._runner.start()

    def close(self) -> None:
        self._runner.close()

    def report_load(self, flow: str, scheduler: Scheduler) -> None:
        self.full[flow] = scheduler.fullness()

    def wants_log(self, flow: Flow, settings: Settings) -> bool:
        return flow.is_replicated(settings)

    def are_apart(self, commit: Commit, *flows: str) -> bool:
        return any(outbox.is_replicated(commit, flow) for flow in flows)

    def pass_on(self, message: Message, refusal: Refusal | None, answer: Answer) -> None:
        self._runner.passing_on.pass_on(message, refusal, answer)

    def is_home(self, commit: Commit, flow: str) -> bool:
        if outbox.is_replicated(commit, flow):
            return self.live_log(flow) is not None
        return replicated.home(commit.tx, flow) == self.name

    def send_home(self, commit: Commit, run: Run) -> bool:
        if not outbox.is_elsewhere(commit, run.flow):
            return False
        if outbox.is_replicated(commit, run.flow):  # the run may be part of a copy, which goes as a whole
            commit.move(run, "queued")
        else:
            run_transfer.send_home(commit, run)
        return True

    def replacing(self, record: FlowRecord) -> FlowRecord:
        return replace(record, replaces_up_to=record.version)

    def origin_of_ticks(self, now: float, every_s: float | None) -> float:
        return round(now - now % every_s, 3) if every_s else now  # hosts share no moment of deploy

    def claim_tick(self, commit: Commit, flow: str, schedule: str) -> bool:
        if outbox.is_replicated(commit, flow):
            return False
        commit.after(self.tick_due, flow, schedule)
        return True

    def pooled_credit(self, tx: Tx) -> int:
        return credit_account.share(tx).pool

    def take_input(self, offer: Offer, scheduler: Scheduler, now: float) -> list[Job] | None:
        message, flow = offer.message, offer.message.flow
        shared = message.identity is not None and message.identity.shared
        deployed = self._context.catalog.known[flow]
        if self.replicates(deployed) or not (shared or self.is_elsewhere(deployed.flow)):
            return None
        with self._context.store.reading() as tx:
            crowded = tx.size(Table.ENVELOPES) >= scheduler.rules.limits.backlog
        home = self.peers.get(self.homes.get(flow, ""))
        ours = "backlog" if crowded else home.beat["full"].get(flow) if home and home.up else None
        if guard := ours or scheduler.refusal(message.ticket(), now):
            offer.refuse(guard, scheduler.rules.limits)
            return [Job(guard_actions.count_hits, (flow, {guard: 1}))] * bool(ours)

        def posted(run: Any, error: Exception | None) -> None:
            self.await_verdict(run, offer.answer) if shared and run == message.run else offer.answer(run, error)

        return [Job(accept.accept, (message, run_transfer.send_input), posted, refusable=True)]

    def gate(self, run: str, token: int, progress: Any, effect: Any, answer: Answer) -> Job | None:
        """The records go ahead of the effect, or those of the run's other branches could overtake them."""

        def recorded(goes_on: Any, error: Exception | None) -> None:
            if not goes_on:
                return answer(None, error)
            self.gated.append(Job(dispatch.perform, (run, token, (b"", 0, []), effect), answer))
            return self.wake("gate")

        return Job(leases.report, (run, token, progress), recorded) if effect[0] in _COUNTED_EFFECTS else None

    def first_deploy(self, change: Deploy, problems: list[Problem]) -> Deploy:
        """A starting host cannot know whether its folder is newer than the cluster, so it only adds flows."""
        known = self._context.catalog.known
        for flow, source, file in change.candidates:
            if (old := known.get(flow.name)) and (old.record.removed or old.source != source):
                state = (
                    "has removed this flow"
                    if old.record.removed
                    else f"runs another text, version {old.record.version}"
                )
                message = f"the cluster {state}; 'fuseway deploy' here gives this file to every host"
                problems.append(Problem(flow.name_line, message, file or "", "warning"))
        new = [candidate for candidate in change.candidates if candidate.flow.name not in known]
        return replace(change, candidates=new, removals=[], replace=False, proposal=True)

    def is_first_email(self, subject: str, delivery: str) -> bool | None:
        first = self._runner.submit(self._runner.call(self._runner.quotas.spend_the_hour, subject, delivery))
        return None if first.exception() else first.result()

    def hold_grant(self, key: str, ours: KeptTokens) -> KeptTokens:
        try:
            return self._runner.submit(self._runner.call(self._runner.grants.hold, key, ours)).result()
        except Refusal as refusal:
            raise TransientError("connection_failed", f"no OAuth token can be got: {refusal.message}") from None

    def release_grant(self, key: str, ours: KeptTokens) -> None:
        self._runner.grants.unshared[key] = ours
        self._runner.submit(self._runner.call(self._runner.grants.release)).exception()

    def hosts(self) -> list[dict[str, Json]]:
        """By name. `stopped` is whether the host has confirmed the stop that holds here."""
        own, flows = self._runner.heartbeats.own_beat(), self._context.catalog.flows
        ledger = from_row(StopLedger, own["stops"])
        return [
            {
                "name": name,
                "this": name == self.name,
                "state": "up" if peer.up else "down" if peer.beat["left"] else "unreachable",
                "draining": bool(peer.up and peer.beat.get("draining")),
                "lacks": peer.beat.get("lacks", {}),
                "heard_at": format_time(time.time() - peer.silent_s),
                "stopped": peer.beat["stopped"] and ledger.is_known_to(from_row(StopLedger, peer.beat["stops"])),
                "homes": [flow for flow in flows if flows[flow].needs_home and self.homes.get(flow) == name],
                **{fact: peer.beat[fact] for fact in ("url", "version", "unsent", "credits_used")},
            }
            for name, peer in sorted((self.peers | {self.name: Peer(own, time.monotonic())}).items())
        ]

    def silent_home(self, flow: str) -> SilentHome | None:
        deployed, home = self._context.catalog.flows.get(flow), self.home_elsewhere(flow)
        if not (deployed and deployed.needs_home and home and self.in_touch) or home in self.others_up():
            return None
        if not deployed.record.replicated:
            return SilentHome(home, "it is not replicated")
        if deployed.flow.host:
            return SilentHome(home, f"it says 'host: {deployed.flow.host}'")
        if Placement(self, [deployed], closing=False).takers(deployed):
            return SilentHome(home, None)
        lacks = {host["name"]: host["lacks"].get(flow) for host in self.hosts() if host["state"] == "up"}
        return SilentHome(
            home, "; ".join(f"on {name}, {why}" if why else f"{name} is draining" for name, why in lacks.items())
        )

    def view(self) -> dict[str, Json] | None:
        facts = {"host": self.name, "workspace": self.settings.workspace, "holding": self.holding}
        unreachable = [host["name"] for host in self.hosts() if host["state"] == "unreachable"]
        return facts | {"in_touch": self.in_touch, "error": self.error, "unreachable": unreachable}

    def home_elsewhere(self, flow: str) -> str | None:
        return None if (home := self.homes.get(flow)) == self.name else home

    async def _call(self, work: Any, *arguments: Any) -> Any:
        return await asyncio.wrap_future(self._runner.submit(self._runner.call(work, *arguments)))

    async def ask(self, host: str, question: str, *arguments: Any, timeout_s: float = 1) -> Any:
        return await self._asking.one(host, question, *arguments, timeout_s=timeout_s)

    async def ask_all(self, question: str, *arguments: Any, timeout_s: float = 1) -> dict[str, Any]:
        return await self._asking.each(self.others_up(), question, *arguments, timeout_s=timeout_s)

    def ask_each(self, hosts: list[str], question: str, *arguments: Any, timeout_s: float) -> Future[dict[str, Any]]:
        return self._runner.submit(self._asking.each(hosts, question, *arguments, timeout_s=timeout_s))

    def other_hosts(self) -> list[str]:
        return sorted(self.peers)

    def stale_flows(self) -> frozenset[str]:
        return frozenset(flow for flow, log in list(self.logs.items()) if not log.live)

    async def locate(self, kind: str, wanted: str, *, to_change: bool = False) -> Whereabouts | None:
        where = await self._locator.locate(kind, wanted, to_change=to_change)
        holder = where.host if where else self.name
        if to_change and holder and RUN_ID.fullmatch(wanted) and self._keeper.waiting(wanted):
            await asyncio.wrap_future(self._runner.submit(self._keeper.deliver(wanted, holder)))  # those came first
        return where

    async def keep_for_run(self, way: OnItsWay, by: tuple[str, str], action: str, *arguments: Any) -> bool:
        return await asyncio.wrap_future(self._runner.submit(self._keeper.keep(way, by, action, *arguments)))

    async def set_credit(self, balance: int | None, more: int) -> bool:
        await self._call(self._runner.quotas.set_credit, balance, more)
        await self.ask_all("refresh")
        return True

    def _known_host(self, name: str) -> dict[str, Json]:
        if name not in (hosts := {view["name"]: view for view in self.hosts()}):
            raise Refusal(404, "not_found", f"there is no host '{name[:70]}'{suggest(name, hosts)}")
        return hosts[name]

    async def forget(self, name: str) -> None:
        if (view := self._known_host(name))["state"] == "up":
            raise Refusal(409, "host_up", f"the host {name} is up; shut it down first")
        if view["homes"]:
            advice = "start a host of that name, and move them"
            raise Refusal(409, "host_is_home", f"{name} is the home of {', '.join(view['homes'])}; {advice}")
        await self._call(self._runner.heartbeats.forget, name)

    async def drain(self, name: str, on: bool | None, by: str = "") -> dict[str, Json]:
        question, arguments = ("drained", ()) if on is None else ("drain", (on, by))
        if self._known_host(name)["this"]:
            answer = await asyncio.wrap_future(self._runner.submit(self.answers[question](*arguments)))  # type: ignore[arg-type, var-annotated]
        elif "draining" not in self.peers[name].beat:
            raise Refusal(409, "cannot_drain", f"{name} runs a release that has no drain; move its flows one by one")
        else:
            answer = await self.ask(name, question, *arguments, timeout_s=5)
        if "refused" in answer:
            raise Refusal(409, "cannot_drain", answer["refused"])
        return dict(answer)

    async def move(self, flow: str, to: str, by: str, how: str) -> dict[str, Json]:
        wanted, target = self._context.catalog.get(flow).flow, self._known_host(to)
        if not self._context.catalog.get(flow).needs_home:
            raise Refusal(409, "no_home", f"{flow} runs on every host; give it 'host: {to}' to pin it")
        if wanted.host and wanted.host != to:
            raise Refusal(409, "pinned", f"{flow} says 'host: {wanted.host}'; change that line and deploy it")
        if target["state"] != "up" or not self.in_touch:
            raise Refusal(503, "host_unreachable", f"the host {to} is not in reach")
        if target["draining"] and not wanted.host:
            raise Refusal(409, "draining", f"the host {to} is draining; end that with 'fuseway drain {to} --end'")
        if why := (self.peers[to].beat.get("lacks", {}) if to in self.peers else self.lacks).get(flow):
            raise Refusal(409, "host_lacks", f"the host {to} cannot run {flow}: {why}")
        if not (arrived := target["this"] and flow in target["homes"]):
            await asyncio.wrap_future(self._runner.submit(self._runner.move(flow, to, by, how)))
        until = time.monotonic() + _HANDOVER_TIMEOUT_S
        while not arrived and time.monotonic() < until:
            await asyncio.sleep(0.02)
            arrived = (await self.ask_all("home", flow)).get(to) == to
        return {"flow": flow, "home": to, "arrived": arrived}
