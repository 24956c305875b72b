"""Runs that go through three rounds by `continue_as_new`, holding their key, and take a signal in each if one came."""

from collections import defaultdict
from dataclasses import replace

from fuseway.actors.transitions.steps import signals

from ..books import require
from .base import Webhooks

_ROUNDS = 3


class Rounds(Webhooks):
    name = "rounds"

    def __init__(self, simulation):
        super().__init__(simulation)
        self._seen, self._signalled, self._signals = defaultdict(list), defaultdict(list), 0
        self._due = defaultdict(set)
        """By message: the signals that had been acknowledged when the partner first heard of its latest round."""

    def source(self):
        return f"""
on: webhook
key: "{{{{ input.lane }}}}"
steps:
  - {{id: heard, wait: {{signal: go, timeout: 1s}}}}
  - {self.delivery("{{ [input, steps.heard.data] }}")}
  - if: (input.round | default(0)) < {_ROUNDS - 1}
    then:
      - continue_as_new:
          input:
            n: "{{{{ input.n }}}}"
            lane: "{{{{ input.lane }}}}"
            place: "{{{{ input.place }}}}"
            round: "{{{{ (input.round | default(0)) + 1 }}}}"
"""

    def items(self, given, trigger):
        return [given if trigger else given[0]]

    def act(self):
        going = [n for n, run in self.ids.items() if not self.books.stored[run].ended]
        if not going or self.random.random() < 0.3:
            super().act()
        for n in going[:2] * self.random.randint(1, 2):
            self.signal(n)

    def signal(self, n):
        self._signals = number = self._signals + 1
        sent = self.simulation.ask(signals.send, self.ids[n], "go", number)
        sent.add_done_callback(lambda reply: reply.exception() or self._signalled[n].append(number))

    def receive(self, call):
        (item, signal), key = call.json, call.idempotency_key
        seen, number = self._seen[item["n"]], item.get("round", 0)
        require(number in (len(seen) - 1, len(seen)), "rounds: a round was skipped, or came again after a later one")
        if number == len(seen):
            require(key not in dict(seen), "rounds: two rounds had one idempotency key")
            self._check_signal(item["n"], signal, [taken for _, taken in seen if taken])
            seen.append((key, signal))
        require(seen[-1] == (key, signal), "rounds: a round came again with another key or signal")
        super().receive(replace(call, idempotency_key=seen[0][0]))

    def _check_signal(self, n, signal, taken):
        if signal:
            self.simulation.happened["rounds: signal taken"] += 1
            require(signal > max(taken, default=0), "rounds: a signal was taken twice, or out of order")
        waiting = {one for one in self._signalled[n] if one < signal} if signal else self._due[n]
        # A wait that first looks after its deadline cannot tell if a signal was late or the clock set back.
        require(waiting <= set(taken) or (not signal and self.books.clock_was_set), "rounds: a signal is lost")
        self._due[n] = set(self._signalled[n])

    def audit(self, tx, every):
        super().audit(tx, every)
        for run in every.values():
            if run.flow == self.name and run.status == "completed":
                seen = self._seen[self.books.input_of(tx, run)[0]["n"]]
                require(len(seen) == _ROUNDS == run.continued + 1, "rounds: a run completed without all its rounds")
