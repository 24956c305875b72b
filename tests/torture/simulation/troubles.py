"""What goes wrong in a storm, and what a person does meanwhile."""

from fuseway.actors.control.latest import Planner
from fuseway.actors.transitions.deploy import deploy
from fuseway.actors.transitions.runs import guard_actions, latest, recovery
from fuseway.actors.transitions.steps import maps, signals
from fuseway.storage.layout import Table, key
from fuseway.storage.tables import dead_letters, guards

from .books import require
from .flows import NAMES


def _continue_stopped(commit):
    recovery.each(commit, recovery.continue_stopped, [run.decode() for run in commit.tx.keys(Table.STOPPED)])


class Troubles:
    def __init__(self, simulation):
        self.simulation, self.clock = simulation, simulation.clock
        self.random, self.books = simulation.random, simulation.books

    def all(self):
        return [
            *(self._kill_worker, self._freeze_worker, self._kill_host, self._fill_disk, self._set_clock),
            *(self._deploy, self._pause_or_resume, self._stop_or_lift, self._cancel_or_retry, self._replay),
            *(self._signal, self._send_again, self._discard, self._retry_all, self._interrupt_a_key),
            self._retry_latest,
            self._undo,
        ]

    def _send_again(self):
        if self.simulation.sent:
            self.simulation.send(self.random.choice(list(self.simulation.sent.values())))

    def _some_worker(self):
        workers = self.simulation.stage.pool.workers
        speaking = [worker for worker in workers if worker.wire.to_host]
        return self.random.choice(speaking or [worker for worker in workers if worker.leases] or workers or [None])

    def _kill_worker(self):
        for _ in range(self.random.choice((0, 30))):  # until a frame is on its way
            if not any(worker.wire.to_host for worker in self.simulation.stage.pool.workers):
                self.simulation.turn(self.clock.elapsed + 0.3)
        if worker := self._some_worker():
            worker.kill()
            kept = self.random.choice((0, self.random.randint(0, len(worker.wire.to_host)), 2**30))
            self.simulation.note("frames lost" if worker.wire.to_host[kept:] else "worker killed")
            del worker.wire.to_host[kept:]

    def _freeze_worker(self):
        if worker := self._some_worker():
            seconds = self.random.choice((0.2, 1, 3))
            self.simulation.note("worker frozen past its lease" if seconds > 2 else "frames late")
            self.simulation.frozen[worker] = self.clock.elapsed + seconds
            if worker.leases and self.random.random() < 0.3:  # so that its late frames are stale too
                self.simulation.ask(recovery.cancel, run := min(worker.leases)[0], "owner")
                self.simulation.ask(recovery.retry, run)

    def _kill_host(self):
        self.simulation.note("host killed")
        self.simulation.start()

    def _fill_disk(self):
        self.simulation.note("disk full")
        self.simulation.disk_full_until = self.clock.elapsed + (seconds := self.random.choice((0.1, 1)))
        self.books.disk_full_s += seconds + 0.25  # until the writer's next try

    def _set_clock(self):
        self.simulation.note("clock set")
        self.books.clock_was_set = True
        self.clock.wall += self.random.choice((-3600, 3600))

    def _deploy(self):
        self.simulation.version += 1
        self.simulation.ask(deploy, self.simulation.deployment(replace=self.random.random() < 0.3), alone=True)

    def change_map(self):
        def change(commit):
            if not commit.tx.delete(Table.MAPS, key("codes", "a")):
                maps.save(commit, "codes", "a", 1)

        self.simulation.ask(change)

    def resume(self, flow):
        def resume(commit, flow):
            was_paused = guards.get_pause(commit.tx, flow)
            guard_actions.resume(commit, flow, "owner", "api")
            if was_paused:  # a resumed flow begins a new minute
                self.books.starts[flow].clear()

        self.simulation.ask(resume, flow)

    def _pause_or_resume(self):
        flow = self.random.choice([*NAMES[:2], *self.simulation.own_flows])
        if self.random.random() < 0.5:
            self.simulation.ask(guard_actions.pause, flow, "owner", "api")
        else:
            self.resume(flow)

    def _stop_or_lift(self):
        stage = self.simulation.stage
        self.simulation.note("lift" if stage.host.flags.stop else "stop")
        if stage.host.flags.stop and self.random.random() < 0.5:
            self.simulation.ask(_continue_stopped)
        (stage.emergency.lift if stage.host.flags.stop else stage.emergency.stop)("owner", "api")

    def _some_run(self, fits):
        kept = (run for run in self.books.stored.values() if run.id not in self.books.removed)
        return self.random.choice([run for run in kept if fits(run)] or [None])

    def _cancel_or_retry(self):
        if run := self._some_run(lambda run: run.status not in ("completed", "dropped")):
            if not run.ended:
                self.simulation.ask(recovery.cancel, run.id, "owner")
            if run.ended or self.random.random() < 0.5:
                self.simulation.ask(recovery.retry, run.id)

    def _undo(self):
        """Cancels with `undo`, often during a call, or retries a run that has been undoing."""
        if run := self._some_run(lambda run: run.ended and run.id in self.books.sagas.began_undoing):
            self.simulation.ask(recovery.retry, run.id)
            return
        self.simulation.send(kind="saga")
        step = self.random.choice(("hold", "book"))
        for _ in range(100):
            if self.books.is_calling(step):
                break
            self.simulation.turn(self.clock.elapsed + 0.01)
        if run := self.books.acknowledged.get(self.simulation.messages):
            self.simulation.note("cancel with undo")
            self.simulation.ask(recovery.cancel, run, "owner", True)

    def _replay(self):
        def replay(commit, letter):
            # One that was redeployed starts afresh, so its effects would rightly happen again.
            if (found := dead_letters.get(commit.tx, letter)) and found.reason != "redeployed":
                recovery.replay(commit, letter)

        if run := self._some_run(lambda run: run.letter):
            self.simulation.ask(replay, run.letter)

    def _discard(self):
        if run := self._some_run(lambda run: run.letter):
            self.simulation.ask(recovery.discard, run.letter, alone=True)
            self._retry_all()

    def _interrupt_a_key(self):
        """While a run with a key is in its call, and another waits behind it."""
        self.simulation.send(kind="bulk")
        for _ in range(400):
            if self.books.is_calling("turn") and (
                run := self._some_run(lambda run: run.key and run.status == "running")
            ):
                break
            self.simulation.turn(self.clock.elapsed + 0.01)
        else:
            return
        if self.random.random() < 0.5:
            self.simulation.ask(recovery.cancel, run.id, "owner")
        else:
            self._stop_or_lift()
            self.simulation.wait(0.03)
            self._stop_or_lift()

    def _retry_all(self):
        ended = [run.id for run in self.books.stored.values() if run.status in ("failed", "dropped")]
        self.simulation.ask(recovery.each, recovery.retry, ended)

    def _retry_latest(self):
        """A run is ended, its flow changes, and it goes on. The plan may be stale by the time it is committed."""
        if run := self._some_run(lambda run: run.flow == "pay" and run.version and run.status != "completed"):
            self.simulation.ask(recovery.cancel, run.id, "owner")
            self._deploy()
            self.simulation.wait(0.03)
            if run.id in self.books.removed:
                return
            moves = Planner(self.simulation.stage.host, self.clock.wall).moves([run.id])
            refusal = moves[0].refusal
            require(
                not refusal or "part-way through undoing" in refusal,
                f"a run was left alone, though its steps only moved: {refusal}",
            )
            self.simulation.happened["carried over"] += moves[0].names is not None
            self.simulation.ask(latest.retry_each, moves, False)

    def _signal(self):
        if run := self._some_run(lambda run: run.flow == "pay" and not run.ended):
            self.simulation.ask(signals.send, run.id, "go", None)
