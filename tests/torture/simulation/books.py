"""What must hold, watched from outside the host so that it outlives each crash."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from copy import copy
from typing import Any, NamedTuple

from fuseway.engine.data.values import unpack
from fuseway.engine.records.journal import BEGAN, CAUGHT, DONE, place_of, unpack_records
from fuseway.engine.records.runs import ENDED
from fuseway.storage.tables import counts, dead_letters, device_commands, flows, inputs, journals, memory, runs

from .flows import NAMES, settings
from .sagas import STEPS, Sagas

LIMITS = settings.limits
_LIVE = ("running", "waiting")


class Violation(BaseException):
    """Not an Exception, which the host would take for an engine error and survive."""


def require(holds, message):
    if not holds:
        raise Violation(message)


def is_start(before, run):
    """As the guards count them: a run that goes on after a wait does not start, and a poll's fetch never does."""
    begins = not before or not before.version or before.replayed or before.between_rounds
    return run.status == "running" and begins and not run.fetches


class Remains(NamedTuple):
    """What a run held when retention removed it."""

    run: Any
    input: bytes
    journal: bytes


class Books:
    def __init__(self):
        self.acknowledged = {}
        """The run of each message."""
        self.keys = defaultdict(set)
        """By run, step and round."""
        self.stored, self.removed = {}, {}
        self.roots = set()
        """The flows that `concurrent_runs` and `runs_per_minute` do not hold."""
        self.host = None
        self.sagas = Sagas(require)
        self.starts = defaultdict(list)
        self._in_flight, self._continued_under_stop = Counter(), set()
        self.clock_was_set = False
        self.disk_full_s = 0
        """A guard counts a start when it allows it, and a full disk can hold that start's commit back."""
        self.violation = None
        """One that was found inside a worker's task, which would swallow it."""

    def acknowledge(self, message, run):
        require(self.acknowledged.setdefault(message, run) == run, f"message {message} has two runs")

    def committed(self, changed, now, stopped):
        """`changed` are the runs that a commit wrote."""
        if not changed:
            return
        for run in changed:
            if run.replayed and (before := self.stored.get(run.id)) and before.ended:
                (self._continued_under_stop.add if stopped else self._continued_under_stop.discard)(run.id)
        for run in changed:
            before = self.stored.get(run.id)
            require(
                not before or before.status != "completed" or run.status == "completed", "a completed run ran again"
            )
            require(not before or before.letter_fate != "discarded" or run.ended, "a discarded message ran")
            if is_start(before, run) and run.key and not (run.continued and not before.replayed):  # a round has its key
                earlier = (one for one in (self.stored | {one.id: one for one in changed}).values() if one.id < run.id)
                require(not any(self._was_passed_over(one, run) for one in earlier), "a key's order was broken")
            if is_start(before, run) and run.flow not in self.roots:
                self.starts[run.flow].append(now)
                recent = sum(now - at < 59.9 - self.disk_full_s for at in self.starts[run.flow])
                require(recent <= LIMITS.runs_per_minute or self.clock_was_set, f"{run.flow} passed runs_per_minute")
            require(len(run.chain) <= LIMITS.hops, "a message passed hops")
            self.sagas.committed(before, run)
            self.stored[run.id] = run
        for flow in {run.flow for run in changed if run.status in _LIVE}:
            live = [run for run in self.stored.values() if run.flow == flow and run.status in _LIVE]
            running = sum(run.status == "running" for run in live)
            require(running <= LIMITS.concurrent_runs or flow in self.roots, "a flow passed concurrent_runs")
            keys = [run.key for run in live if run.key and not run.gathering]
            require(len(set(keys)) == len(keys), "two runs held one key")

    def _was_passed_over(self, earlier, run):
        """A Retry cannot overtake a start that was decided before it, and is yet to be committed."""
        in_line = (earlier.flow, earlier.key) == (run.flow, run.key) and earlier.status == "queued"
        return in_line and (not earlier.replayed or earlier.id in self._continued_under_stop)

    def is_calling(self, step):
        return self._in_flight[step] > 0

    @contextmanager
    def in_flight(self, step):
        self._in_flight[step] += 1
        if self._in_flight["turn"] > 1:
            self.violation = self.violation or Violation("two calls with one key were in flight")
        try:
            yield
        finally:
            self._in_flight[step] -= 1

    @contextmanager
    def watching(self):
        """For checks in a task or a callback."""
        try:
            yield
        except Violation as violation:
            self.violation = self.violation or violation

    def call(self, run_id, step, key):
        host = self.host
        require(not host.flags.stop, "a call left under the emergency stop")
        if (run := self.stored.get(run_id)) is None or run.fetches:  # a fetch has no effect, and leaves no run
            return
        if step in STEPS:
            self.sagas.call(run, step, key)
        else:
            self.keys[run_id, step, run.continued].add(key)
        require(not (self.keys[run_id, "ship", 0] and self.keys[run_id, "reject", 0]), "both branches ran")
        require(len(self.keys[run_id, step, run.continued]) <= 1, "a repeated call had another idempotency key")
        with host.store.reading() as tx:
            records = self.records_of(tx, run)
        require(
            not any(label == step and mark in (DONE, CAUGHT) for label, mark, _ in records),
            "a journaled call was repeated",
        )
        if step == "next_function":
            require(any(record[:2] == ("function", DONE) for record in records), "a function ran ahead of the disk")

    def remains(self, tx, run):
        return Remains(copy(run), inputs.get(tx, run.id), journals.get(tx, run))

    def input_of(self, tx, run):
        return unpack(self.removed[run.id].input if run.id in self.removed else inputs.get(tx, run.id))

    def records_of(self, tx, run):
        flow = self.host.catalog.version(tx, run.flow, run.version)
        journal = self.removed[run.id].journal if run.id in self.removed else journals.get(tx, run)
        return [
            (flow.by_place[place_of(record.position)].label, record.mark, record.value)
            for record in unpack_records(journal)
        ]

    def audit(self, features):
        """For a host at rest."""
        with self.host.store.reading() as tx:
            every = {run: runs.get(tx, run) for run in runs.newest_ids(tx)}
            every |= {run: remains.run for run, remains in self.removed.items()}
            self._audit_messages(tx, every)
            self._audit_effects(tx, every)
            for feature in features:
                feature.audit(tx, every)
                require(feature.is_settled(), f"{feature.name}: work is left undone")

    def _audit_messages(self, tx, every):
        for message, run in self.acknowledged.items():
            require(run in every, f"the acknowledged message {message} is lost")
        given = Counter(self.input_of(tx, run)[0]["n"] for run in every.values() if run.flow == "pay")
        require(max(given.values(), default=0) <= 1, "a message ran twice")
        for run in every.values():
            require(run.status in ENDED, f"a run of {run.flow} is left {run.status}")
            kept = run.letter_fate or dead_letters.get(tx, run.letter) or run.tick
            require(run.status != "dropped" or kept, "a message was dropped in silence")
            require(run.status != "dropped" or not run.awaited_at, "an awaited child was dropped")
            require((run.error or {}).get("code") not in ("engine_error", "journal_mismatch"), f"{run.error}")
        counted = +Counter(counts.under(tx, "runs"))
        left = Counter((run.flow, run.status) for run in every.values() if run.id not in self.removed)
        require(counted == left, "the counts of runs are wrong")
        messages = sum(run.batch or 1 for run in every.values())
        require(sum(counts.under(tx, "accepted").values()) == messages, "the count of messages is wrong")

    def _audit_effects(self, tx, every):
        totals, pumps = defaultdict(list), 0
        children = Counter(run.parent for run in every.values())
        for run in every.values():
            records = self.records_of(tx, run)
            self.sagas.audit(run, records)
            effects = [(label, value) for label, mark, value in records if mark == BEGAN]
            inside = [label for label, _ in effects if label in ("count", "pump", "notes", "child", "loop")]
            require(len(set(inside)) == len(inside), "an inside effect did not happen exactly once")
            totals[run.flow] += [value["output"] for label, value in effects if label == "count"]
            pumps += sum(label == "pump" for label, _ in effects)
            sent = [value["sent"] for label, value in effects if label in ("notes", "child", "loop")]
            fed = sorted(child.item for child in every.values() if child.parent == run.id and child.item is not None)
            require(fed == list(range(len(fed))), "an item was not fed exactly once")
            for label, mark, value in records:
                require((label, mark) != ("bulk", DONE) or sum(value.values()) == len(fed) == 3, "a feed miscounted")
            require(sum(sent) + len(fed) == children[run.id], "the messages that a run sent differ from its journal")
            require(max(sent, default=0) <= LIMITS.fan_out, "a step passed fan_out")
            if run.flow == "pay" and run.status == "completed":
                require(
                    self.keys[run.id, "first", 0] and self.keys[run.id, "last", 0], "a completed run skipped a call"
                )
                source = flows.get_version(tx, "pay", run.version).source
                require(f"version: {run.output['version']}}}" in source, "a run changed its version")
        for flow in NAMES:
            kept = memory.get(tx, flow, "runs")
            exact = sorted(totals[flow]) == list(range(1, (kept.value if kept else 0) + 1))
            require(exact, f"the memory of {flow} was not added to exactly once a run")
        commands = sorted(command["at"] for command in device_commands.history("pump").newest(tx))
        require(len(commands) == pumps, "the commands differ from the journals")
        apart = zip(commands, commands[LIMITS.device_commands_per_minute :], strict=False)
        require(self.clock_was_set or all(b - a >= 59.9 for a, b in apart), "device_commands_per_minute was passed")
