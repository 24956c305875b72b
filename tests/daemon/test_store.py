"""A data folder that is in use, too new or damaged."""

from contextlib import closing

from fuseway.storage.layout import FORMAT, Table
from fuseway.storage.store import Store

HELD = "{limits: {concurrent_runs: 1}, steps: [{http: {url: PARTNER/held}}, {return: '{{ input }}'}]}"


def serve_refused(daemon):
    return daemon.cli("serve", daemon.folder, "--listen", "127.0.0.1:0", expect=1).stderr


def test_a_second_daemon_on_one_data_folder_is_refused_and_the_first_goes_on(daemon, partner):
    partner.hold("/held")
    daemon.start(held=HELD)
    run = daemon.trigger("held", "kept")
    assert f"another daemon (pid {daemon.process.pid})" in serve_refused(daemon)
    assert (daemon.data / "address").read_text().strip() == daemon.url
    assert (daemon.data / "pid").read_text().strip() == str(daemon.process.pid)
    assert daemon.data.stat().st_mode & 0o777 == 0o700
    partner.release("/held")
    assert daemon.wait(run, "completed")["output"] == "kept"


def test_a_store_that_is_newer_or_unreadable_is_refused_and_left_untouched(daemon):
    daemon.data.mkdir()
    with closing(Store(daemon.data)) as store, store.writing() as tx:
        tx.save(Table.META, b"format", FORMAT + 1)
    for content, cause in [(store.file.read_bytes(), f"format {FORMAT + 1}"), (b"junk" * 4096, "cannot be opened")]:
        store.file.write_bytes(content)
        assert cause in serve_refused(daemon)
        assert store.file.read_bytes() == content


def test_a_damaged_input_is_never_executed_and_its_neighbours_run(daemon, partner):
    partner.hold("/held")
    daemon.start(held=HELD)
    before, damaged, after = (daemon.trigger("held", text) for text in ("before", "pay 1000 euros", "after"))
    daemon.kill()
    file = daemon.data / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"pay 1000 euros", b"pay 9000 euros"))
    partner.release("/held")
    daemon.start()
    run = daemon.wait(damaged, "dropped")
    assert (run["error"]["code"], run["damaged"], run["input"], run["steps"]) == ("unreadable", "input", None, [])
    assert [daemon.wait(run, "completed")["output"] for run in (before, after)] == ["before", "after"]
    assert "damaged" in daemon.cli("show", damaged).stdout
    assert "Traceback" not in daemon.log


def test_a_read_that_has_ended_holds_no_reader_s_slot_however_long_it_is_referred_to(tmp_path):
    store, ended = Store(tmp_path), []
    for _ in range(1000):
        with store.reading() as tx:
            ended.append((tx, rows := tx.scan(Table.META)))
            assert next(rows)
    store.close()
