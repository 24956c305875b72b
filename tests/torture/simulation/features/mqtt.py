"""Devices publish readings and are sent commands, through the real MQTT actor. Only its connection is simulated."""

import json
from collections import Counter, defaultdict
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from fuseway.actors.mqtt import actor, commands, connection, health, ingress, lost_sessions
from fuseway.engine.records.journal import BEGAN
from fuseway.storage.tables import device_commands, readings

from ..books import require
from .base import Stream
from .broker import Broker, Connection

_DEVICES = ("a", "b")


class Mqtt(Stream):
    name, actors, online = "mqtt", (actor.Mqtt,), True

    def __init__(self, simulation):
        super().__init__(simulation)
        self.broker = Broker(simulation, self._acknowledged, self._commanded)
        self._published, self._on_disk, self._commands = [], set(), defaultdict(list)
        self.root = self.random.random() < 0.5
        if self.root:
            self.books.roots.add(self.name)

    def settings(self):
        return "mqtt: mqtt://broker.test\n"

    def source(self):
        return f"""
root: {str(self.root).lower()}
on: {{device: "*"}}
key: "{{{{ trigger.device }}}}"
steps:
  - {{id: reading, store: {{values: {{n: "{{{{ input.n }}}}"}}}}}}
  - try: [{{id: water, command: {{name: water, ttl: 20s}}}}]
  - {self.delivery()}
"""

    def patches(self):
        clock = self.simulation.clock
        time = SimpleNamespace(time=lambda: clock.wall, monotonic=lambda: clock.elapsed, thread_time=lambda: 0)
        timed = [patch.object(module, "time", time) for module in (actor, commands, health, ingress, lost_sessions)]
        return [*timed, patch.object(connection, "Connection", partial(Connection, self.broker))]

    def players(self):
        return [self.broker]

    def act(self):
        random, broker, now = self.random, self.broker, self.simulation.clock.elapsed
        for _ in range(random.randint(1, 3) if broker.subscription else 0):  # until then, a broker keeps nothing
            self._publish_one()
        if random.random() < 0.3:
            self.simulation.take_turns(random.randrange(12))
            self.simulation.note("mqtt: connection lost")
            broker.hang_up()
            broker.down_until = now + random.choice((0, 0, 1, 12))
        elif random.random() < 0.2:
            broker.slow_until = now + 0.3

    def _publish_one(self):
        """One with an id may be published twice. One without is known again only by the broker's mark."""
        if (named := [one for one in self._published if "message_id" in one]) and self.random.random() < 0.15:
            reading = self.random.choice(named)
        else:
            n = len(self._published) + 1
            reading = {"n": n, "lane": self.random.choice(_DEVICES), "place": n}
            self._published.append(reading := reading | ({"message_id": n} if self.random.random() < 0.5 else {}))
        self.publish(reading)

    def publish(self, reading):
        self.owed.add(reading["n"])
        self.broker.publish(f"devices/{reading['lane']}/messages", json.dumps(reading).encode())

    def committed(self, tx, changes):
        super().committed(tx, changes)
        self._on_disk.update(self.stored_items(tx, run)[0]["n"] for before, run in changes if not before)

    def _acknowledged(self, payload):
        require(json.loads(payload)["n"] in self._on_disk, "mqtt: a reading was acknowledged before it was on disk")

    def _commanded(self, message):
        self.simulation.note("mqtt: command", message.topic, message.number)
        earlier = self._commands[message.topic]
        require(not earlier or earlier[-1].number <= message.number, "mqtt: a device's commands were out of order")
        earlier.append(message)

    def is_settled(self):
        with self.simulation.stage.host.store.reading() as tx:
            return not (self.broker.queue or any(device_commands.pending(tx)))

    def audit(self, tx, every):
        super().audit(tx, every)
        stored, commanded = Counter(), Counter()
        for run in every.values():
            if run.flow == self.name:
                began = [label for label, mark, _ in self.books.records_of(tx, run) if mark == BEGAN]
                stored[self.books.input_of(tx, run)[0]["n"]] += began.count("reading")
                commanded[run.id] += began.count("water")
                require(run.status != "completed" or "reading" in began, "mqtt: a run completed without its reading")
        kept = Counter(one["values"]["n"] for device in _DEVICES for _, one in readings.newest(tx, device))
        require(kept == +stored and max(kept.values(), default=0) <= 1, "mqtt: a reading was not stored exactly once")
        listed = [one for device in _DEVICES for one in device_commands.history(device).newest(tx)]
        require(Counter(one["run"] for one in listed) == +commanded, "mqtt: the commands differ from the journals")
        taken = {message.id for messages in self._commands.values() for message in messages}
        for command in listed:
            require(command["status"] == "expired" or command["command"] in taken, "mqtt: a command is lost")
