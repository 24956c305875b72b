"""Facts that any thread may read. Each has one writer, which its heading names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...engine.guards.backlog import Backlog
from ...engine.records.stops import Stop


@dataclass(eq=False)
class WorkerStatus:
    solo: bool
    heard_at: float
    pid: int = 0
    ready: bool = False
    short_of_descriptors: bool = False
    leases: set[tuple[str, int]] = field(default_factory=set)


class Flags:
    def __init__(self, *, metered: bool) -> None:
        # host.py
        self.starting = self.closing = False
        self.offline = False
        """For one run without a daemon: no schedule ticks, and no broker is connected."""
        self.url = ""
        # control/emergency_stop.py
        self.stop: Stop | None = None
        self.stop_flag_path = ""
        # control/service.py
        self.bulk: dict[str, dict[str, Any]] = {}
        """How far each bulk change has come."""
        self.followed: dict[str, Any] = {}
        """The latest bulk changes whose outcome was asked for, each a `Followed`."""
        # writer/actor.py
        self.store_fault: str | None = None
        self.commit_began_at = math.inf
        self.commit_failure = (-math.inf, "")
        """On a full disk, the next small commit clears `store_fault` before anyone looks."""
        # transitions/lifecycle/credit.py
        self.metered = metered
        """Whether a credit balance is set."""
        # flow/actor.py
        self.backlog = Backlog()
        self.quiet_input_at = -math.inf
        """When a flow with little to do last gave the writer a job."""
        # flow/breakers.py
        self.breakers: dict[str, dict[str, bool]] = {}
        # pool/actor.py
        self.workers: Sequence[WorkerStatus] = []
        self.suspended: Mapping[str, tuple[int, WorkerStatus]] = {}
        """The parked runs that a worker keeps in memory, each with the token that it parked with."""
        # upkeep/retention.py
        self.store_full = False
        self.retention_waits_for: set[str] = set()
        """The retention classes on which nothing waits to expire, so that retention has no deadline for them."""
        # mqtt/actor.py
        self.broker_faults: frozenset[str] = frozenset()
        """The MQTT actor's: the kinds of its alerts that have not ended."""
        self.mqtt_status: dict[str, Any] | None = None
