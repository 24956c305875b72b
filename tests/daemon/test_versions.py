"""Versions, dry runs and rollbacks, the workspace's Python, and a workspace behind a link."""

import json
import subprocess

import pytest

from fuseway.actors.control.code import Compiler
from support.waiting import until


def returning(value):
    return f"steps: [{{return: {value}}}]\n"


def result(daemon, flow="pay"):
    ended = daemon.wait(daemon.trigger(flow), "completed")
    return ended["version"], ended["output"]


def test_a_rollback_stands_until_the_file_changes_or_someone_deploys(daemon):
    def roll_back(expect=None, **asked):
        return daemon.post("/api/flows/pay/rollback", asked, expect)

    daemon.start(pay=returning("first"))
    assert roll_back(409)["error"]["code"] == "no_earlier_version"
    daemon.deploy("pay", returning("good"))
    for text in (returning("bad"), "# still bad\n" + returning("bad")):
        daemon.write("pay", text)
        daemon.post("/api/deploy")
    assert "version 4 now has the text of version 2" in daemon.cli("rollback", "pay", "-m", "oops").stdout

    daemon.restart("--watch")
    daemon.write("other", returning(1))
    until(lambda: len(daemon.items("/api/flows")) == 2, "the watcher's deploy")
    assert result(daemon) == (4, "good")
    [warning] = daemon.get("/api/status")["problems"]
    assert warning["file"] == "pay.yaml" and "rolled back" in warning["message"]
    assert roll_back()["restores"] == {"version": 1, "revision": 1}
    roll_back(409)
    roll_back(404, to=9)
    roll_back(404, to=3, revision=3)
    roll_back(400, to=0)
    roll_back(400, revision=1)

    assert daemon.post("/api/deploy")["problems"] == []
    assert result(daemon) == (6, "bad")
    assert roll_back(to=2)["changed"] and not roll_back(to=2)["changed"]
    daemon.kill()
    daemon.start(pay=returning("mended"))
    assert result(daemon) == (8, "mended")

    daemon.deploy("pay", "limits: {message_size: 1KiB}\n" + returning("mended"))
    assert roll_back()["restores"] == {"version": 8, "revision": 1}
    assert daemon.wait(daemon.trigger("pay", "x" * 2000))["version"] == 8


def test_a_dry_run_changes_nothing_and_every_deployed_text_is_kept(daemon):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.check_output(command, cwd=daemon.folder, text=True).strip()

    texts = [returning(2), "# why\n" + returning(2), "limits: {backlog: 5}\n" + returning(2)]
    daemon.start(pay=returning(1), gone=returning(1))
    daemon.write("pay", texts[0])
    daemon.write("fuseway", "config: {a: 1}")
    (daemon.folder / "gone.yaml").unlink()
    before = daemon.items("/api/audit"), daemon.items("/api/flows")
    printed = daemon.cli("deploy", "--dry-run").stdout
    for line in ("would deploy pay, version 2", "+steps: [{return: 2}]", "would remove gone", "settings changed"):
        assert line in printed
    foreseen = daemon.post("/api/deploy?dry_run=true")
    assert daemon.api("PUT", "/api/flows/new?dry_run=true", content=texts[0])["version"] == 1
    assert before == (daemon.items("/api/audit"), daemon.items("/api/flows"))

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Two")
    assert daemon.post("/api/deploy?message=Two").items() < foreseen.items()
    daemon.write("pay", texts[1])
    uploaded = daemon.cli("deploy", daemon.folder / "pay.yaml", "--message", "a & ü", "--json")
    assert json.loads(uploaded.stdout)["edited"] == ["pay"]
    daemon.deploy("pay", texts[2])

    second, first = daemon.items("/api/flows/pay/versions")
    head = git("rev-parse", "HEAD")
    assert (first["current"], second["current"], second["by"], second["message"]) == (False, True, "owner", "Two")
    kept = [(one["message"], one["commit"]) for one in second["revisions"]]
    assert kept == [("Two", head), ("a & ü", f"{head}-dirty"), (None, None)]
    assert [daemon.get("/api/flows/pay/versions/2", revision=n)["source"] for n in (1, 2, 3)] == texts
    assert daemon.get("/api/flows/pay/versions", cursor=2)["items"] == [first]
    assert daemon.cli("versions", "gone", 1).stdout == returning(1)
    daemon.api("GET", "/api/flows/pay/versions/-1", 404)


def test_a_link_is_followed_at_each_deploy_and_broken_python_fails_it(daemon):
    link = daemon.root / "current"

    def release(name, code):
        (daemon.root / name).mkdir()
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        daemon.write("rates.py", code)
        daemon.write("pay", f"steps: [{{id: a, python: 'rates:rate'}}, {{return: '{name} {{{{ steps.a }}}}'}}]")
        daemon.write("note.txt", name)

    daemon.folder = link
    release("r1", "def rate(): return 1")
    daemon.start(fuseway="folders: {here: .}", read="steps: [{id: a, file: {folder: here, read: note.txt}}]")
    release("r2", "def rate(): return 2")
    for name in ("fuseway.yaml", "read.yaml"):
        daemon.write(name, (daemon.root / "r1" / name).read_text())
    assert result(daemon) == (1, "r1 1")
    assert "code changed: rates.py" in daemon.cli("deploy", link).stdout
    assert result(daemon) == (2, "r2 2")
    assert "r2" in str(daemon.wait(daemon.trigger("read"), "completed")["steps"][0]["output"])
    assert "code_changed" not in daemon.post("/api/deploy")

    release("r3", "\ndef rate() return 3")
    for command in (("check", link), ("deploy",)):
        assert "pay.yaml:1: rates.py:2 does not compile" in daemon.cli(*command, expect=1).stdout
    assert daemon.get("/api/flows/pay")["version"] == 3


@pytest.mark.parametrize(
    ("files", "broken"),
    [
        ({"a/b.py": b"\xef\xbb\xbfx = '\\d'\r\n", "unused.py": b"("}, None),
        ({"a/b.py": b"# coding: latin-1\nx = '\xe9'"}, None),
        ({"a/b.py": b"import email, a.b\ntry: import old\nexcept: pass", "email.py": b"(", "old.py": b"("}, None),
        ({"a/b.py": b"x = 1\nreturn x"}, "a/b.py:2"),
        ({"a/b.py": "x = 1".encode("utf-16")}, "a/b.py"),
        ({"a/b.py": b"", "a/__init__.py": b"("}, "a/__init__.py:1"),
        ({"a/b.py": b"from . import c", "a/c.py": b"from d import e", "d.py": b"("}, "d.py:1"),
    ],
)
def test_python_is_compiled_as_an_import_would(tmp_path, files, broken):
    (tmp_path / "a").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_bytes(text)
    why = Compiler(tmp_path).why_broken("a.b")
    assert why.startswith(broken) if broken else why is None


def test_why_offers_a_rollback_and_the_deploy_that_ends_one_says_so(daemon):
    daemon.start(shop="steps: [return: 1]").wait(daemon.trigger("shop"), "completed")
    daemon.write("shop", "steps: [fail: broken]")
    daemon.post("/api/deploy")
    daemon.wait(daemon.trigger("shop"), "failed")
    assert "fuseway rollback shop" in daemon.cli("why", "shop").stdout
    daemon.post("/api/flows/shop/rollback")
    daemon.post("/api/flows/shop/pause")
    assert "fuseway resume shop" in daemon.cli("retry", "--flow", "shop", "--latest").stderr
    assert "would end the rollback of shop" in daemon.cli("deploy", "--dry-run").stdout
    assert daemon.post("/api/deploy")["ends_rollback"] == ["shop"]
