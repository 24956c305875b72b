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

from fuseway.actors.control.latest import Planner
from fuseway.actors.ingress.offer import offer
from fuseway.actors.state.messages import Arrival
from fuseway.actors.transitions.deploy import deploy
from fuseway.actors.transitions.runs import guard_actions, latest, recovery
from fuseway.actors.transitions.steps import maps, signals
from fuseway.engine.data.errors import Refusal
from fuseway.engine.records.runs import ENDED
from fuseway.storage.layout import Table, key
from fuseway.storage.tables import dead_letters, guards, runs
from fuseway.testing.virtual_time import TICK_S, VirtualClock
from fuseway.testing.workers import StagedPool

from .books import Books, require
from .features import FEATURES
from .flows import KINDS, NAMES, deployment, settings
from .stage import SimulatedStage, shared_set_up
from .world import SimulatedWorld, with_functions

_MOST_TURNS = 50_000
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Crash(BaseException):
    pass


def _continue_stopped(commit):
    recovery.each(commit, recovery.continue_stopped, [run.decode() for run in commit.tx.keys(Table.STOPPED)])


class Simulation:
    def __init__(self, seed, *, crash_at=None, trace=None, features=None):
        """`crash_at` is a commit's number and "before" or "after"; with it, no other commit crashes.

        `features` names those to switch on, in place of the seed's own choice.
        """
        self.random = random = Random(seed)
        self.clock, self.books, self.happened = VirtualClock(1_900_000_000), Books(), Counter()
        self.stage, self.commits = None, 0
        self.failure_rate = random.choice((0, 0.1, 0.4))
        self._crash_rate, self._crash_at = 0 if crash_at else random.choice((0, 0.01, 0.04)), crash_at
        self._waits, self._crash_now = random.random() < 0.3, False
        self._suspended_from = random.choice((1, 64))
        self._trace, self._written = trace, {}
        self._version, self._frozen, self._disk_full_until, self.is_calm = 1, {}, 0, False
        self._sent, self._messages, self._turns = {}, 0, 0
        chosen = random.sample(sorted(FEATURES), random.choice((0, 1, 1, 2, 2, 3)))
        self.features = {name: FEATURES[name](self) for name in (chosen if features is None else features)}
        self._own_flows = [name for name, feature in self.features.items() if feature.source()]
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
                self._start()
                self._storm()
                self._calm_down()
                self.books.audit(self.features.values())
            finally:
                self.stage.close()
        return self

    # The host's life

    def _start(self):
        while True:
            if self.stage:
                self.stage.close()
                self.clock.advance(self.random.choice((0.01, 0.5, 5)))
            self.stage = SimulatedStage(Path(self._data), settings, self.clock, self.features.values())
            self.books.host = self.stage.host
            store = self.stage.host.store
            store.writing = partial(self._writing, store.writing)
            self._disk_full_until = 0
            with suppress(Crash):
                return self.stage.start(self._deployment(), partial(SimulatedWorld, self), workers=2)

    def _deployment(self, *, replace=False):
        return deployment(self._version, self.features.values(), replace=replace, waits=self._waits)

    @contextmanager
    def _writing(self, real_writing):
        self._written.clear()
        with real_writing() as tx:
            yield tx
            if not tx.writes:
                return
            self.commits += 1
            self._maybe_crash("before")
            if self.clock.elapsed < self._disk_full_until:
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

    def _turn(self, until):
        """One player moves, chosen at random; or time passes, but not beyond `until`. False if nothing is left."""
        self._turns += 1
        # With the clock set back, a key may be held for hours, while a poll looks for room each second.
        require(self._turns < _MOST_TURNS * (10 if self.books.clock_was_set else 1), "the host never comes to rest")
        now = self.clock.elapsed
        due, soonest = self.stage.look(self._frozen)
        if due:
            try:
                self.random.choice(due).turn()
            except Crash:
                self._start()
            if self._crash_now:
                self._crash_now = False
                self.note("crash in a call")
                self._start()
                self._change_map()
            if self.books.violation:
                raise self.books.violation
        elif now < until:
            self.clock.advance(min(until - now, soonest) + 2 * TICK_S)
        else:
            return False
        return True

    def wait(self, seconds):
        until = self.clock.elapsed + seconds
        while self._turn(until):
            pass

    def take_turns(self, number):
        for _ in range(number):
            self._turn(self.clock.elapsed + 0.01)

    # The storm

    def _storm(self):
        random = self.random
        troubles = random.sample(self._troubles(), random.randint(1, 5))
        for _ in range(random.randint(8, 18)):
            for feature in self.features.values():
                if random.random() < 0.35:
                    feature.act()
                    self.take_turns(random.randrange(8))
            (self.send if random.random() < 0.4 else random.choice(troubles))()
            if random.random() < 0.5:
                self._change_map()
            if random.random() < 0.3:
                self.wait(random.choice((0.03, 0.3, 0.3, 1, 4, 35)))
            self.take_turns(random.randrange(16))

    def _troubles(self):
        return [
            *(self._kill_worker, self._freeze_worker, self._kill_host, self._fill_disk, self._set_clock),
            *(self._deploy, self._pause_or_resume, self._stop_or_lift, self._cancel_or_retry, self._replay),
            *(self._signal, self._send_again, self._discard, self._retry_all, self._interrupt_a_key),
            self._retry_latest,
            self._undo,
        ]

    def send(self, given=None, kind=None, **more):
        if given is None:
            self._messages += 1
            given = {"n": self._messages, "kind": kind or self.random.choice(KINDS), **more}
        self._sent[given["n"]] = given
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

    def _send_again(self):
        if self._sent:
            self.send(self.random.choice(list(self._sent.values())))

    def _some_worker(self):
        workers = self.stage.pool.workers
        speaking = [worker for worker in workers if worker.wire.to_host]
        return self.random.choice(speaking or [worker for worker in workers if worker.leases] or workers or [None])

    def _kill_worker(self):
        for _ in range(self.random.choice((0, 30))):  # until a frame is on its way
            if not any(worker.wire.to_host for worker in self.stage.pool.workers):
                self._turn(self.clock.elapsed + 0.3)
        if worker := self._some_worker():
            worker.kill()
            kept = self.random.choice((0, self.random.randint(0, len(worker.wire.to_host)), 2**30))
            self.note("frames lost" if worker.wire.to_host[kept:] else "worker killed")
            del worker.wire.to_host[kept:]

    def _freeze_worker(self):
        if worker := self._some_worker():
            seconds = self.random.choice((0.2, 1, 3))
            self.note("worker frozen past its lease" if seconds > 2 else "frames late")
            self._frozen[worker] = self.clock.elapsed + seconds
            if worker.leases and self.random.random() < 0.3:  # so that its late frames are stale too
                self.ask(recovery.cancel, run := min(worker.leases)[0], "owner")
                self.ask(recovery.retry, run)

    def _kill_host(self):
        self.note("host killed")
        self._start()

    def _fill_disk(self):
        self.note("disk full")
        self._disk_full_until = self.clock.elapsed + (seconds := self.random.choice((0.1, 1)))
        self.books.disk_full_s += seconds + 0.25  # until the writer's next try

    def _set_clock(self):
        self.note("clock set")
        self.books.clock_was_set = True
        self.clock.wall += self.random.choice((-3600, 3600))

    def ask(self, transition, *arguments, alone=False):
        self.note(
            "signal" if transition is signals.send else transition.__name__,
            *(argument for argument in arguments if isinstance(argument, str)),
        )
        return self.stage.host.request(transition, *arguments, alone=alone)

    def _deploy(self):
        self._version += 1
        self.ask(deploy, self._deployment(replace=self.random.random() < 0.3), alone=True)

    def redeploy(self):
        """A feature has changed its flow or its settings."""
        self.ask(deploy, self._deployment(), alone=True)

    def _change_map(self):
        def change(commit):
            if not commit.tx.delete(Table.MAPS, key("codes", "a")):
                maps.save(commit, "codes", "a", 1)

        self.ask(change)

    def _resume(self, flow):
        def resume(commit, flow):
            was_paused = guards.get_pause(commit.tx, flow)
            guard_actions.resume(commit, flow, "owner", "api")
            if was_paused:  # a resumed flow begins a new minute
                self.books.starts[flow].clear()

        self.ask(resume, flow)

    def _pause_or_resume(self):
        flow = self.random.choice([*NAMES[:2], *self._own_flows])
        self.ask(guard_actions.pause, flow, "owner", "api") if self.random.random() < 0.5 else self._resume(flow)

    def _stop_or_lift(self):
        self.note("lift" if self.stage.host.flags.stop else "stop")
        if self.stage.host.flags.stop and self.random.random() < 0.5:
            self.ask(_continue_stopped)
        (self.stage.emergency.lift if self.stage.host.flags.stop else self.stage.emergency.stop)("owner", "api")

    def _some_run(self, fits):
        kept = (run for run in self.books.stored.values() if run.id not in self.books.removed)
        return self.random.choice([run for run in kept if fits(run)] or [None])

    def _cancel_or_retry(self):
        if run := self._some_run(lambda run: run.status not in ("completed", "dropped")):
            if not run.ended:
                self.ask(recovery.cancel, run.id, "owner")
            if run.ended or self.random.random() < 0.5:
                self.ask(recovery.retry, run.id)

    def _undo(self):
        """Cancels with `undo`, often during a call, or retries a run that has been undoing."""
        if run := self._some_run(lambda run: run.ended and run.id in self.books.sagas.began_undoing):
            self.ask(recovery.retry, run.id)
            return
        self.send(kind="saga")
        step = self.random.choice(("hold", "book"))
        for _ in range(100):
            if self.books.is_calling(step):
                break
            self._turn(self.clock.elapsed + 0.01)
        if run := self.books.acknowledged.get(self._messages):
            self.note("cancel with undo")
            self.ask(recovery.cancel, run, "owner", True)

    def _replay(self):
        def replay(commit, letter):
            # One that was redeployed starts afresh, so its effects would rightly happen again.
            if (found := dead_letters.get(commit.tx, letter)) and found.reason != "redeployed":
                recovery.replay(commit, letter)

        if run := self._some_run(lambda run: run.letter):
            self.ask(replay, run.letter)

    def _discard(self):
        if run := self._some_run(lambda run: run.letter):
            self.ask(recovery.discard, run.letter, alone=True)
            self._retry_all()

    def _interrupt_a_key(self):
        """While a run with a key is in its call, and another waits behind it."""
        self.send(kind="bulk")
        for _ in range(400):
            if self.books.is_calling("turn") and (
                run := self._some_run(lambda run: run.key and run.status == "running")
            ):
                break
            self._turn(self.clock.elapsed + 0.01)
        else:
            return
        if self.random.random() < 0.5:
            self.ask(recovery.cancel, run.id, "owner")
        else:
            self._stop_or_lift()
            self.wait(0.03)
            self._stop_or_lift()

    def maybe_crash_in_call(self):
        self._crash_now |= self.random.random() < 5 * self._crash_rate and not self.is_calm

    def _retry_all(self):
        ended = [run.id for run in self.books.stored.values() if run.status in ("failed", "dropped")]
        self.ask(recovery.each, recovery.retry, ended)

    def _retry_latest(self):
        """A run is ended, its flow changes, and it goes on. The plan may be stale by the time it is committed."""
        if run := self._some_run(lambda run: run.flow == "pay" and run.version and run.status != "completed"):
            self.ask(recovery.cancel, run.id, "owner")
            self._deploy()
            self.wait(0.03)
            if run.id in self.books.removed:
                return
            moves = Planner(self.stage.host, self.clock.wall).moves([run.id])
            refusal = moves[0].refusal
            require(
                not refusal or "part-way through undoing" in refusal,
                f"a run was left alone, though its steps only moved: {refusal}",
            )
            self.happened["carried over"] += moves[0].names is not None
            self.ask(latest.retry_each, moves, False)

    def _signal(self):
        if run := self._some_run(lambda run: run.flow == "pay" and not run.ended):
            self.ask(signals.send, run.id, "go", None)

    # The calm

    def _calm_down(self):
        self.is_calm, self.failure_rate, self._disk_full_until = True, 0, 0
        for patience_s in (1, 5, 70, 70, 70, 70, *[3600] * 20):
            self.wait(patience_s)
            ended = all(run.status in ENDED for run in self.books.stored.values())
            if ended and all(feature.is_settled() for feature in self.features.values()):
                return
            self.stage.emergency.lift("owner", "api")
            self.wait(0)
            for flow in (*NAMES, *self._own_flows):
                self._resume(flow)
            for feature in self.features.values():
                feature.calm()
