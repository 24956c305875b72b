"""The other side of the simulated calls: slow at times, and failing at times."""

import asyncio

from fuseway import step
from fuseway.actors.worker.run_world import RunWorld
from fuseway.engine.data.errors import StepError, TransientError
from fuseway.engine.data.values import pack


class SimulatedWorld(RunWorld):
    def __init__(self, simulation, service, run, token, flow):
        super().__init__(service, run, token, flow)
        self._simulation = simulation

    async def http(self, call):
        self.checkpoint()
        body = await answer(self._simulation, self.run, call.step, call.idempotency_key, call)
        return {"status": 200, "headers": {}, "body": body, "links": {}}


def with_functions(simulation, new_worker):
    """Plays the function processes, beneath the real pool, so that it really ends one that overruns."""

    async def call(service, request, label, context):
        try:
            await answer(simulation, context.run, label, context.idempotency_key)
            service.channel.send("answer", request, pack((None, None)))
        except StepError as failure:
            error = failure.error | {"retry": isinstance(failure, TransientError)}
            service.channel.send("answer", request, pack((None, error)))

    async def on_call(service, request, name, how):
        if how is None:
            service.channel.send("loaded", request)
        elif service.stop_flag[0]:
            service.channel.send("answer", request, None)
        else:
            await call(service, request, name.partition(":")[2], step.Context(*how[1]))

    def played(pool, role):
        service = (worker := new_worker(pool, role)).service
        service.on_call = lambda *frame: service._tasks.add(service.loop.create_task(on_call(service, *frame)))
        return worker

    return played


async def answer(simulation, run, label, key, call=None):
    body = None
    with simulation.books.watching():
        simulation.books.call(run, label, key)
        if call and (feature := simulation.features.get(call.url.rpartition("/")[2])):
            body = feature.receive(call)
    simulation.note("call", run, label)
    simulation.maybe_crash_in_call()
    random = simulation.random
    with simulation.books.in_flight(label):
        await asyncio.sleep(random.choice((0, 0, 0, 0.01, 0.01, 0.05, 0.05, 0.2, 0.2, 1.1)))
    if (luck := random.random()) < simulation.failure_rate:
        raise (TransientError if luck < simulation.failure_rate * 0.7 else StepError)("timeout", "the partner failed")
    return body
