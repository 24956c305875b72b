"""Senders and operators. Each turns to any host, and tries again until it is answered."""

import asyncio
import time
from contextlib import suppress

from fuseway.actors.ingress.offer import offer
from fuseway.actors.state.messages import Arrival
from fuseway.actors.transitions.deploy import deploy
from fuseway.engine.data.errors import Refusal
from fuseway.storage.tables import approvals, runs

from .flows import SOURCES, deployment

_KINDS = ("plain", "wait", "signal", "approval", "emit", "child", "feed", "timer", "refused", "refused child")
_BY = ("owner", "api")


class People:
    def __init__(self, world):
        self._world, self._books, self._random = world, world.books, world.random
        self._messages = 0

    async def _ask(self, machine, work, *arguments):
        """Has a machine's web server do the work. None if it refuses, dies or takes too long."""
        if not machine.serving:
            return None
        answer = self._world.loop.create_future()

        async def serve():
            result = None
            with suppress(Refusal):
                result = await work(machine.host, *arguments)
            if not answer.done():
                answer.set_result(result)

        machine.web.create_task(serve()).add_done_callback(self._world.check_task)
        machine.stir()
        with suppress(TimeoutError):
            return await asyncio.wait_for(answer, self._random.choice((1, 8, 30)))

    def _any_machine(self):
        return self._random.choice(self._world.machines)

    async def _pause(self):
        await asyncio.sleep(self._random.choice((0.05, 0.5, 2)))

    async def send(self, flow=None):
        random, books = self._random, self._books
        self._messages += 1
        n, flow = self._messages, flow or random.choice(("pay", "pay", "pay", "ordered", "ordered", "digest"))
        kind = random.choice(_KINDS) if flow == "pay" else "plain"
        given, identity = {"n": n, "kind": kind, "key": random.choice("aab")}, str(n) if random.random() < 0.8 else None
        if flow == "ordered":
            books.sent(n, given["key"])
        parts = [1000 * n + 1, 1000 * n + 2]
        given["parts"] = [{"n": part, "key": "c"} for part in parts]
        books.emitted(parts, "c")
        if kind.startswith("refused"):
            books.refused.add(("pay" if kind == "refused" else "child", n))
        work = {"signal": _signal, "approval": _approve, "refused": self._retry, "refused child": self._retry}.get(kind)
        if work:  # its sender must learn of its run
            identity = str(n)
        while not (run := await self._post(flow, given, identity)):
            if not identity:  # it cannot be sent again, and may run once or never
                return
            await self._pause()
        followers = {"emit": ("ordered", parts), "feed": ("child", parts), "timer": ("pay", [-n])}
        receiver, messages = ("child", [n]) if kind.endswith("child") else followers.get(kind, ("", []))
        books.owed |= dict.fromkeys((receiver, message) for message in messages)
        if work:
            await self._see_to(run, n, work)
        if identity and random.random() < 0.3:
            await asyncio.sleep(random.choice((0, 3, 12)))
            await self._post(flow, given, identity)

    async def _post(self, flow, given, identity):
        self._world.note("message", (machine := self._any_machine()).name, flow, given, identity)
        if run := await self._ask(machine, _offer, flow, given, identity):
            self._world.note("acknowledged", machine.name, flow, given["n"], run)
            self._books.acknowledge(flow, given["n"], run)
        return run

    async def _see_to(self, run, n, work):
        """What was acknowledged is never done again, so the run ends only if that was kept."""
        while ("pay", n) not in self._books.finished:
            await self._pause()
            name = await self._ask(self._any_machine(), _holder, run)
            if name and await self._ask(self._world.named[name], work, run, n):
                self._world.note(work.__name__.strip("_"), name, run)
                return

    async def _retry(self, host, run, n):
        with host.store.reading() as tx:
            found = runs.get(tx, run)
        if not (found and found.status == "failed"):
            return False
        self._books.refused -= {("pay", n), ("child", n)}
        await host.commands.retry(_BY, run, None, False)
        return True

    async def deploy(self):
        machine, version = self._any_machine(), self._random.randrange(4)
        change = deployment(machine.name, version)
        if await self._ask(machine, lambda host: asyncio.wrap_future(host.request(deploy, change, alone=True))):
            self._world.note("deployed", machine.name, version)

    async def move(self):
        flow, to = self._random.choice(list(SOURCES)), self._any_machine().name
        home = self._books.homes.get(flow)
        if home and await self._ask(home, lambda host: host.cluster.move(flow, to, *_BY)):
            self._world.note("handover", flow, home.name, to)


async def _offer(host, flow, given, identity):
    answered = asyncio.get_running_loop().create_future()

    def answer(run, error):
        if not answered.cancelled():
            answered.set_exception(error) if error else answered.set_result(run)

    offer(host, host.catalog.get(flow), Arrival("webhook", given, {}, time.time(), sender_id=identity), answer)
    return await answered


async def _holder(host, run):
    return await host.cluster.holder("run", run) or host.cluster.name


async def _signal(host, run, n):
    await host.commands.signal(_BY, run, "go", None, None, str(n))
    return True


async def _approve(host, run, _n):
    with host.store.reading() as tx:
        asked = (found := runs.get(tx, run)) and next(approvals.waiting(tx, found, time.time()), None)
    if asked:
        await host.commands.decide(_BY, run, asked.id, "approve", None)
    return bool(asked)
