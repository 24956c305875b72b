"""Deploying from the folder and through the API, and the versions that runs keep."""

import signal

from support.waiting import until

BROKEN = {
    "yaml": ("steps:\n  - return: 1\n  - set: {a: 1}}\n", 3, "YAML"),
    "key": ("steps:\n  - http:\n      url: PARTNER\n      timout: 1s\n", 4, "timeout"),
    "expression": ("steps:\n  - set: {a: 1}\n  - return: '{{ 1 + }}'\n", 3, "expression"),
}


def returning(value):
    return f"steps: [{{return: {value}}}]"


def calling(value):
    return f"{{limits: {{concurrent_runs: 1}}, steps: [{{http: {{url: 'PARTNER/held'}}}}, {{return: {value}}}]}}"


def result(daemon, run):
    ended = daemon.wait(run, "completed")
    return ended["version"], ended["output"]


def versions(daemon):
    return {flow["name"]: flow["version"] for flow in daemon.items("/api/flows")}


def test_a_broken_file_is_reported_by_line_and_its_last_good_version_keeps_running(daemon):
    daemon.start(other=returning("old"), **dict.fromkeys(BROKEN, returning("good")))
    for name, (text, line, cause) in BROKEN.items():
        daemon.write(name, text)
        error = daemon.deploy(name, text, 400)["error"]
        assert error["code"] == "invalid_flow"
        assert error["problems"][0]["line"] == line and cause in error["problems"][0]["message"], error
    daemon.write("other", returning("new"))
    daemon.signal(signal.SIGHUP)
    until(lambda: all(f"{name}.yaml:{line}:" in daemon.log for name, (_, line, _) in BROKEN.items()), "the report")

    def check():
        problems = {(problem["file"], problem["line"]) for problem in daemon.get("/api/status")["problems"]}
        assert problems == {(f"{name}.yaml", line) for name, (_, line, _) in BROKEN.items()}
        assert [result(daemon, daemon.trigger(name)) for name in BROKEN] == [(1, "good")] * 3
        assert result(daemon, daemon.trigger("other")) == (2, "new")

    check()
    daemon.restart()
    check()
    for name in BROKEN:
        daemon.write(name, "# only a comment is new\n" + returning("good"))
    report = daemon.post("/api/deploy")
    assert report["deployed"] == report["problems"] == daemon.get("/api/status")["problems"] == []
    assert "Traceback" not in daemon.log


def test_a_folder_deploy_removes_only_the_flows_whose_files_are_gone(daemon, partner):
    partner.hold("/held")
    daemon.start(gone=calling("finished"), moved=returning(1))
    assert daemon.deploy("uploaded", returning(1))["changed"]
    assert not daemon.deploy("uploaded", returning(1))["changed"]
    assert "other" in daemon.deploy("uploaded", "name: other\n" + returning(1), 400)["error"]["message"]
    started, queued = daemon.trigger("gone"), daemon.trigger("gone")
    partner.wait("/held")

    daemon.folder.rename(daemon.root / "away")
    assert daemon.post("/api/deploy", expect=409)["error"]["code"] == "workspace_unreadable"
    (daemon.root / "away").rename(daemon.folder)
    assert versions(daemon) == {"gone": 1, "moved": 1, "uploaded": 1}

    (daemon.folder / "gone.yaml").unlink()
    (daemon.folder / "moved.yaml").unlink()
    daemon.write("sub/moved.yml", returning(1))
    assert daemon.post("/api/deploy") == {"deployed": [], "unchanged": ["moved"], "removed": ["gone"], "problems": []}
    assert daemon.wait(queued, "dropped")["error"]["code"] == "rejected"
    daemon.post("/api/flows/gone/runs", {}, 404)
    partner.release("/held")
    assert result(daemon, started) == (1, "finished")

    daemon.restart()
    assert versions(daemon) == {"moved": 1, "uploaded": 1}
    daemon.api("DELETE", "/api/flows/uploaded")
    daemon.api("DELETE", "/api/flows/uploaded", 404)
    daemon.deploy("gone", returning("back"))
    assert versions(daemon) == {"gone": 2, "moved": 1}


