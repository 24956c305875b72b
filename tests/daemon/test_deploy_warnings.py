"""The daemon gives the warnings that `check` gives, however a flow reaches it."""

import json

PUBLIC = "public_url: https://flows.test"
CARELESS = "on: webhook\nsteps:\n  - emit: {event: nobody, each: input}\n  - python: 'pay:charge'\n"
CODES = ["no_auth", "fan_out", "no_listener", "no_function"]


def codes(report):
    return [problem["code"] for problem in report["problems"]]


def test_a_folders_warnings_are_those_of_check_in_the_log_in_status_and_from_deploy(daemon):
    daemon.start(fuseway=PUBLIC, it=CARELESS)
    checked = json.loads(daemon.cli("check", daemon.folder, "--json").stdout)
    assert codes(checked) == CODES
    expected = [problem | {"file": "it.yaml"} for problem in checked["problems"]]
    for said in (daemon.log, daemon.cli("status").stdout, daemon.cli("deploy").stdout):
        assert all(f"{problem['message']} [{problem['code']}]" in said for problem in expected), said
    assert daemon.get("/api/status")["problems"] == daemon.post("/api/deploy")["problems"] == expected
    assert "[no_auth]" in daemon.client.get("/").text

    daemon.write("it", "# fuseway: ignore no_auth\n" + CARELESS)
    daemon.write("pay.py", "def charge(): ...")
    report = daemon.post("/api/deploy")
    assert codes(report) == ["fan_out", "no_listener"] and report["unchanged"] == ["it"]

    daemon.write("it", "steps: [retrun: 1]")
    shown = [(problem["file"], problem["code"]) for problem in daemon.post("/api/deploy")["problems"]]
    assert shown == [("it.yaml", None), ("", "fan_out"), ("", "no_listener")], "of the version that still runs"


def test_the_warnings_of_a_flow_from_the_api_follow_the_workspace_and_outlive_a_restart(daemon):
    daemon.start()
    assert "[fan_out]" in daemon.client.post("/flows/it/preview", content=CARELESS).text
    assert codes(daemon.deploy("it", CARELESS)) == CODES[1:] and "it:3: no flow listens" in daemon.log
    daemon.restart(fuseway=PUBLIC)
    assert codes(daemon.get("/api/status")) == CODES and "it:1: warning: " in daemon.cli("status").stdout
    assert codes(daemon.deploy("listener", "on: {event: nobody}\nsteps: []")) == []
    assert "no_listener" not in codes(daemon.get("/api/status"))
    daemon.api("DELETE", "/api/flows/it")
    assert codes(daemon.get("/api/status")) == []


def test_files_that_are_deployed_together_are_judged_together(daemon):
    daemon.start()
    (daemon.root / "a.yaml").write_text("steps: [run_flow: b]")
    (daemon.root / "b.yaml").write_text("steps: [run_flow: a]")
    assert "a.yaml:1: warning: there is no flow 'b'" in daemon.cli("deploy", "a.yaml").stdout
    report = json.loads(daemon.cli("deploy", "a.yaml", "b.yaml", "--json").stdout)
    assert [(one["file"], one["code"]) for one in report["problems"]] == [("a.yaml", "cycle"), ("b.yaml", "cycle")]


def test_warnings_tell_of_a_sealed_flow_only_those_who_may_manage(daemon):
    daemon.start(
        fuseway=f"{PUBLIC}\nmembers: [{{id: lead, role: owner}}, {{id: help, role: support}}]",
        sealed="sealed: true\nsteps: [emit: hush, run_flow: open]",
        open="on: webhook\nsteps: [run_flow: sealed]",
    )
    assert sorted(codes(daemon.get("/api/status"))) == ["cycle", "cycle", "no_auth", "no_listener"]
    with daemon.client_for(daemon.post("/api/tokens", {"member": "help"})["token"]) as client:
        [problem] = client.get("/api/status").json()["problems"]
        assert problem["flow"] == "open" and "has no 'auth'" in problem["message"]
        assert "hush" not in client.get("/").text
