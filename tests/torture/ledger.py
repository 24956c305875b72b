"""The books of replicated flows, as their senders and their partner keep them. Fuseway is not asked."""

import threading
import time
from collections import defaultdict

CALLS = 3


class Ledger:
    """Each run makes three calls, whose bodies hold `flow`, `id`, `key`, `run`, `n` (its counter) and `call`."""

    def __init__(self):
        self.violations, self.repeats, self.arrivals = [], 0, []
        self.acknowledged = defaultdict(dict)
        """By flow and message: the run, if the sender was told it."""
        self._first = {}
        self._reached, self._counted, self._latest = {}, defaultdict(dict), {}
        self._healed_at, self._lock = 0.0, threading.Lock()

    def fault_begins(self):
        self._healed_at = float("inf")

    def fault_ends(self):
        self._healed_at = time.time()

    def acknowledge(self, flow, message, run=None):
        with self._lock:
            self.acknowledged[flow][message] = run

    def answer(self, call):
        with self._lock:
            self.arrivals.append((time.time(), call.key, call.json))
            if wrong := self._enter(call.json, call.key):
                self.violations.append(f"{wrong}: {call.json}")
        time.sleep(0.02)  # so that faults meet calls in flight
        return 200

    def _enter(self, body, key):
        flow, message, call = body["flow"], body["id"], body["call"]
        reached = self._reached.get((flow, message), 0)
        self._reached[flow, message] = max(reached, call)
        at, first_key, first_body = self._first.setdefault((flow, message, call), (time.time(), key, body))
        if call < reached:
            return "a call came again after the next call of its run"
        if call > reached + 1:
            return "a call was skipped"
        if call == reached:
            self.repeats += 1
            if (key, body) != (first_key, first_body):
                return f"a call came again with another key or body than {first_key} {first_body}"
            if at > self._healed_at:
                return "a call came again with no fault since it was first made"
        opening = self._first[flow, message, 1][2]
        if (body["run"], body["n"]) != (opening["run"], opening["n"]):
            return f"a message changed its run or its count since {opening}"
        if self._counted[flow].setdefault(body["n"], message) != message:
            return f"the count was also given to the message {self._counted[flow][body['n']]}"
        if body["key"] is not None:
            before = self._latest.get((flow, body["key"]), message)
            self._latest[flow, body["key"]] = message
            if message < before or (message > before and self._reached[flow, before] < CALLS):
                return f"its key was out of order with the message {before}"
        return None

    def unfinished(self, flow, messages):
        return [message for message in messages if self._reached.get((flow, message), 0) < CALLS]

    def messages(self, flow):
        with self._lock:
            return list(self.acknowledged[flow])

    def close(self, flow):
        """Once all is at rest. Gives what the flow's counter must be."""
        acknowledged, counted = self.acknowledged[flow], self._counted[flow]
        assert sorted(counted.values()) == sorted(acknowledged), f"{flow} ran other messages than it acknowledged"
        assert sorted(counted) == list(range(1, len(acknowledged) + 1)), f"the counter of {flow} has a gap"
        for message, run in acknowledged.items():
            assert run in (None, self._first[flow, message, 1][2]["run"]), f"{run} was acknowledged, but another ran"
        return len(acknowledged)
