"""What the simulation asks of a feature, and the books that most of them share."""

from collections import Counter, defaultdict

from fuseway.engine.data.values import unpack
from fuseway.storage.tables import inputs

from ..books import require


class Feature:
    name = ""
    """Also that of its flow, if it has one."""
    actors = ()
    """Those that it needs beside the usual ones."""
    online = False

    def __init__(self, simulation):
        self.simulation, self.random, self.books = simulation, simulation.random, simulation.books

    def source(self):
        """Its flow, as it is to be deployed now."""

    def settings(self):
        return ""

    def patches(self):
        return []

    def players(self):
        """Whoever takes turns with the host's actors."""
        return []

    def act(self):
        """One move in the storm."""

    def committed(self, tx, changes):
        """`changes` has each run of its flow that a commit wrote, as it was before and as it is."""

    def calm(self):
        """The stop is lifted and every flow resumed, once more."""

    def is_settled(self):
        return True

    def audit(self, tx, every):
        """`every` has the runs, with those that retention removed."""


class Stream(Feature):
    """A flow that takes items and delivers them to the partner.

    An item is `{n, lane, place}`. Each `n` must be in one run, and the items of a lane must arrive by their `place`.
    """

    def __init__(self, simulation):
        super().__init__(simulation)
        self.owed = set()
        """The items for which the host has answered."""
        self._keys, self._furthest, self._interrupted = {}, defaultdict(float), set()

    def delivery(self, body="{{ input }}"):
        return f'{{id: deliver, http: {{url: "http://partner.test/{self.name}", json: "{body}"}}}}'

    def items(self, given, _trigger):
        """Those of a run."""
        return [given]

    def stored_items(self, tx, run):
        return self.items(*unpack(inputs.get(tx, run.id)))

    def committed(self, tx, changes):
        for _, run in changes:
            if run.ended and run.status != "completed":  # so later ones may go ahead of its Retry
                self._interrupted.update(item["n"] for item in self.stored_items(tx, run))

    def receive(self, call):
        """The partner has a call. Gives the body of its reply."""
        for item in self.items(call.json, None):
            self.simulation.happened[f"{self.name}: delivered"] += 1
            once = self._keys.setdefault(item["n"], call.idempotency_key) == call.idempotency_key
            require(once, f"{self.name}: an item reached the partner twice, with different keys")
            in_order = item["place"] >= self._furthest[item["lane"]] or item["n"] in self._interrupted
            require(in_order or self.is_repeat(call), f"{self.name}: an item reached the partner out of order")
            self._furthest[item["lane"]] = max(item["place"], self._furthest[item["lane"]])

    def is_repeat(self, call):
        """A call with several items comes again with all but the last behind the furthest."""
        last = self.items(call.json, None)[-1]
        return last["place"] == self._furthest[last["lane"]]

    def audit(self, tx, every):
        taken = Counter()
        for run in every.values():
            if run.flow == self.name:
                own = [item["n"] for item in self.items(*self.books.input_of(tx, run))]
                taken.update(own)
                delivered = run.status != "completed" or self._keys.keys() >= set(own)
                require(delivered, f"{self.name}: a run completed, and the partner lacks its item")
        require(self.owed <= taken.keys(), f"{self.name}: an item is lost")
        require(max(taken.values(), default=0) <= 1, f"{self.name}: an item was taken twice")
        require(self._keys.keys() <= taken.keys(), f"{self.name}: the partner has an item that no run has")


class Webhooks(Stream):
    """Its senders send in bursts, and send some again, whether or not they were answered."""

    def __init__(self, simulation):
        super().__init__(simulation)
        self._lanes, self._sent, self.ids = [], 0, {}

    def act(self):
        for _ in range(self.random.randint(1, 3)):
            if not self._lanes or self.random.random() < 0.8:
                self.send_new()
            else:
                self.send(self.random.randrange(len(self._lanes)))

    def send_new(self):
        self._lanes.append(self.random.choice("ab"))
        self.send(len(self._lanes) - 1)

    def send(self, n):
        def acknowledged(run):
            self.owed.add(n)
            require(self.ids.setdefault(n, run) == run, f"{self.name}: a message has two ids")

        self._sent += 1
        self.simulation.offer(self.name, {"n": n, "lane": self._lanes[n], "place": self._sent}, acknowledged)
