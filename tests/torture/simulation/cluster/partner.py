"""The other side of the cluster's calls."""

import asyncio

from fuseway.actors.worker.run_world import RunWorld
from fuseway.engine.data.errors import StepError


class PartnerWorld(RunWorld):
    def __init__(self, world, machine, service, run, token, flow):
        super().__init__(service, run, token, flow)
        self._world, self._machine = world, machine

    async def http(self, call):
        self.checkpoint()
        world, flow, messages = self._world, self._flow, call.json["messages"]
        world.note("call", self._machine.name, flow, self.run, call.json)
        with world.reporting():
            world.books.call(self._machine, flow, self.run, call.idempotency_key, **call.json)
        refused = call.json["step"] == "second" and (flow, messages[0]) in world.books.refused
        await asyncio.sleep(world.random.choice((0, 0, 0.01, 0.05, 0.2, 1.1)))
        if refused:
            raise StepError("http_status", "the partner refuses this until a person has seen to it")
        return {"status": 200, "headers": {}, "body": None, "links": {}}
