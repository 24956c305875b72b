"""What must hold for replicated flows, counted at the sender and the partner."""

from collections import defaultdict

from fuseway.actors.cluster.log_reading import entry_in
from fuseway.actors.cluster.log_stream import Stored

from ..books import require
from .flows import STEPS


class Books:
    def __init__(self):
        self.owed = {}
        """The flows and messages that must reach their last call, as keys."""
        self.finished, self.refused = set(), set()
        self.homes = {}
        """The machine that last took each flow."""
        self._runs, self._messages, self._keys, self._reached = {}, {}, {}, {}
        self._counts, self._logged = defaultdict(dict), defaultdict(bytearray)
        self._by_key, self._ahead, self._turn = defaultdict(list), {}, {}

    def stored(self, subject, data):
        if ".log." in subject:
            self._logged[subject] += entry_in(Stored(0, data)).body

    def sent(self, message, key):
        """It must run after those of its key that were acknowledged before it was first sent."""
        self._ahead[message] = (key, [one for one in self._by_key[key] if ("ordered", one) in self.owed])
        self._by_key[key].append(message)

    def emitted(self, messages, key):
        """By one step, so they keep their order."""
        for index, message in enumerate(messages):
            self._ahead[message] = (key, messages[:index])

    def acknowledge(self, flow, message, run):
        is_logged = any(run.encode() in log for log in self._logged.values())
        require(is_logged, f"message {message} was acknowledged, and no log has had it")
        self.owed[flow, message] = None
        if flow != "digest":  # a batch has an id of its own
            require(self._runs.setdefault((flow, message), run) == run, f"message {message} of {flow} has two runs")

    def call(self, machine, flow, run, key, step, messages, count):
        home = self.homes.get(flow, machine)
        require(home is machine, f"an old home made a call: {machine.name} for {flow}, which {home.name} has")
        require(self._keys.setdefault((run, step), key) == key, f"a repeated call of {run} had another key")
        # A call leaves only once the log has the result of the one before.
        require(STEPS.index(step) >= self._reached.get(run, 0), f"a journaled call was repeated: {step} of {run}")
        require(STEPS.index(step) <= self._reached.get(run, -1) + 1, f"{run} skipped a call")
        self._reached[run] = STEPS.index(step)
        require(self._messages.setdefault(run, messages) == messages, f"the messages of {run} changed")
        if count is not None:
            counts = self._counts[flow]
            require(counts.setdefault(run, count) == count, f"the counter of {flow} gave {run} two numbers")
            require(len(set(counts.values())) == len(counts), f"the counter of {flow} gave {count} twice")
        for message in messages:
            require(self._runs.setdefault((flow, message), run) == run, f"message {message} of {flow} has two runs")
            self.owed[flow, message] = None
            if flow == "ordered":
                self._check_order(message)
            if step == "last":
                self.finished.add((flow, message))

    def _check_order(self, message):
        key, ahead = self._ahead[message]
        for earlier in (*ahead, self._turn.get(key, message)):
            in_order = earlier == message or ("ordered", earlier) in self.finished
            require(in_order, f"a key's order was broken: {message} ran before {earlier} had ended")
        require(self._turn.get(key) == message or ("ordered", message) not in self.finished, "a key's turn came twice")
        self._turn[key] = message

    def is_under_way(self, flow, message):
        return self._runs.get((flow, message)) in self._reached and (flow, message) not in self.finished

    def unfinished(self):
        return [owed for owed in self.owed if owed not in self.finished]

    def audit(self):
        require(not self.unfinished(), f"an acknowledged message is lost, or never ends: {self.unfinished()}")
        for flow, counts in self._counts.items():
            require(sorted(counts.values()) == list(range(1, len(counts) + 1)), f"the counter of {flow} has a gap")
