"""One machine: its clock, its disk, its cable, and the real host that runs on it."""

import asyncio
import math
import shutil
from functools import partial
from unittest.mock import patch

from fuseway.actors.flow.actor import FlowActor
from fuseway.actors.host import Host
from fuseway.actors.pool.actor import Pool
from fuseway.actors.state.context import HostContext
from fuseway.actors.state.messages import Drain
from fuseway.actors.transitions.deploy import deploy
from fuseway.actors.transitions.runs import leases
from fuseway.actors.upkeep.timers import Timers
from fuseway.actors.writer.actor import Writer
from fuseway.engine.data.errors import Refusal
from fuseway.storage.store import Store
from fuseway.testing.stage import StagedActor
from fuseway.testing.virtual_time import TICK_S, SteppedLoop
from fuseway.testing.workers import StagedPool, StagedWorker

from .flows import deployment, settings_of
from .network import Cable
from .partner import PartnerWorld


class Loop(SteppedLoop):
    call_soon_threadsafe = SteppedLoop.call_soon

    def is_closed(self):
        return False


class OwnClock:
    """Set apart from the true one, and a little fast or slow."""

    def __init__(self, true, random):
        self._true, self.rate, self._booted_s = true, random.uniform(0.99, 1.01), random.uniform(10, 1000)
        self.skew_s, self.advance = 0, true.advance

    @property
    def wall(self):
        return self._true.wall + self.skew_s

    @property
    def elapsed(self):
        return self._booted_s + self._true.elapsed * self.rate


class _Host(Host):
    def __init__(self, machine):
        self._machine = machine
        with patch.object(asyncio, "new_event_loop", lambda: machine.link):
            super().__init__(machine.disk, machine.disk, workers=(1, 1))
        self.faults.reserve.adjust = lambda: None

    def _open(self, _workspace, data):
        return Store(data), settings_of(self._machine.name)[0]

    def _launch(self, child):
        machine = self._machine
        if child.kind is Pool:
            machine.players.append(StagedActor(machine.pool, machine.clock))
        elif child.kind in (Writer, FlowActor, Timers):
            actor = child.kind(child.mailbox, self.fail, *child.arguments)
            machine.players.append(player := StagedActor(actor, machine.clock))
            actor.retire = partial(machine.players.remove, player)

    def commit_now(self, transition, *arguments):
        answer = self.request(transition, *arguments, alone=True)
        self._machine.block(answer.done, 60)
        return answer.result(0)

    fail = HostContext.fail


class _Event:
    """Stands for the event on which the host's main thread waits."""

    def __init__(self, machine):
        self._is_set = False
        self.wait = partial(machine.block, lambda: self._is_set)

    def set(self):
        self._is_set = True


class _LinkThread:
    def __init__(self, machine, runner):
        self._machine, self._runner = machine, runner

    def start(self):
        self._task = self._machine.link.create_task(self._runner._serve())
        self._task.add_done_callback(self._machine.world.check_task)

    def is_alive(self):
        return not self._task.done()

    def join(self, timeout_s):
        self._machine.block(self._task.done, timeout_s)


def is_writer(player):
    return isinstance(getattr(player, "actor", None), Writer)


def is_worker(player):
    return isinstance(player, StagedWorker)


class Machine:
    def __init__(self, world, name, folder):
        self.world, self.name, self.disk, self._copy = world, name, folder / name, folder / f"{name}-copy"
        self.clock, self.cable = OwnClock(world.clock, world.random), Cable(world.server, world.random, world.note)
        self.cable.on_arrival = self.stir
        self.host = self.pool = self.link = self.web = None
        self.serving, self.players, self.clients = False, [], []
        self.due_at, self._frozen = math.inf, []
        """When it next has something to do, by the true clock."""

    def start(self):
        """False if the host refused to start."""
        world = self.world
        self.disk.mkdir(exist_ok=True)
        self.link, self.web = Loop(self.clock), Loop(self.clock)
        self.players = [self.link, self.web]
        with world.on(self):
            host = self.host = _Host(self)
            self.pool = StagedPool(host, host.fail, 1, self.clock, partial(PartnerWorld, world, self))
            runner = host.cluster._runner
            runner._thread, runner._tried = _LinkThread(self, runner), _Event(self)
            try:
                host.start(lambda: host.commit_now(deploy, host.cluster.first_deploy(deployment(self.name), [])))
            except Refusal as refusal:
                if refusal.code != "name_in_use":
                    raise
                self.kill()
                return False
        self.serving = True
        self.stir()
        return True

    def shut_down(self):
        """As `Host.close` does, up to where it stops the writer."""
        host, drained = self.host, _Event(self)
        with self.world.on(self):
            host.drain()
            host.mail.pool.post(Drain(2, drained.set))
            drained.wait(12)
            self.serving = False
            self.freeze(math.inf, lambda player: not (is_writer(player) or player in (self.link, self.web)))
            host.submit(leases.give_back_all)
            host.cluster.close()

    def block(self, is_over, timeout_s):
        self.stir()
        self.world.run_until(is_over, timeout_s)

    def kill(self):
        if not self.host:
            return
        host, self.host, self.serving, self._frozen = self.host, None, False, []
        for client in self.clients:
            client.hang_up()
            client._status = client.CLOSED  # so that nothing leaves while its tasks are cancelled
        with self.world.on(self):
            self.pool.end()
            self.web.close()
            self.link.close()
        host.store.close()
        host.emergency.close()
        self.players, self.clients, self.due_at = [], [], math.inf

    def lose_disk(self):
        shutil.rmtree(self.disk, ignore_errors=True)

    def copy_disk(self):
        shutil.rmtree(self._copy, ignore_errors=True)
        shutil.copytree(self.disk, self._copy, ignore=shutil.ignore_patterns("lock.mdb"))

    def restore_disk(self):
        self.lose_disk()
        shutil.copytree(self._copy, self.disk)

    def freeze(self, seconds, chosen=lambda _player: True):
        self._frozen.append((self.world.clock.elapsed + seconds, chosen))
        self.stir()

    def stir(self):
        if self.host:
            self.due_at = 0

    def is_live(self, flow):
        log = self.host and self.host.cluster.logs.get(flow)
        return bool(log and log.live)

    def turn(self):
        """One of those who have something to do moves, and is given. If there is none, notes when there will be."""
        now, due, soonest_s = self.world.clock.elapsed, [], math.inf
        frozen = self._frozen = [one for one in self._frozen if one[0] > now]
        for player in (*self.players, *self.pool.workers):
            if (wait_s := player.timeout_s()) is not None:
                for until, chosen in frozen:
                    wait_s = max(wait_s, until - now) if chosen(player) else wait_s
                if wait_s <= 0:
                    due.append(player)
                elif wait_s < soonest_s:
                    soonest_s = wait_s
        if not due:
            self.due_at = now + soonest_s / max(self.clock.rate, 1) + TICK_S
            return None
        random = self.world.random
        (player := random.choice(due)).turn()
        while player is self.link and player.timeout_s() == 0 and random.random() < 0.95:
            player.turn()
        return player
