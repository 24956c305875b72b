"""Every decision that a cluster makes differently. These are a single host's answers; `cluster/port.py` has the others.

A method that takes a `commit` is called inside that commit, by a transition.
"""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.flows.flow import Flow
from ...engine.guards.scheduler import Scheduler
from ...engine.reading.document import Problem
from ...engine.records.runs import Message, Run
from ...engine.settings.cluster import ClusterSettings
from ...engine.settings.workspace import Settings
from ...storage.layout import Table
from ...storage.store import Tx
from ...storage.tables.flows import FlowRecord
from ...storage.tables.grants import KeptTokens
from .catalog import Deploy, Deployed
from .flow_log import FlowLog
from .messages import Answer, Job, Offer
from .whereabouts import OnItsWay, Whereabouts, still_on_its_way


class SilentHome(NamedTuple):
    name: str
    obstacle: str | None
    """What keeps every other host from taking the flow over."""


class ClusterPort:
    def __init__(self) -> None:
        self.settings: ClusterSettings | None = None
        self.name = ""
        """This host's, in a cluster."""
        self.in_touch = True
        self.holding = False
        """The cluster may have been stopped without this host's knowledge, so nothing starts or leaves."""
        self.draining = False
        self.homes: dict[str, str] = {}
        self.leaving: set[str] = set()
        """Flows that start nothing, because they are about to be handed over."""
        self.logs: dict[str, FlowLog] = {}
        """For each replicated flow of which this store has a copy. The writer replaces it whole."""
        self.permits: dict[str, float] = {}
        """Until when, by the monotonic clock, workers may start each replicated flow's effects."""
        self.patience_s = 0.0
        """For how long a sender is held while a replicated flow has no home."""
        self.answers: dict[str, Callable[..., Awaitable[Any]]] = {}
        """What other hosts may ask this one."""
        self.mqtt_share = self.mqtt_suffix = ""
        """What goes before each subscription, and after the client's id."""
        self.mqtt_leaves = False
        """The host drains, and leaves the shared subscriptions to the others."""
        self.mqtt_marks: list[tuple[str, str]] = []
        self.mqtt_session: tuple[str, list[Any]] | None = None
        """The client's id and its subscriptions, while a replicated flow has a `device` trigger."""

    def start(self) -> None: ...
    def close(self) -> None: ...
    def wake(self, service: str) -> None: ...
    def report_load(self, flow: str, scheduler: Scheduler) -> None: ...
    def share(self, commit: Any, table: Table, key: bytes, *, proposal: bool = False) -> None: ...
    def route(self, commit: Any, run: Run) -> None: ...
    def tell_parent(self, commit: Any, child: Run) -> None: ...
    def retry_child(self, commit: Any, child: Run, host: str) -> None: ...

    def record(self, commit: Any) -> None: ...

    def wants_log(self, flow: Flow, settings: Settings) -> bool:
        return False

    def replicates(self, deployed: Deployed) -> bool:
        """Also while its log is being closed."""
        return deployed.record.replicated or deployed.record.name in self.logs

    def live_log(self, flow: str) -> FlowLog | None:
        return log if (log := self.logs.get(flow)) and log.live else None

    def awaits_home(self, deployed: Deployed) -> bool:
        """Whether the flow is replicated, and may do nothing here."""
        return self.replicates(deployed) and not self.live_log(deployed.record.name)

    def is_stale(self, run: Run) -> bool:
        """Whether another host may have the true run."""
        log = self.logs.get(run.flow)
        return log is not None and not log.live and run.copy == log.copy and run.status != "completed"

    def may_act(self, flow: str) -> bool:
        return not (log := self.logs.get(flow)) or log.is_leased()

    def are_apart(self, commit: Any, *flows: str) -> bool:
        """Whether one commit can be lost for one of these flows and not the other, so that they need envelopes."""
        return False

    def pass_on(self, message: Message, refusal: Refusal | None, answer: Answer) -> None:
        """Takes input to the home of its replicated flow. With `refusal`, it is to be kept as a dead letter."""
        advice = "restore the setting 'cluster', or deploy it without 'durability'"
        answer(None, Refusal(503, "no_cluster", f"{message.flow} is replicated, and this host is alone; {advice}"))

    def is_home(self, commit: Any, flow: str) -> bool:
        return True

    def send_home(self, commit: Any, run: Run) -> bool:
        """Whether the run has left for its flow's home."""
        return False

    def replacing(self, record: FlowRecord) -> FlowRecord:
        return record

    def origin_of_ticks(self, now: float, every_s: float | None) -> float:
        """The time from which all hosts count a new schedule, or 0."""
        return 0

    def claim_tick(self, commit: Any, flow: str, schedule: str) -> bool:
        """Whether the tick must be won first."""
        return False

    def pooled_credit(self, tx: Tx) -> int:
        return 0

    def take_input(self, offer: Offer, scheduler: Scheduler, now: float) -> list[Job] | None:
        """The jobs for input that is another host's, or that the cluster must first tell from a repeat."""
        return None

    def gate(self, run: str, token: int, progress: Any, effect: Any, answer: Any) -> Job | None:
        """The job for an effect that the whole cluster must allow first."""
        return None

    def first_deploy(self, change: Deploy, problems: list[Problem]) -> Deploy:
        return change

    def is_first_email(self, subject: str, delivery: str) -> bool | None:
        """Whether no host has sent this hour's failure email; None if that is not known."""
        return True

    def hold_grant(self, key: str, ours: KeptTokens) -> KeptTokens:
        """Waits until no other host is refreshing these tokens, and gives the latest."""
        return ours

    def release_grant(self, key: str, ours: KeptTokens) -> None: ...

    def lost_mqtt_sessions(self) -> dict[str, list[Any]]:
        """The sessions that this host is to empty, each as its host's `mqtt_session` was."""
        return {}

    def silent_home(self, flow: str) -> SilentHome | None:
        """Why the flow does nothing, if that is for want of its home."""
        return None

    def hosts(self) -> list[dict[str, Json]]:
        return []

    def view(self) -> dict[str, Json] | None:
        return None

    def home_elsewhere(self, flow: str) -> str | None:
        return None

    async def ask_all(self, question: str, *arguments: Any, timeout_s: float = 1) -> dict[str, Any]:
        """By host, from the others that answer in time."""
        return {}

    def other_hosts(self) -> list[str]:
        """All that the cluster knows, in reach or not."""
        return []

    def stale_flows(self) -> frozenset[str]:
        """Replicated flows whose copy here may not be the true one. Only their completed runs count."""
        return frozenset()

    def ask_each(self, hosts: list[str], question: str, *arguments: Any, timeout_s: float) -> Future[dict[str, Any]]:
        """As `ask_all`, for any thread."""
        raise _single()

    async def locate(self, kind: str, wanted: str, *, to_change: bool = False) -> Whereabouts | None:
        """Where a run or a letter is, if not here. `to_change` gives one that is on its way a moment to arrive."""
        return None

    async def holder(self, kind: str, wanted: str) -> str | None:
        """The other host in whose store it is."""
        if (where := await self.locate(kind, wanted, to_change=True)) and not where.host:
            raise still_on_its_way(where.on_its_way)
        return where.host if where else None

    async def keep_for_run(self, way: OnItsWay, by: tuple[str, str], action: str, *arguments: Any) -> bool:
        """Keeps a signal or a cancel until its run has arrived somewhere. True if it could be done at once."""
        raise _single()

    async def set_credit(self, balance: int | None, more: int) -> bool:
        """Whether the cluster keeps the balance."""
        return False

    async def ask(self, host: str, question: str, *arguments: Any, timeout_s: float = 1) -> Any:
        raise _single()

    async def forget(self, name: str) -> None:
        raise _single()

    async def drain(self, name: str, on: bool | None, by: str = "") -> dict[str, Json]:
        """Begins or ends a host's drain or, with None, only asks how far it is."""
        raise _single()

    async def move(self, flow: str, to: str, by: str, how: str) -> dict[str, Json]:
        raise _single()


def _single() -> Refusal:
    return Refusal(409, "no_cluster", "this is a single host: its settings have no 'cluster'")
