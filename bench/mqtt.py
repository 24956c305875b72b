"""Messages a second from Mosquitto through a root flow with one `store` step: `bin/bench mqtt [COUNT]`."""

import sys
import tempfile
import time
from pathlib import Path

from harness import PATIENCE_S, serving

from support.broker import Broker
from support.waiting import until

DEVICES = 100
FLOW = "root: true\non: device\nsteps: [store: {values: {temp: '{{ input.temp }}'}}]"


def measure(broker, count):
    with serving({"fuseway.yaml": f"mqtt: {{url: '{broker.url}'}}", "readings.yaml": FLOW}) as daemon:

        def status():
            return daemon.api("GET", "/api/status")

        until(lambda: (status()["mqtt"] or {}).get("connected"))
        daemon.kill()  # the broker queues the load, so that making it takes no time from the host
        device = broker.device()
        for number in range(count):
            device.send(f"devices/d{number % DEVICES}/messages", {"message_id": number, "temp": 21.5})
            if number % 10_000 == 0:  # a client has only 65,535 packet ids
                device.flush()
        device.flush()
        daemon.start()
        before, began = status()["runs"]["completed"], time.monotonic()
        until(lambda: status()["runs"]["completed"] >= count, "every reading", PATIENCE_S)
        seconds = time.monotonic() - began
        print(
            f"{count - before:,} QoS 1 messages stored in {seconds:.2f} s: {(count - before) / seconds:,.0f} a second"
        )


with tempfile.TemporaryDirectory(prefix="fuseway-bench-") as root:
    mosquitto = Broker(Path(root, "broker"))
    try:
        measure(mosquitto.start(), int(sys.argv[1]) if sys.argv[1:] else 30_000)
    finally:
        mosquitto.stop()
