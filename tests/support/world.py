"""The interpreter's World in memory, on a fake clock."""

import asyncio
import json
import random
from collections import Counter
from functools import lru_cache

from fuseway.engine.data.errors import StepError, TransientError
from fuseway.engine.execution.interpreter import Execution
from fuseway.engine.execution.latest.names import Matching
from fuseway.engine.execution.latest.plan import plan
from fuseway.engine.flows.loader import load_flow
from fuseway.engine.records.calls import NO_JSON, HttpCall
from fuseway.engine.records.journal import pack_records, unpack_records
from fuseway.engine.runtime.world import RunStart
from fuseway.engine.settings.limits import Limits

_load = lru_cache(maxsize=8)(load_flow)


class Crash(BaseException):
    pass


class FakeWorld:
    """A call to /404 or /503 fails so; any other echoes its body."""

    def __init__(self, flow, given=None, **limits):
        self.flow = _load(flow if isinstance(flow, str) else json.dumps({"steps": flow}), "test")
        self.given, self.limits = given, Limits(**limits)
        self.clock = 1_800_000_000.0
        self.records, self.calls = [], []
        self.on_disk = 0
        self.crash_after_record = self.crash_in_call = None
        self.memory, self.signals, self.random = Counter(), Counter(), random.Random(0)
        self.mapped, self.version, self.names = False, 1, {}
        self.undoing = self.renewed = None
        self.secrets, self.hits, self.cost = {}, [], 0

    def attempt(self):
        """Gives None if the attempt crashed."""
        self.on_disk, self._crashed = len(self.records), False
        run = self._start()
        run.undoing, run.renewed = self.undoing, self.renewed
        try:
            return asyncio.run(Execution(self.flow, self.limits, run, self).execute())
        except Crash:
            return None

    def _start(self):
        records = unpack_records(pack_records(self.records))
        return RunStart("run", self.version, self.given, {}, records=records, names=self.names)

    def move_to(self, flow):
        """As `retry --latest` does. Gives what the plan shows."""
        new = _load(flow if isinstance(flow, str) else json.dumps({"steps": flow}), "test")
        planned = asyncio.run(
            plan(Matching(self.flow, new), self.limits, self._start(), self.version + 1, {}, self.clock)
        )
        self.flow, self.records, self.names, self.version = new, planned.records, planned.names, self.version + 1
        self.crash_after_record = None
        return planned.view

    def finish(self):
        while (outcome := self.attempt()) and outcome.status == "waiting":
            self.clock = outcome.wake_at
        return outcome

    def now(self):
        return self.clock

    def secret(self, name):
        return self.secrets.get(name)

    def checkpoint(self):
        if self._crashed:
            raise Crash

    def append(self, record, packed, *, urgent, cost):
        self.checkpoint()
        self.records.append(record)
        self.cost += cost
        self._crashed = len(self.records) == self.crash_after_record
        self.checkpoint()

    async def flush(self):
        self.checkpoint()
        self.on_disk = len(self.records)
        await self._interleave()

    def hit(self, guard, step):
        self.hits.append(guard)

    async def transact(self, effect, record, step, arguments, cost):
        """Signals, `lookup` and `memory add`. As in the host, the effect and its record are one commit."""
        self.checkpoint()
        if effect == "lookup":
            self.on_disk = len(self.records)
            if not self.mapped:
                raise StepError("unmapped", "there is no such entry")
            value = {"output": 1}
        elif effect == "memory":
            self.memory[arguments["key"]] += arguments["value"]
            value = {"output": None}
        elif self.signals[arguments["name"]]:
            self.signals[arguments["name"]] -= 1
            value = {"data": arguments["name"], "timed_out": False}
        elif self.clock >= arguments["deadline"]:
            value = {"data": None, "timed_out": True}
        else:
            return None
        self.on_disk = len(self.records) + 1
        self.append(record._replace(value=value), b"", urgent=True, cost=cost)
        await self._interleave()
        return value

    async def _interleave(self):
        for _ in range(self.random.randrange(3)):
            await asyncio.sleep(0)

    def metered(self):
        return False

    def breakers(self):
        return {}

    def waits_out_outages(self):
        return False

    async def give_way(self):
        pass

    async def breaker_note(self, breaker, failed, probe, began_at):
        return False, self.clock

    def suspend(self, wake_at):
        return False

    def call_at(self, when, callback):
        return lambda: None

    async def call(self, request):
        parts = dict(request.value)
        call = HttpCall.of(parts.pop("url"), request.idempotency_key, request.timeout_s, parts)
        self.checkpoint()
        body = None if call.json is NO_JSON else call.json
        self.calls.append((call.idempotency_key, call.url, json.dumps(body)))
        self._crashed = len(self.calls) == self.crash_in_call
        self.checkpoint()
        if call.url.endswith("/404"):
            raise StepError("http_status", "not found", http_status=404)
        if call.url.endswith("/503"):
            raise TransientError("http_status", "unavailable", http_status=503)
        return {"status": 200, "body": body}