def test_a_run_keeps_the_version_it_started_on_and_a_queued_one_takes_the_new(daemon, partner):
    partner.hold("/held")
    daemon.start(flow=calling("old"))
    started, queued = daemon.trigger("flow"), daemon.trigger("flow")
    partner.wait("/held")
    daemon.write("flow", calling("new"))
    daemon.signal(signal.SIGHUP)
    until(lambda: versions(daemon) == {"flow": 2}, "the deploy")
    daemon.restart()
    partner.release("/held")
    assert [result(daemon, started), result(daemon, queued)] == [(1, "old"), (2, "new")]


def test_a_deploy_reloads_code_and_settings_and_broken_settings_leave_the_last_good_ones(daemon):
    daemon.write("rates.py", "def rate():\n    return 1\n")
    daemon.start(flow="steps: [{id: rate, python: 'rates:rate'}, {return: '{{ steps.rate }}'}]")
    assert result(daemon, daemon.trigger("flow", "x" * 2000)) == (1, 1)
    daemon.write("rates.py", "def rate():\n    return 2\n")
    daemon.write("fuseway", "limits: {message_size: 1KiB}")
    assert daemon.post("/api/deploy")["problems"] == []
    assert result(daemon, daemon.trigger("flow")) == (1, 2)
    daemon.write("fuseway", "limits: {mesage_size: 4KiB}")
    [problem] = daemon.post("/api/deploy")["problems"]
    assert problem["file"] == "fuseway.yaml" and "message_size" in problem["message"]
    daemon.post("/api/flows/flow/runs", "x" * 2000, 413)


def test_a_workspace_is_read_as_people_save_it(daemon, partner):
    clean = f"on: {{webhook: {{}}}}\nsteps:\n  - http: {{url: {partner.url}/x, method: post, timeout: 10 min}}\n"
    (daemon.folder / "Käufe").mkdir()
    (daemon.folder / "Käufe/cafe\u0301.YML").write_bytes(clean.replace("\n", "\r\n").encode("utf-8-sig"))
    for ignored in ("a.yaml~", "a.yaml.bak", "#a.yaml#", ".#a.yaml", ".git/a.yaml", ".venv/a.yaml", "env/a.yaml"):
        daemon.write(ignored, "not: [a flow")
    daemon.write("env/pyvenv.cfg", "")
    daemon.data = daemon.folder / "data"
    daemon.env["FUSEWAY_DATA"] = str(daemon.data)
    daemon.start()
    daemon.write("data/a.yaml", "not: [a flow")
    assert daemon.post("/api/deploy") == {"deployed": [], "unchanged": ["café"], "removed": [], "problems": []}
    daemon.wait(daemon.hook("café"), "completed")
    assert partner.to("/x")[0].method == "POST"

    daemon.write("other", "steps: []\nname: café")
    [problem] = daemon.post("/api/deploy")["problems"]
    assert (problem["file"], problem["line"]) == ("other.yaml", 2) and "another 'name'" in problem["message"]


def test_watch_deploys_what_is_saved(daemon):
    daemon.write("sums.py", "def answer():\n    return 1")
    daemon.start("--watch", one="steps: [{id: it, python: 'sums:answer'}, return: '{{ steps.it }}']")
    assert daemon.wait(daemon.trigger("one"))["output"] == 1
    daemon.write("sums.py", "def answer():\n    return 2")
    until(lambda: daemon.wait(daemon.trigger("one"))["output"] == 2, "the new code")
    (daemon.folder / "one.yaml").rename(daemon.folder / "two.yaml")
    until(lambda: [flow["name"] for flow in daemon.items("/api/flows")] == ["two"], "the renamed flow")
