"""The machines, the server and true time, in one thread. The seed decides who moves next."""

import os
import random as shared_random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

from fuseway.actors.base import clock
from fuseway.actors.base.actor import log
from fuseway.actors.cluster import jetstream
from fuseway.storage.tables import log_positions
from fuseway.testing.virtual_time import TICK_S, VirtualClock

from ..books import Violation, require
from ..flows import cached_load
from .books import Books
from .flows import SOURCES
from .machine import Loop, Machine, is_writer
from .network import SimulatedClient
from .server import Server

_MOST_TURNS = 1_000_000
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class World:
    def __init__(self, seed, trace=None):
        self.random = random = Random(seed)
        self.clock, self.books, self.happened = VirtualClock(1_900_000_000), Books(), Counter()
        self.loop = Loop(self.clock)
        self.server = Server(self.loop, random.choice((None, lambda: random.choice((0.0005, 0.002, 0.02)))))
        self.server.on_store = self.books.stored
        self.machines, self.named = [], {}
        self.after_turn = None
        """Told of each machine that has moved."""
        self._trace, self._machine, self._own_clock = trace, None, self.clock
        self._failure, self._turns, self._live, self._epochs = None, 0, {}, {}

    def note(self, what, *details):
        self.happened[what] += 1
        if self._trace:
            self._trace(f"{self.clock.elapsed:10.4f}", what, *details)

    def tally(self):
        return self.happened + Counter(seconds=round(self.clock.elapsed))

    @contextmanager
    def installed(self, names, also_replaced):
        """Whatever asks for the time, for chance or for a NATS client gets that of the machine that is moving."""
        wall, elapsed = (lambda: self._own_clock.wall), (lambda: self._own_clock.elapsed)
        chance = Random(self.random.random())
        replaced = [
            *((time, "time", wall), (clock, "now", wall), (time, "monotonic", elapsed), (clock, "monotonic", elapsed)),
            *((os, "urandom", chance.randbytes), (shared_random, "_urandom", chance.randbytes)),
            *((shared_random, name, getattr(chance, name)) for name in ("sample", "random", "uniform", "choice")),
            *((jetstream, "Client", self._new_client), (log, "exception", self._logged)),
        ]
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_IN_MEMORY)))
            stack.enter_context(patch("fuseway.actors.state.catalog.load_flow", cached_load))
            for replacement in replaced + also_replaced:
                stack.enter_context(patch.object(*replacement))
            self.named = {name: Machine(self, name, folder) for name in names}
            self.machines = list(self.named.values())
            for ending in (self.loop.close, *(machine.kill for machine in self.machines)):
                stack.callback(ending)
            yield

    def _new_client(self):
        self._machine.clients.append(client := SimulatedClient(self._machine.cable))
        return client

    def _logged(self, *_message):
        """The host would log this error and go on."""
        if self._machine.host:
            self._failure = self._failure or sys.exception()

    def check_task(self, task):
        self._failure = self._failure or (None if task.cancelled() else task.exception())

    @contextmanager
    def reporting(self):
        """For checks inside a worker's task, which would swallow their finding."""
        try:
            yield
        except Violation as violation:
            self._failure = self._failure or violation

    @contextmanager
    def on(self, machine):
        before = self._machine, self._own_clock
        self._machine, self._own_clock = machine, machine.clock
        try:
            yield
        finally:
            self._machine, self._own_clock = before

    def run_until(self, is_over, timeout_s):
        true, until = self.clock, self.clock.elapsed + timeout_s
        while not is_over() and true.elapsed < until:
            self._turns += 1
            require(self._turns < _MOST_TURNS, "the cluster never comes to rest")
            now, wait_s = true.elapsed, self.loop.timeout_s()
            due = [machine for machine in self.machines if machine.due_at <= now]
            if wait_s is not None and wait_s <= 0 and (not due or self.random.random() < 0.3):
                self.loop.turn()
            elif due:
                self._move(self.random.choice(due))
            else:
                soonest = min(until, now + (wait_s or timeout_s), *(machine.due_at for machine in self.machines))
                true.advance(soonest - now + TICK_S)
            if self._failure:
                raise self._failure

    def _move(self, machine):
        before = self._machine, self._own_clock
        self._machine, self._own_clock = machine, machine.clock
        try:
            moved = machine.turn()
        finally:
            self._machine, self._own_clock = before
        if is_writer(moved):
            self._note_homes(machine)
        if self.after_turn:
            self.after_turn(machine)

    def _note_homes(self, machine):
        live = [flow for flow in SOURCES if machine.is_live(flow)]
        for flow in live:
            if flow not in self._live.get(machine.host, ()) and self._is_latest_claim(machine, flow):
                self.note("taken over" if flow in self.books.homes else "first home", flow, machine.name)
                self.books.homes[flow] = machine
        self._live[machine.host] = live

    def _is_latest_claim(self, machine, flow):
        """A host that froze just after its claim may wake when another has claimed since. It is then an old home."""
        with machine.host.store.reading() as tx:
            epoch = log_positions.get(tx, flow).epoch
        self._epochs[flow] = max(epoch, self._epochs.get(flow, 0))
        return epoch == self._epochs[flow]
