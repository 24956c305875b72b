"""One seed's history: messages, faults and a person's actions, then calm, and then the audit."""

import os
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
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
from fuseway.engine.records.runs import ENDED
from fuseway.storage.layout import Table, key
from fuseway.storage.tables import dead_letters, guards, runs
from fuseway.testing.stage import Stage
from fuseway.testing.virtual_time import TICK_S, VirtualClock
from fuseway.testing.workers import StagedPool

from .books import Books, require
from .flows import KINDS, NAMES, cached_load, deployment, settings
from .world import SimulatedWorld, with_functions

_MOST_TURNS = 50_000
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Crash(BaseException):
    pass


def _continue_stopped(commit):
    recovery.each(commit, recovery.continue_stopped, [run.decode() for run in commit.tx.keys(Table.STOPPED)])


class Simulation:
    def __init__(self, seed, *, crash_at=None, trace=None):
        """`crash_at` is a commit's number and "before" or "after"; with it, no other commit crashes."""
        self.random = random = Random(seed)
        self.clock, self.books, self.happened = VirtualClock(1_900_000_000), Books(), Counter()
        self.stage, self.commits = None, 0
        self.failure_rate = random.choice((0, 0.1, 0.4))
        self._crash_rate, self._crash_at = 0 if crash_at else random.choice((0, 0.01, 0.04)), crash_at
        self._waits, self._crash_now = random.random() < 0.3, False
        self._suspended_from = random.choice((1, 64))
        self._trace, self._written = trace, {}
        self._version, self._frozen, self._disk_full_until, self._calm = 1, {}, 0, False
        self._sent, self._messages, self._turns = {}, 0, 0

    def note(self, what, *details):
        self.happened[what] += 1
        if self._trace:
            self._trace(f"{self.clock.elapsed:10.4f}", what, *details)

    def tally(self):
        return self.happened + Counter(commits=self.commits, runs=len(self.books.stored))

    def run(self):
        real_put = runs.put

        def put(tx, run, stored_status):
            self._written[run.id] = copy(run)
            real_put(tx, run, stored_status)

        with (
            tempfile.TemporaryDirectory(dir=_IN_MEMORY) as self._data,
            self.clock.installed(),
            patch.object(runs, "put", put),
            patch.object(StagedPool, "_new_worker", with_functions(self, StagedPool._new_worker)),
            patch("fuseway.engine.execution.interpreter.SUSPENDED_FROM_RECORDS", self._suspended_from),
            patch("fuseway.actors.state.catalog.load_flow", cached_load),
            patch("fuseway.actors.base.stop_flag.StopFlag.sync"),
        ):
            try:
                self._start()
                self._storm()
                self._calm_down()
                self.books.audit(self.stage.host)
            finally:
                self.stage.close()
        return self

    # The host's life

    def _start(self):
        while True:
            if self.stage:
                self.stage.close()
                self.clock.advance(self.random.choice((0.01, 0.5, 5)))
            self.stage = Stage(Path(self._data), Path(self._data), settings, self.clock)
            store = self.stage.host.store
            store.writing = partial(self._writing, store.writing)
            self._disk_full_until = 0
            with suppress(Crash):
                return self.stage.start(
                    deployment(self._version, waits=self._waits), partial(SimulatedWorld, self), workers=2
                )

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
        if self._trace and self._written:
            self.note("commit", *(f"{run.flow}:{run.id}:{run.status}" for run in self._written.values()))
        self.books.committed(self._written.values(), self.clock.elapsed, self.stage.host.flags.stop)
        self._maybe_crash("after")

    def _maybe_crash(self, when):
        if (self.random.random() < self._crash_rate and not self._calm) or self._crash_at == (self.commits, when):
            self.note(f"crash {when} a commit")
            raise Crash

    def _turn(self, until):
        """One player moves, chosen at random; or time passes, but not beyond `until`. False if nothing is left."""
        self._turns += 1
        require(self._turns < _MOST_TURNS, "the host never comes to rest")
        now = self.clock.elapsed
        waiting = [(max(patience, self._frozen.get(one, 0) - now), one) for patience, one in self.stage.waiting()]
        if due := [one for patience, one in waiting if patience <= 0]:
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
            self.clock.advance(min([until - now, *(patience for patience, _ in waiting)]) + 2 * TICK_S)
        else:
            return False
        return True

    def _pass(self, seconds):
        until = self.clock.elapsed + seconds
        while self._turn(until):
            pass

    # The storm

    def _storm(self):
        random = self.random
        troubles = random.sample(self._troubles(), random.randint(1, 5))
        for _ in range(random.randint(8, 18)):
            (self._send if random.random() < 0.4 else random.choice(troubles))()
            if random.random() < 0.5:
                self._change_map()
            if random.random() < 0.3:
                self._pass(random.choice((0.03, 0.3, 0.3, 1, 4, 35)))
            for _ in range(random.randrange(16)):
                self._turn(self.clock.elapsed + 0.01)

    def _troubles(self):
        return [
            *(self._kill_worker, self._freeze_worker, self._kill_host, self._fill_disk, self._set_clock),
            *(self._deploy, self._pause_or_resume, self._stop_or_lift, self._cancel_or_retry, self._replay),
            *(self._signal, self._send_again, self._discard, self._retry_all, self._interrupt_a_key),
            self._retry_latest,
            self._undo,
        ]

    def _send(self, given=None, kind=None):
        if given is None:
            self._messages += 1
            given = {"n": self._messages, "kind": kind or self.random.choice(KINDS)}
        self._sent[given["n"]] = given
        self.note("message", given)

        def answer(run, error):
            if not error:
                self.books.acknowledge(given["n"], run)

        host = self.stage.host
        arrival = Arrival("webhook", given, {}, self.clock.wall, sender_id=str(given["n"]))
        offer(host, host.catalog.get("pay"), arrival, answer)

    def _send_again(self):
        if self._sent:
            self._send(self.random.choice(list(self._sent.values())))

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
                self._ask(recovery.cancel, run := min(worker.leases)[0], "owner")
                self._ask(recovery.retry, run)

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

    def _ask(self, transition, *arguments, alone=False):
        self.note(
            "signal" if transition is signals.send else transition.__name__,
            *(argument for argument in arguments if isinstance(argument, str)),
        )
        return self.stage.host.request(transition, *arguments, alone=alone)

    def _deploy(self):
        self._version += 1
        self._ask(deploy, deployment(self._version, replace=self.random.random() < 0.3, waits=self._waits), alone=True)

    def _change_map(self):
        def change(commit):
            if not commit.tx.delete(Table.MAPS, key("codes", "a")):
                maps.save(commit, "codes", "a", 1)

        self._ask(change)

    def _resume(self, flow):
        def resume(commit, flow):
            was_paused = guards.get_pause(commit.tx, flow)
            guard_actions.resume(commit, flow, "owner", "api")
            if was_paused:  # a resumed flow begins a new minute
                self.books.starts[flow].clear()

        self._ask(resume, flow)

    def _pause_or_resume(self):
        flow = self.random.choice(NAMES[:2])
        self._ask(guard_actions.pause, flow, "owner", "api") if self.random.random() < 0.5 else self._resume(flow)

    def _stop_or_lift(self):
        self.note("lift" if self.stage.host.flags.stop else "stop")
        if self.stage.host.flags.stop and self.random.random() < 0.5:
            self._ask(_continue_stopped)
        (self.stage.emergency.lift if self.stage.host.flags.stop else self.stage.emergency.stop)("owner", "api")

    def _some_run(self, fits):
        return self.random.choice([run for run in self.books.stored.values() if fits(run)] or [None])

    def _cancel_or_retry(self):
        if run := self._some_run(lambda run: run.status not in ("completed", "dropped")):
            if not run.ended:
                self._ask(recovery.cancel, run.id, "owner")
            if run.ended or self.random.random() < 0.5:
                self._ask(recovery.retry, run.id)

    def _undo(self):
        """Cancels with `undo`, often during a call, or retries a run that has been undoing."""
        if run := self._some_run(lambda run: run.ended and run.id in self.books.sagas.began_undoing):
            self._ask(recovery.retry, run.id)
            return
        self._send(kind="saga")
        step = self.random.choice(("hold", "book"))
        for _ in range(100):
            if self.books.is_calling(step):
                break
            self._turn(self.clock.elapsed + 0.01)
        if run := self.books.acknowledged.get(self._messages):
            self.note("cancel with undo")
            self._ask(recovery.cancel, run, "owner", True)

    def _replay(self):
        def replay(commit, letter):
            # One that was redeployed starts afresh, so its effects would rightly happen again.
            if (found := dead_letters.get(commit.tx, letter)) and found.reason != "redeployed":
                recovery.replay(commit, letter)

        if run := self._some_run(lambda run: run.letter):
            self._ask(replay, run.letter)

    def _discard(self):
        if run := self._some_run(lambda run: run.letter):
            self._ask(recovery.discard, run.letter, alone=True)
            self._retry_all()

    def _interrupt_a_key(self):
        """While a run with a key is in its call, and another waits behind it."""
        self._send(kind="bulk")
        for _ in range(400):
            if self.books.is_calling("turn") and (
                run := self._some_run(lambda run: run.key and run.status == "running")
            ):
                break
            self._turn(self.clock.elapsed + 0.01)
        else:
            return
        if self.random.random() < 0.5:
            self._ask(recovery.cancel, run.id, "owner")
        else:
            self._stop_or_lift()
            self._pass(0.03)
            self._stop_or_lift()

    def maybe_crash_in_call(self):
        self._crash_now |= self.random.random() < 5 * self._crash_rate and not self._calm

    def _retry_all(self):
        ended = [run.id for run in self.books.stored.values() if run.status in ("failed", "dropped")]
        self._ask(recovery.each, recovery.retry, ended)

    def _retry_latest(self):
        """A run is ended, its flow changes, and it goes on. The plan may be stale by the time it is committed."""
        if run := self._some_run(lambda run: run.flow == "pay" and run.version and run.status != "completed"):
            self._ask(recovery.cancel, run.id, "owner")
            self._deploy()
            self._pass(0.03)
            moves = Planner(self.stage.host, self.clock.wall).moves([run.id])
            refusal = moves[0].refusal
            require(
                not refusal or "part-way through undoing" in refusal,
                f"a run was left alone, though its steps only moved: {refusal}",
            )
            self.happened["carried over"] += moves[0].names is not None
            self._ask(latest.retry_each, moves, False)

    def _signal(self):
        if run := self._some_run(lambda run: run.flow == "pay" and not run.ended):
            self._ask(signals.send, run.id, "go", None)

    # The calm

    def _calm_down(self):
        self._calm, self.failure_rate, self._disk_full_until = True, 0, 0
        for patience_s in (1, 5, 70, 70, 70, 70, *[3600] * 20):
            self._pass(patience_s)
            if all(run.status in ENDED for run in self.books.stored.values()):
                return
            self.stage.emergency.lift("owner", "api")
            self._pass(0)
            for flow in NAMES:
                self._resume(flow)
