"""The store's memory map: its size, its growth, and a process that has little address space."""

import gzip
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from fuseway.storage.layout import Table
from fuseway.storage.store import Store
from support.waiting import until

MIB, GIB = 2**20, 2**30
ECHO = "{on: webhook, steps: [return: '{{ input }}']}"
PARKS = "{on: webhook, steps: [wait: 1h]}"
BULKY = "x" * 200_000


def limit(size):
    return partial(resource.setrlimit, resource.RLIMIT_AS, (size, size))


def mapped(daemon):
    lines = Path(f"/proc/{daemon.process.pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if line.endswith("data.mdb")]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


@pytest.mark.parametrize("size", [64 * GIB, 4 * GIB])
def test_every_command_that_opens_a_store_works_with_little_address_space(daemon, size):
    cli = partial(daemon.cli, preexec_fn=limit(size))
    (daemon.root / "old").write_bytes(gzip.decompress((Path(__file__).parents[1] / "stores/format-1.gz").read_bytes()))
    cli("restore", "old")  # written with a map of 1 TiB
    daemon.start(faults=[("limit", "RLIMIT_AS", size)], echo=ECHO)
    daemon.api("PUT", "/api/credit", json={"balance": None})
    run = daemon.wait(daemon.hook("echo", "kept"), "completed")["id"]
    assert ("cannot reach its max_size of 10GiB" in daemon.log) == (size < 10 * GIB)
    cli("backup", "saved")
    assert daemon.terminate() == 0
    cli("compact")
    cli("restore", "saved", "--force")
    assert daemon.start(faults=[("limit", "RLIMIT_AS", size)]).run(run)["output"] == "kept"
    assert "hello" in cli("run", daemon.folder / "echo.yaml", "--input", '"hello"').stdout
    cli("init", "new")
    assert "passed" in cli("test", "new").stdout


def test_the_map_follows_max_size(daemon):
    daemon.start(fuseway="retention: {max_size: 100MiB}", echo=ECHO)
    assert 200 * MIB <= mapped(daemon) < 400 * MIB
    daemon.write("fuseway", "retention: {max_size: 3GiB}")
    daemon.post("/api/deploy")
    daemon.wait(daemon.hook("echo"), "completed")
    assert 6 * GIB <= mapped(daemon) < 7 * GIB


def test_a_map_that_fills_grows_beside_readers_and_backups(daemon):
    daemon.start(faults=["small_map"], parks=PARKS)
    before, over = mapped(daemon), threading.Event()

    def repeat(action):
        action()
        while not over.is_set():
            action()

    with ThreadPoolExecutor(2) as others:
        actions = (partial(daemon.items, "/api/runs"), partial(daemon.cli, "backup", "saved", "--force"))
        beside = [others.submit(repeat, action) for action in actions]
        try:
            sent = [daemon.hook("parks", BULKY) for _ in range(100)]
        finally:
            over.set()
        for one in beside:
            one.result()
    assert before < 4 * MIB < 20 * MIB < mapped(daemon)
    assert daemon.settle()["waiting"] == len(sent) and daemon.run(sent[0])["input"] == BULKY
    assert "cannot be written" not in daemon.log


def test_a_map_that_cannot_grow_is_named_and_grows_when_it_can(daemon):
    daemon.start(faults=[("small_map", 2**36)], parks=PARKS)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (32 * GIB, resource.RLIM_INFINITY))
    refused = until(lambda: (reply := daemon.client.post("/hooks/parks", json=BULKY)).status_code == 503 and reply)
    assert "ulimit -v" in refused.json()["error"]["message"]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_AS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    daemon.wait(daemon.hook("parks", BULKY), "waiting")


def test_a_store_that_is_larger_than_the_address_space_is_refused_with_the_cause(daemon):
    daemon.data.mkdir()
    Store(daemon.data).close()
    with (daemon.data / "data.mdb").open("r+b") as file:
        file.truncate(5 * GIB)  # sparse
    for command in (["serve", daemon.folder, "--listen", "127.0.0.1:0"], ["backup", "saved"], ["compact"]):
        assert "ulimit -v" in daemon.cli(*command, expect=1, preexec_fn=limit(4 * GIB)).stderr


def test_an_open_reader_outlives_an_attempt_to_grow_and_may_nest_another(tmp_path):
    def write():
        with store.writing() as tx:
            tx.save(Table.META, b"note", 1)

    with closing(Store(tmp_path)) as store, ThreadPoolExecutor(1) as writer:
        store.reserve(GIB)
        with store.reading() as outer:
            written = writer.submit(write)
            while not written.done():
                with store.reading() as inner:
                    assert inner.load(Table.META, b"format") == outer.load(Table.META, b"format")
            written.result()
            assert outer.load(Table.META, b"note") is None
