"""Every decision that a cluster makes differently. These are a single host's answers; `cluster/port.py` has the others.

A method that takes a `commit` is called inside that commit, by a transition.
"""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ...engine.guards.scheduler import Scheduler
from ...engine.reading.document import Problem
from ...engine.records.runs import Run
from ...engine.settings.cluster import ClusterSettings
from ...storage.layout import Table
from ...storage.store import Tx
from ...storage.tables.flows import FlowRecord
from ...storage.tables.grants import KeptTokens
from .catalog import Deploy
from .messages import Job, Offer
from .whereabouts import Whereabouts


class ClusterPort:
    def __init__(self) -> None:
        self.settings: ClusterSettings | None = None
        self.name = ""
        """This host's, in a cluster."""
        self.in_touch = True
        self.holding = False
        """The cluster may have been stopped without this host's knowledge, so nothing starts or leaves."""
        self.homes: dict[str, str] = {}
        self.leaving: set[str] = set()
        """Flows that start nothing, because they are about to be handed over."""
        self.answers: dict[str, Callable[..., Awaitable[Any]]] = {}
        """What other hosts may ask this one."""
        self.mqtt_share = self.mqtt_suffix = ""
        """What goes before each subscription, and after the client's id."""
        self.mqtt_marks: list[tuple[str, str]] = []

    def start(self) -> None: ...
    def close(self) -> None: ...
    def wake(self, service: str) -> None: ...
    def report_load(self, flow: str, scheduler: Scheduler) -> None: ...
    def share(self, commit: Any, table: Table, key: bytes, *, proposal: bool = False) -> None: ...
    def route(self, commit: Any, run: Run) -> None: ...
    def tell_parent(self, commit: Any, child: Run) -> None: ...
    def retry_child(self, commit: Any, child: Run, host: str) -> None: ...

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

    async def locate(self, kind: str, wanted: str) -> Whereabouts | None:
        """Where a run or a letter is, unless this is a single host."""
        return None

    async def keep_for_run(self, where: Whereabouts, by: tuple[str, str], action: str, *arguments: Any) -> bool:
        """Keeps a signal or a cancel until its run has arrived somewhere. True if it could be done at once."""
        raise _single()

    async def set_credit(self, balance: int | None, more: int) -> bool:
        """Whether the cluster keeps the balance."""
        return False

    async def ask(self, host: str, question: str, *arguments: Any, timeout_s: float = 1) -> Any:
        raise _single()

    async def forget(self, name: str) -> None:
        raise _single()

    async def move(self, flow: str, to: str, by: str, how: str) -> dict[str, Json]:
        raise _single()


def _single() -> Refusal:
    return Refusal(409, "no_cluster", "this is a single host: its settings have no 'cluster'")
