"""One seed's history in a cluster: messages and faults, then calm, and then the audit."""

from collections import Counter
from functools import partial

from fuseway.actors.cluster import log_writing
from fuseway.actors.transitions.cluster import log_recording
from fuseway.engine.records.runs import ENDED
from fuseway.storage.tables import runs

from ..books import require
from .flows import FAILOVER_S, SOURCES
from .machine import is_worker, is_writer
from .people import People
from .world import World

_CALM_S = 90
_MOST_ENTRIES = 50
_OFTEN = [(log_writing, "_LEAST_COST", 32 * 1024)]
_IN_PIECES = [(log_recording, "_PAGE_RUNS", 2), (log_recording, "_PAGE_ROWS", 8), (log_writing, "_MOST_BYTES", 1000)]
_SNAPSHOTS = ([], _OFTEN, _OFTEN, _OFTEN + _IN_PIECES)
"""So that a few messages bring about what takes thousands in real life."""

_FROZEN = {
    "host frozen": lambda _player: True,
    "host frozen but not its workers": lambda player: not is_worker(player),
    "workers frozen": is_worker,
    "disk stalled": is_writer,
}
_GRAVE = ("disk lost", "stale disk", "cut off", "host frozen", "host frozen but not its workers")
"""Each history may have one of these, at least."""
_SPANS_S = (0.3, 2, FAILOVER_S, FAILOVER_S + 1, FAILOVER_S + 3, FAILOVER_S + 6)
_MOMENTS = {
    "before an append": lambda machine: any(log.unsent for log in machine.host.cluster.logs.values()),
    "before a commit": lambda machine: machine.host.mail.writer.woken,
    "before a worker hears": lambda machine: any(worker.wire.to_worker for worker in machine.pool.workers),
    "before the host hears": lambda machine: any(worker.wire.to_host for worker in machine.pool.workers),
}


