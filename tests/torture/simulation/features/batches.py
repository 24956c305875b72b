"""A flow with `batch` and `key`, whose size a deploy changes at times."""

from fuseway.storage.tables import batches

from ..books import require
from .base import Webhooks

_SIZES = (2, 3, 4)


class Batches(Webhooks):
    name = "batches"

    def __init__(self, simulation):
        super().__init__(simulation)
        self._size = self._largest = self.random.choice(_SIZES)

    def source(self):
        batch = f"batch: {{size: {self._size}, within: 2s}}"
        return f"on: webhook\nkey: '{{{{ input.lane }}}}'\n{batch}\nsteps: [{self.delivery()}]"

    def items(self, given, _trigger):
        return given

    def act(self):
        super().act()
        if self.random.random() < 0.1:
            self.simulation.note("batches: resized")
            self._size = self.random.choice(_SIZES)
            self._largest = max(self._largest, self._size)
            self.simulation.redeploy()

    def receive(self, call):
        places = [item["place"] for item in call.json]
        require(0 < len(places) <= self._largest, "batches: a batch was empty or too large")
        require(places == sorted(places), "batches: a batch's messages were out of order")
        require(len({item["lane"] for item in call.json}) == 1, "batches: two keys shared a batch")
        super().receive(call)

    def audit(self, tx, every):
        super().audit(tx, every)
        for run in every.values():
            if run.flow == self.name and run.id not in self.books.removed:
                ids = [self.ids[item["n"]] for item in self.stored_items(tx, run) if item["n"] in self.ids]
                require(all(batches.run_of(tx, one) == run.id for one in ids), "batches: an id leads elsewhere")
        require(not any(batches.gathering(tx, self.name).values()), "batches: some are still counted as open")
