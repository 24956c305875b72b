"""A host whose actors and workers take turns in the caller's thread. Nothing moves unless it is told to."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..actors.base.actor import Actor
from ..actors.base.supervisor import Child
from ..actors.flow.actor import FlowActor
from ..actors.host import Host
from ..actors.pool.actor import Pool
from ..actors.state.catalog import Deploy
from ..actors.state.context import HostContext
from ..actors.transitions.deploy import deploy
from ..actors.upkeep.timers import Timers
from ..actors.writer.actor import Writer
from ..engine.settings.workspace import Settings
from ..storage.store import Store
from .virtual_time import TICK_S, VirtualClock
from .workers import MakeWorld, StagedPool, StagedWorker


class StagedActor:
    def __init__(self, actor: Actor[Any], virtual: VirtualClock) -> None:
        self.actor, self._clock, self._begun = actor, virtual, False

    def timeout_s(self) -> float | None:
        actor = self.actor
        if not self._begun or actor.mailbox.woken or (isinstance(actor, StagedPool) and actor.wires.take_readable()):
            return 0
        return None if actor.deadline is None else actor.deadline - self._clock.wall

    def turn(self) -> None:
        actor = self.actor
        if not self._begun:
            self._begun = True
            actor.begin()
        elif actor.deadline is not None and actor.deadline <= self._clock.wall:
            self._clock.advance(TICK_S)  # an actor may count on the time having passed its deadline
        actor.handle(actor.mailbox.take())


Player = StagedActor | StagedWorker


class _StagedHost(Host):
    """The daemon's own wiring, with actors that have no threads."""

    def __init__(self, data: Path, workspace: Path, settings: Settings, add: Callable[[Child], None]) -> None:
        self._settings, self._add = settings, add
        super().__init__(workspace, data, workers=(1, 1), offline=True)

    def _open(self, workspace: Path, data: Path) -> tuple[Store, Settings]:
        return Store(data, rehearsal=True), self._settings

    def _launch(self, child: Child) -> None:
        self._add(child)

    fail = HostContext.fail


class Stage:
    """No schedule ticks, nothing is delivered to people or brokers, and retention removes nothing."""

    def __init__(self, data: Path, workspace: Path, settings: Settings, virtual: VirtualClock) -> None:
        self.clock = virtual
        self._actors: list[StagedActor] = []
        self.host = self.hub = _StagedHost(data, workspace, settings, self._add)
        self.host.commit_now = self.request  # type: ignore[method-assign]
        self.emergency = self.host.emergency
        self.pool: StagedPool | None = None

    def start(self, change: Deploy, make_world: MakeWorld, workers: int = 1) -> None:
        self.pool = StagedPool(self.host, self.host.fail, workers, self.clock, make_world)
        self.host.start(lambda: self.request(deploy, change))

    def _add(self, child: Child) -> None:
        if child.kind is Pool and self.pool:
            self._actors.append(StagedActor(self.pool, self.clock))
        elif child.kind in (Writer, FlowActor, Timers):
            self._actors.append(StagedActor(child.kind(child.mailbox, self.host.fail, *child.arguments), self.clock))

    def request(self, transition: Callable[..., Any], *arguments: Any) -> Any:
        """Commits a transition now. Only the writer moves."""
        answer = self.host.request(transition, *arguments, alone=True)
        self._actors[0].turn()
        return answer.result(0)

    def waiting(self) -> list[tuple[float, Player]]:
        """Those who have something to do, each with the seconds until then."""
        players: list[Player] = [*self._actors, *(self.pool.workers if self.pool else ())]
        return [(timeout, player) for player in players if (timeout := player.timeout_s()) is not None]

    def close(self) -> None:
        """As abrupt as a crash."""
        if self.pool:
            self.pool.end()
        self.host.store.close()
        self.emergency.close()
