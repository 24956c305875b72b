"""Two people are asked, and both may answer. The run must act on the one decision that was taken."""

from collections import defaultdict

from fuseway.actors.transitions.steps.approvals import decide
from fuseway.storage.layout import Table, prefix
from fuseway.storage.tables import approvals

from ..books import require
from .base import Webhooks

_PEOPLE = ("mia", "noa")


class Approvals(Webhooks):
    name = "approvals"

    def __init__(self, simulation):
        super().__init__(simulation)
        self._timeout = self.random.choice(("", ", timeout: 5s, remind: 2s"))
        self._asked, self._taken, self._acted_on = {}, {}, {}
        self._unrefused = defaultdict(list)
        """By message: with the decisions whose answer a crash cut off."""
        self._decisions = 0

    def settings(self):
        return "members: [{id: mia, role: owner}, {id: noa, role: operator}]\n"

    def source(self):
        ask = f"{{id: ask, approval: {{to: [{', '.join(_PEOPLE)}], text: May we{self._timeout}}}}}"
        return f"on: webhook\nsteps: [{ask}, {self.delivery('{{ [input, steps.ask] }}')}]"

    def items(self, given, trigger):
        item = given if trigger else given[0]
        return [item | {"lane": item["n"]}]  # people decide in any order

    def committed(self, tx, changes):
        for _, run in changes:
            for question, _ in tx.scan(Table.APPROVALS, prefix(run.id)):
                if run.id not in self._asked:
                    self._asked[run.id] = (
                        self.stored_items(tx, run)[0]["n"],
                        approvals.get(tx, run.id, question.decode()),
                    )
                require(self._asked[run.id][1].id == question.decode(), "approvals: a question was asked twice")

    def act(self):
        if not self._asked or self.random.random() < 0.4:
            super().act()
        for run in list(self._asked)[-3:]:
            for _ in range(self.random.randrange(3)):
                self._decide(run)

    def _decide(self, run):
        self._decisions += 1
        n, question = self._asked[run]
        by, choice = self.random.choice(_PEOPLE), self.random.choice(question.choices)
        decision = {"choice": choice, "by": by, "data": self._decisions, "timed_out": False}
        self._unrefused[n].append(decision)

        def answered(reply):
            if reply.exception():
                self._unrefused[n].remove(decision)
            else:
                self.simulation.happened["approvals: decided"] += 1
                with self.books.watching():
                    require(self._taken.setdefault(n, decision) == decision, "approvals: two decisions were taken")

        self.simulation.ask(decide, run, question.id, by, "api", choice, self._decisions).add_done_callback(answered)

    def receive(self, call):
        super().receive(call)
        n, outcome = call.json[0]["n"], call.json[1]
        require(self._acted_on.setdefault(n, outcome) == outcome, "approvals: a run acted on two outcomes")
        if outcome["timed_out"]:
            deadline = next(question.deadline for own, question in self._asked.values() if own == n)
            due = deadline and (self.simulation.clock.wall >= deadline or self.books.clock_was_set)
            require(due, "approvals: a question timed out early")
        else:
            require(outcome in self._unrefused[n], "approvals: a run acted on a decision that was refused")

    def calm(self):
        """Only where nobody has decided, so that no second try hides a run that was not woken."""
        for run, (n, _) in self._asked.items():
            if n not in self._taken and not self.books.stored[run].ended:
                self._decide(run)

    def audit(self, tx, every):
        super().audit(tx, every)
        for n, decision in self._taken.items():
            require(self._acted_on.get(n, decision) == decision, "approvals: a run did not act on its decision")
