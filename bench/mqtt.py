"""Messages a second from Mosquitto into a `store` step, against `pipeline`: `bin/bench mqtt [COUNT [REPEATS]]`."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import uvloop
from harness import PATIENCE_S, RAISED_LIMITS, Sink, cpu_seconds, flows_for, serving

from support.broker import Broker
from support.waiting import until

DEVICES = 100
FLOW = "root: true\non: device\nsteps: [store: {values: {temp: '{{ input.temp }}'}}]"


def readings(broker, count):
    with serving({"fuseway.yaml": f"mqtt: {{url: '{broker.url}'}}", "readings.yaml": FLOW}) as daemon:
        until(lambda: (daemon.api("GET", "/api/status")["mqtt"] or {}).get("connected"))
        daemon.kill()  # the broker queues the load, so that making it takes no time from the host
        device = broker.device()
        for number in range(count):
            device.send(f"devices/d{number % DEVICES}/messages", {"message_id": number, "temp": 21.5})
            if number % 10_000 == 0:  # a client has only 65,535 packet ids
                device.flush()
        device.flush()
        daemon.start()
        before, began, cpu = daemon.runs()["completed"], time.monotonic(), cpu_seconds(daemon)
        while daemon.runs()["completed"] < count:
            assert time.monotonic() < began + PATIENCE_S, "not every reading was stored"
            time.sleep(0.03)
        return (count - before) / (time.monotonic() - began), (cpu_seconds(daemon) - cpu) / (count - before)


async def pipeline(count):
    with serving({"fuseway.yaml": RAISED_LIMITS, **flows_for(await Sink().start())}) as daemon:
        cpu = cpu_seconds(daemon)
        return await daemon.rate("pipeline", count), (cpu_seconds(daemon) - cpu) / count


def main(count=20_000, repeats=3):
    """The two take turns, and each begins on a host that has just started."""
    rounds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(prefix="fuseway-bench-") as root:
            mosquitto = Broker(Path(root, "broker"))
            try:
                stored = readings(mosquitto.start(), count)
            finally:
                mosquitto.stop()
        rounds.append((*stored, *uvloop.run(pipeline(count))))
    rate, cpu, its_rate, its_cpu = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{rate:,.0f} QoS 1 messages stored a second ({cpu * 1000:.2f} ms of CPU each), "
        f"{rate / its_rate:.2f} of pipeline's {its_rate:,.0f} ({its_cpu * 1000:.2f} ms)"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
