"""How long work stands still when the home of many parked runs is killed, at the default `failover_after`.

`bin/bench failover [PARKED] [REPEATS]`
"""

import asyncio
import sys
import time

import uvloop
from harness import Sink, cluster, home_of, until

FLOW = """
durability: replicated
on: webhook
steps:
  - {if: "input.id != 'probe'", then: [wait: {signal: go}]}
  - http: {url: "%s", json: 1}
"""


async def failover(parked):
    sink = await Sink().start()
    async with cluster(3, orders=FLOW % sink.url) as (_, hosts):
        home = await home_of("orders", hosts)
        survivors = [host for host in hosts if host is not home]
        await home.send("orders", range(parked))
        await until(lambda: home.runs()["waiting"] == parked)
        await home.send("orders", ["probe"], connections=1)  # so it dies with a fresh lease
        await sink.wait(1)
        await asyncio.sleep(0.2)
        killed_at = time.time()
        home.kill()
        await survivors[0].send("orders", ["probe"], connections=1)
        await sink.wait(2)
        hosts = [host if host is not home else survivors[0] for host in hosts]
        new_home = await home_of("orders", hosts)
        assert new_home.runs()["waiting"] == parked
        return sink.arrivals[1] - killed_at


async def main(parked=10_000, repeats=3):
    for _ in range(repeats):
        print(
            f"with {parked:,} parked runs, a survivor's first call came {await failover(parked):.1f} s after the kill"
        )


uvloop.run(main(*map(int, sys.argv[1:])))
