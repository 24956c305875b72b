"""A poll with a cursor, whose source shows some items again."""

from ..books import require
from .base import Stream

_TRIGGER = """
on:
  poll:
    every: 5s
    http: {url: "http://partner.test/polls", query: {since: "{{ cursor | default(0) }}"}}
    id: item.n
    cursor: item.n
"""


class Polls(Stream):
    name, online = "polls", True

    def __init__(self, simulation):
        super().__init__(simulation)
        self._listed, self._shown, self._over = [], 0, False

    def source(self):
        return f"{'' if self._over else _TRIGGER}key: '1'\nsteps: [{self.delivery()}]"

    def act(self):
        for _ in range(self.random.randint(1, 3)):
            self.owed.add(n := len(self._listed) + 1)
            self._listed.append({"n": n, "lane": "", "place": n})

    def committed(self, tx, changes):
        changes = [(before, run) for before, run in changes if not run.fetches]
        require(all(run.status != "dropped" for _, run in changes), "polls: an item was dropped")
        super().committed(tx, changes)

    def receive(self, call):
        if "since" not in call.query:
            return super().receive(call)
        since = int(call.query["since"])
        require(since <= self._shown, "polls: the cursor passed what the source had shown")
        if self.simulation.is_calm and since == len(self._listed) and not self._over:
            self._over = True  # or the host would never come to rest
            self.simulation.redeploy()
        page = self._listed[max(since - self.random.randrange(3), 0) : since + self.random.randint(1, 4)]
        self._shown = max([self._shown, *(item["n"] for item in page)])
        return page

    def is_settled(self):
        return self._over