class ClusterSimulation(World):
    def run(self, only=(), moments=tuple(_MOMENTS)):
        """With `only`, there are no other troubles than those, and each outlasts a failover."""
        random, self._moments = self.random, moments
        self._people, self._tasks, self._back_at = People(self), [], {}
        self._snapshots = random.choice(_SNAPSHOTS)
        with self.installed("abc"[: random.choice((2, 3, 3))], self._snapshots):
            skew_s = random.choice((0, 0.3, 20))
            for machine in self.machines:
                machine.clock.skew_s = random.uniform(-skew_s, skew_s)
                machine.cable.latency_s = random.choice((0.001, 0.001, 0.02))
                machine.start()
                machine.copy_disk()
            self._pass(1)
            self._storm(only)
            self._calm_down()
            self._audit()
        return self

    def _begin(self, work):
        self._tasks.append(task := self.loop.create_task(work))
        task.add_done_callback(self.check_task)

    def _pass(self, seconds, is_over=lambda: False):
        """Machines that were killed come back meanwhile."""
        until = self.clock.elapsed + seconds
        while not is_over() and self.clock.elapsed < until:
            self.run_until(is_over, min([until, *self._back_at.values()]) - self.clock.elapsed)
            for machine in [machine for machine, at in self._back_at.items() if at <= self.clock.elapsed]:
                del self._back_at[machine]
                self.note("start", machine.name)
                if not machine.start():
                    self._back_at[machine] = self.clock.elapsed + 2

    # The storm

    def _storm(self, only):
        random = self.random
        troubles = self._troubles()
        chosen = only or [random.choice(_GRAVE), *random.sample(list(troubles), random.randint(1, 4))]
        for _ in range(random.randint(2, 5)):
            self._send_some()
            for _ in range(random.choice((1, 1, 2))):
                if machine := self._await_moment():
                    troubles[random.choice(chosen)](machine, random.choice(_SPANS_S[-2:] if only else _SPANS_S))
            self._send_some()
            self._pass(random.choice((0, 0.3, 2, FAILOVER_S + 2)))
            if random.random() < 0.3 and (machine := random.choice(self.machines)).serving:
                machine.copy_disk()

    def _send_some(self):
        for _ in range(self.random.randint(1, 3)):
            self._begin(self._people.send())
            self._pass(self.random.choice((0, 0, 0.01, 0.1)))

    def _await_moment(self):
        """Gives a machine that is in the middle of something, since most faults do no harm to one at rest."""
        moment, met, wanted = _MOMENTS[self.random.choice(self._moments)], [], self.random.randint(1, 12)
        self._begin(self._people.send())
        self.after_turn = lambda machine: machine.serving and moment(machine) and met.append(machine)
        self._pass(1, lambda: len(met) >= wanted)
        self.after_turn = None
        machine = met[-1] if met else self.random.choice(self.machines)
        return machine if machine.serving else None

    def _troubles(self):
        return {
            **{"crash": self._crash, "disk lost": self._lose_disk, "stale disk": self._restore_disk},
            **{"cut off": self._cut_off, "all cut off": self._cut_all_off, "bad cable": self._spoil_cable},
            **{"clock set": self._set_clock, "handover": self._hand_over, "shutdown": self._shut_down},
            **{"drain": self._drain, "deploy": self._deploy},
            **{what: partial(self._freeze, what) for what in _FROZEN},
        }

    def _crash(self, machine, seconds, what="crash"):
        self.note(what, machine.name, seconds)
        machine.kill()
        self._back_at[machine] = self.clock.elapsed + seconds

    def _shut_down(self, machine, seconds):
        self.note("shutdown begun", machine.name)
        machine.shut_down()
        self._crash(machine, seconds, "shutdown")

    def _lose_disk(self, machine, seconds):
        self._crash(machine, seconds, "disk lost")
        machine.lose_disk()

    def _restore_disk(self, machine, seconds):
        self._crash(machine, seconds, "stale disk")
        machine.restore_disk()

    def _freeze(self, what, machine, seconds):
        self.note(what, machine.name, seconds)
        machine.freeze(seconds, _FROZEN[what])

    def _cut_off(self, machine, seconds):
        self.note("cut off", machine.name, seconds)
        machine.cable.cut()
        self.loop.call_later(seconds, machine.cable.mend)

    def _cut_all_off(self, _machine, seconds):
        for machine in self.machines:
            self._cut_off(machine, seconds + self.random.random())

    def _spoil_cable(self, machine, seconds):
        self.note("bad cable", machine.name, seconds)
        machine.cable.trouble = self.random.choice((0.05, 0.3))
        self.loop.call_later(seconds, setattr, machine.cable, "trouble", 0)

    def _set_clock(self, machine, _seconds):
        machine.clock.skew_s = self.random.uniform(-20, 20)
        self.note("clock set", machine.name, round(machine.clock.skew_s, 3))
        machine.stir()

    def _hand_over(self, _machine, _seconds):
        for _ in range(3):
            self._begin(self._people.move())

    def _drain(self, machine, seconds):
        self.note("drain", machine.name, seconds)
        machine.host.cluster.draining = True
        self.loop.call_later(seconds, setattr, machine.host.cluster, "draining", False)

    def _deploy(self, _machine, _seconds):
        for _ in range(2):
            self._begin(self._people.deploy())

    # The calm

    def _calm_down(self):
        """Half the time, a machine that is down stays so. Then each flow must still take a message."""
        if self.random.random() < 0.5 and any(machine.serving for machine in self.machines):
            self._back_at.clear()
        self.note("calm")
        self._settle()
        for flow in ("pay", "ordered", "digest"):
            self._begin(self._people.send(flow))
        self._settle()

    def _settle(self):
        for _ in range(2 * _CALM_S):
            if all(task.done() for task in self._tasks) and not self.books.unfinished() and not self._unsettled():
                return
            self._pass(0.5)

    def _unsettled(self):
        for flow in SOURCES:
            if len(homes := [machine for machine in self.machines if machine.is_live(flow)]) != 1:
                return f"{flow} is left with {len(homes)} homes"
            with homes[0].host.store.reading() as tx:
                for run in (runs.get(tx, run) for run in runs.newest_ids(tx)):
                    if run.flow == flow and (run.status not in ENDED or run.status == "failed"):
                        return f"the run {run.id} of {flow} is left {run.status} on {homes[0].name}: {run.error}"
        return None

    def _audit(self):
        self.books.audit()
        require(not self._unsettled(), self._unsettled())
        require(all(task.done() for task in self._tasks), "a sender is never answered")
        entries = Counter(subject for subject, _, _ in self.server.streams["fuseway-log-default"].messages.values())
        require(self._snapshots is not _OFTEN or max(entries.values()) <= _MOST_ENTRIES, "a log grows without bound")
