"""One seed's history: messages, faults and a person's actions, then calm, and then the audit."""

import os
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from unittest.mock import patch

import lmdb

from fuseway.actors.ingress.offer import offer
from fuseway.actors.state.messages import Arrival
from fuseway.actors.transitions.deploy import deploy
from fuseway.actors.transitions.steps import signals
from fuseway.engine.data.errors import Refusal
from fuseway.engine.records.runs import ENDED
from fuseway.storage.tables import runs
from fuseway.testing.virtual_time import TICK_S, VirtualClock
from fuseway.testing.workers import StagedPool

from .books import Books, require
from .features import FEATURES
from .flows import KINDS, NAMES, deployment, settings
from .stage import SimulatedStage, shared_set_up
from .troubles import Troubles
from .world import SimulatedWorld, with_functions

_MOST_TURNS = 50_000
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Crash(BaseException):
    pass


class Simulation:
    def __init__(self, seed, *, crash_at=None, trace=None, features=None):
        """`crash_at` is a commit's number and "before" or "after"; with it, no other commit crashes.

        `features` names those to switch on, in place of the seed's own choice.
        """
        self.random = random = Random(seed)
        self.clock, self.books, self.happened = VirtualClock(1_900_000_000), Books(), Counter()
        self.stage, self.commits, self.troubles = None, 0, Troubles(self)
        self.failure_rate = random.choice((0, 0.1, 0.4))
        self._crash_rate, self._crash_at = 0 if crash_at else random.choice((0, 0.01, 0.04)), crash_at
        self._waits, self._crash_now = random.random() < 0.3, False
        self._suspended_from = random.choice((1, 64))
        self._trace, self._written = trace, {}
        self.version, self.frozen, self.disk_full_until, self.is_calm = 1, {}, 0, False
        self.sent, self.messages, self._turns = {}, 0, 0
        chosen = random.sample(sorted(FEATURES), random.choice((0, 1, 1, 2, 2, 3)))
        self.features = {name: FEATURES[name](self) for name in (chosen if features is None else features)}
        self.own_flows = [name for name, feature in self.features.items() if feature.source()]
        for name in self.features:
            self.note(f"with {name}")

    def note(self, what, *details):
        self.happened[what] += 1
        if self._trace:
            self._trace(f"{self.clock.elapsed:10.4f}", what, *details)

    def tally(self):
        return self.happened + Counter(commits=self.commits, runs=len(self.books.stored))

    def run(self):
        real_put, real_delete = runs.put, runs.delete

        def put(tx, run, stored_status):
            self._written[run.id] = copy(run)
            real_put(tx, run, stored_status)

        def delete(tx, run):
            self._written[run.id] = None
            real_delete(tx, run)

        with (
            tempfile.TemporaryDirectory(dir=_IN_MEMORY) as self._data,
            self.clock.installed(),
            patch.object(runs, "put", put),
            patch.object(runs, "delete", delete),
            patch.object(StagedPool, "_new_worker", with_functions(self, StagedPool._new_worker)),
            patch("fuseway.engine.execution.interpreter.SUSPENDED_FROM_RECORDS", self._suspended_from),
            ExitStack() as patches,
        ):
            for one in chain(shared_set_up(), *(feature.patches() for feature in self.features.values())):
                patches.enter_context(one)
            try:
                self.start()
                self._storm()
                self._calm_down()
                self.books.audit(self.features.values())
            finally:
                self.stage.close()
        return self

    # The host's life

    def start(self):
        while True:
            if self.stage:
                self.stage.close()
                self.clock.advance(self.random.choice((0.01, 0.5, 5)))
            self.stage = SimulatedStage(Path(self._data), settings, self.clock, self.features.values())
            self.books.host = self.stage.host
            store = self.stage.host.store
            store.writing = partial(self._writing, store.writing)
            self.disk_full_until = 0
            with suppress(Crash):
                return self.stage.start(self.deployment(), partial(SimulatedWorld, self), workers=2)

    def deployment(self, *, replace=False):
        return deployment(self.version, self.features.values(), replace=replace, waits=self._waits)

    @contextmanager
    def _writing(self, real_writing):
        self._written.clear()
        with real_writing() as tx:
            yield tx
            if not tx.writes:
                return
            self.commits += 1
            self._maybe_crash("before")
            if self.clock.elapsed < self.disk_full_until:
                raise lmdb.Error("No space left on device")
        self._committed()
        self._maybe_crash("after")

    def _committed(self):
        stored = self.books.stored
        changes = [(stored.get(run.id), run) for run in self._written.values() if run]
        if self._trace and changes:
            self.note("commit", *(f"{run.flow}:{run.id}:{run.status}" for _, run in changes))
        deleted = [stored.pop(run) for run, written in self._written.items() if not written and run in stored]
        self.books.committed([run for _, run in changes], self.clock.elapsed, self.stage.host.flags.stop)
        if self.features:
            with self.stage.host.store.reading() as tx:
                for name, feature in self.features.items():
                    feature.committed(tx, [(before, run) for before, run in changes if run.flow == name])
        for run in deleted:  # a fetch leaves no run, and a deploy gathers batches anew
            require(run.id in self.books.removed or run.fetches or run.flow == "batches", "a run vanished")

    def _maybe_crash(self, when):
        if (self.random.random() < self._crash_rate and not self.is_calm) or self._crash_at == (self.commits, when):
            self.note(f"crash {when} a commit")
            raise Crash

    def turn(self, until):
        """One player moves, chosen at random; or time passes, but not beyond `until`. False if nothing is left."""
        self._turns += 1
        # With the clock set back, a key may be held for hours, while a poll looks for room each second.
        require(self._turns < _MOST_TURNS * (10 if self.books.clock_was_set else 1), "the host never comes to rest")
        now = self.clock.elapsed
        due, soonest = self.stage.look(self.frozen)
        if due:
            try:
                self.random.choice(due).turn()
            except Crash:
                self.start()
            if self._crash_now:
                self._crash_now = False
                self.note("crash in a call")
                self.start()
                self.troubles.change_map()
            if self.books.violation:
                raise self.books.violation
        elif now < until:
            self.clock.advance(min(until - now, soonest) + 2 * TICK_S)
        else:
            return False
        return True

    def wait(self, seconds):
        until = self.clock.elapsed + seconds
        while self.turn(until):
            pass

    def take_turns(self, number):
        for _ in range(number):
            self.turn(self.clock.elapsed + 0.01)

    # The storm

    def _storm(self):
        random = self.random
        troubles = random.sample(self.troubles.all(), random.randint(1, 5))
        for _ in range(random.randint(8, 18)):
            for feature in self.features.values():
                if random.random() < 0.35:
                    feature.act()
                    self.take_turns(random.randrange(8))
            (self.send if random.random() < 0.4 else random.choice(troubles))()
            if random.random() < 0.5:
                self.troubles.change_map()
            if random.random() < 0.3:
                self.wait(random.choice((0.03, 0.3, 0.3, 1, 4, 35)))
            self.take_turns(random.randrange(16))

    def send(self, given=None, kind=None, **more):
        if given is None:
            self.messages += 1
            given = {"n": self.messages, "kind": kind or self.random.choice(KINDS), **more}
        self.sent[given["n"]] = given
        self.offer("pay", given, partial(self.books.acknowledge, given["n"]))

    def offer(self, flow, given, on_acknowledged):
        self.note("message", flow, *(f"{name}={value!s:.20}" for name, value in given.items()))

        def answer(run, error):
            if not error:
                on_acknowledged(run)

        host = self.stage.host
        arrival = Arrival("webhook", given, {}, self.clock.wall, sender_id=str(given["n"]))
        deployed = host.catalog.get(flow)
        with suppress(Refusal):  # the store is full
            offer(host, deployed, arrival, answer)

    def ask(self, transition, *arguments, alone=False):
        self.note(
            "signal" if transition is signals.send else transition.__name__,
            *(argument for argument in arguments if isinstance(argument, str)),
        )
        return self.stage.host.request(transition, *arguments, alone=alone)

    def redeploy(self):
        """A feature has changed its flow or its settings."""
        self.ask(deploy, self.deployment(), alone=True)

    def maybe_crash_in_call(self):
        self._crash_now |= self.random.random() < 5 * self._crash_rate and not self.is_calm

    # The calm

    def _calm_down(self):
        self.is_calm, self.failure_rate, self.disk_full_until = True, 0, 0
        for patience_s in (1, 5, 70, 70, 70, 70, *[3600] * 20):
            self.wait(patience_s)
            ended = all(run.status in ENDED for run in self.books.stored.values())
            if ended and all(feature.is_settled() for feature in self.features.values()):
                return
            self.stage.emergency.lift("owner", "api")
            self.wait(0)
            for flow in (*NAMES, *self.own_flows):
                self.troubles.resume(flow)
            for feature in self.features.values():
                feature.calm()
