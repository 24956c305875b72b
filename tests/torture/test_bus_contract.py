"""The simulated NATS server answers as a real one does: the same cases, through the product's own client, on both."""

import asyncio
from contextlib import suppress
from pathlib import Path
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from nats.errors import NoRespondersError
from nats.js import api
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError

from fuseway.actors.cluster import jetstream
from fuseway.actors.cluster.log_stream import DamagedIndex, LogStream
from fuseway.engine.settings.cluster import ClusterSettings
from support.nats_servers import NatsServers
from torture.simulation.cluster.network import Cable, SimulatedClient
from torture.simulation.cluster.server import Server


async def outcome(request):
    try:
        return await request
    except APIError as error:
        return error.err_code
    except (TimeoutError, NoRespondersError, NoStreamResponseError) as error:
        return "timeout" if isinstance(error, TimeoutError) else "nobody"


async def swaps(one, other):
    bucket = one.counters
    yield await bucket.get("a")
    for value, revision in (("first", 0), ("again", 0), ("second", 1), ("stale", 1), ("ahead", 9)):
        yield await bucket.swap("a", value, revision)
    await bucket.put("b", 1)
    yield await other.counters.get("a")
    yield sorted(await asyncio.gather(*(side.counters.swap("a", "race", 2) for side in (one, other))))
    await asyncio.gather(*(side.counters.change("b", lambda n: n + 1) for side in (one, other, one)))
    yield [entry async for entry in bucket.since(0)]
    yield [entry async for entry in bucket.since(4)]
    yield (await one.js.stream_info(bucket.stream)).state.messages


async def appends(one, _other):
    async def append(subject, data, after, name=None):
        headers = {"Nats-Expected-Last-Subject-Sequence": str(after)} | ({"Nats-Msg-Id": name} if name else {})
        ack = await one.js.publish(subject, data, headers=headers)
        # Releases of NATS differ in whether they check the id or the sequence first. Fuseway takes both alike.
        return 10071 if ack.duplicate else ack.seq

    async def read(*where, **how):
        found = await one.js.get_msg("log", *where, **how)
        return found.seq, found.data, (found.headers or {}).get("Nats-Msg-Id")

    yield await outcome(append("log.a", b"early", 0))
    yield await outcome(read(subject="log.a"))
    for _ in range(2):
        await one.make_stream(api.StreamConfig(name="log", subjects=["log.*"]))
    yield await outcome(read(subject="log.a"))
    for entry in (
        *(("log.a", b"1", 0, "a0"), ("log.b", b"2", 0), ("log.a", b"3", 1, "a1"), ("log.a", b"4", 3)),
        *(("log.a", b"repeat", 1, "a1"), ("log.a", b"repeat", 0, "a0"), ("log.a", b"same id", 4, "a1")),
        *(("log.a", b"stale", 1, "new"), ("log.a", b"ahead", 9), ("log.a", b"5", 4, "new")),
    ):
        yield await outcome(append(*entry))
    yield await read(subject="log.a")
    yield [await outcome(read(seq, "log.a", next=True)) for seq in (1, 2, 6)]
    await one.js.purge_stream("log", seq=4, subject="log.a")
    yield [await outcome(read(seq)) for seq in range(1, 7)]
    yield await outcome(append("log.a", b"trimmed", 0, "a0"))
    yield await outcome(append("log.a", b"6", 5))


async def work_queue(one, other):
    def facts(messages):
        return [(m.data, m.metadata.sequence.consumer, m.metadata.num_delivered) for m in messages]

    subject, config = one.subject("a"), api.ConsumerConfig(ack_wait=1)
    queue = await one.js.pull_subscribe(subject, "host_a", one.stream, config)
    for to, data in ((subject, b"1"), (one.subject("b"), b"not ours"), (subject, b"2"), (subject, b"3")):
        await other.js.publish(to, data)
    async with asyncio.timeout(10):
        while (await queue.consumer_info()).num_pending < 3:  # a consumer hears of a message after its sender does
            await asyncio.sleep(0.01)
    first = await queue.fetch(1, 10)
    yield facts(first), first[0].metadata.num_pending
    await first[0].ack_sync(10)
    yield facts(await queue.fetch(2, 10))
    await queue.unsubscribe()
    queue = await other.js.pull_subscribe(subject, "host_a", one.stream, config)
    info = await queue.consumer_info()
    yield info.num_ack_pending, info.num_pending, info.delivered.consumer_seq
    yield facts(again := [*await queue.fetch(1, 10), *await queue.fetch(1, 10)])
    for message in (*again, *again):
        await other.client.request(message.reply, timeout=10)  # each is acknowledged twice
    yield await outcome(queue.fetch(1, 0.05))


async def questions(one, other):
    async def double(number):
        return 2 * number

    yield await outcome(one.ask("b", "double", 2))
    await other.answer("b", {"double": double, "wait": asyncio.Event().wait})
    heard = await other.client.subscribe(other.hosts.subjects)
    await other.hosts.get("a")  # by its answer, the server has the subscriptions
    for _ in range(100):
        with suppress(NoRespondersError):  # in a cluster, the other servers hear of them a moment later
            yield await one.ask("b", "double", 2, timeout_s=10)
            break
    yield await outcome(one.ask("b", "wait", timeout_s=0.05))
    await one.hosts.put("a", "beat")
    yield await other.unwrap((await heard.next_msg(10)).data)


async def answers(url):
    sides = [jetstream.JetStream(ClusterSettings(nats=url)) for _ in range(2)]
    for side in sides:
        await side.connect(url, "a", Path())
        await side.provision()
    try:
        return {case.__name__: [one async for one in case(*sides)] for case in (swaps, appends, work_queue, questions)}
    finally:
        for side in sides:
            await side.close()


async def simulated_answers(nodes):
    cable = Cable(Server(asyncio.get_running_loop(), (lambda: 0.002) if nodes > 1 else None), Random(0))
    with patch.object(jetstream, "Client", lambda: SimulatedClient(cable)):
        return await answers("nats://nats.test:4222")


@pytest.mark.parametrize("nodes", [1, 3])
def test_the_simulated_server_answers_as_a_real_one(tmp_path, nodes):
    servers = NatsServers(tmp_path, nodes)
    try:
        real = asyncio.run(answers(servers.urls[0]))
    finally:
        servers.close()
    assert real["swaps"][1:6] == [True, False, True, False, False]
    assert asyncio.run(simulated_answers(nodes)) == real


def test_a_log_that_its_server_has_lost_from_the_index_does_not_pass_for_an_empty_one():
    async def get_msg(_stream, *, seq=None, **_wanted):
        if seq is None:
            raise NotFoundError(err_code=10037)
        return api.RawStreamMsg(seq=7, data=b"entry")

    logs = LogStream(SimpleNamespace(js=SimpleNamespace(get_msg=get_msg)), "default")
    with pytest.raises(DamagedIndex, match="stop that server"):
        asyncio.run(logs.last("orders"))
