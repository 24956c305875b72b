"""Steps and triggers from installed packages."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support.books import check_books
from support.waiting import until

SAMPLE = Path(__file__).parents[2] / "docs/sample-plugin"
OWN = """
import asyncio
from fuseway.plugin import *

class Line(CallStep):
    class Options(CallOptions):
        host: Text
        how: Text

    @staticmethod
    async def execute(request, call):
        if request["how"] == "hang":
            await asyncio.sleep(60)
        if request["how"] == "connect":
            await call.connect(request["host"], 1)
        uses = call.resource("uses", list)
        uses.append(call.idempotency_key)
        return {"odd": object(), "uses": len(uses), "echo": request["host"]}[request["how"]]

class Tickets(Trigger):
    class Options(TriggerOptions):
        url: Text

    @staticmethod
    async def fetch(request, cursor, call):
        found = (await call.http(request["url"], query={"after": cursor or 0}))["body"]
        return found, found[-1]["n"] if found else cursor

    def identify(self, item):
        return item["n"]
"""
SMS = """
on: {webhook: {}}
steps:
  - if: input.hold is defined
    then: [{wait: {signal: go}}]
  - id: text
    sms: {gateway: PARTNER, token: secrets.SMS, to: "+1 555", text: "{{ input.n }}", retry: {delay: 0}}
"""


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The sample, really built and installed, in a folder of its own."""
    root = tmp_path_factory.mktemp("sample")
    source = shutil.copytree(SAMPLE, root / "source")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", root / "site", source]
    subprocess.run(install, check=True, capture_output=True)
    return str(root / "site")


@pytest.fixture
def own(daemon, tmp_path):
    (info := tmp_path / "site/own-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: own\nVersion: 1\n")
    points = "[fuseway.steps]\nline = own:Line\nthen = own:Line\nbroken = own:Gone\n"
    (info / "entry_points.txt").write_text(points + "[fuseway.triggers]\ntickets = own:Tickets\n")
    (tmp_path / "site/own.py").write_text(textwrap.dedent(OWN))
    daemon.env["PYTHONPATH"] = str(tmp_path / "site")
    return daemon


def test_the_sample_passes_its_own_tests_and_is_in_the_schema(daemon, sample):
    daemon.env["PYTHONPATH"] = sample
    assert "3 tests, all passed" in daemon.cli("test", SAMPLE / "flows").stdout
    assert "The gateway's address." in daemon.cli("schema", "flow").stdout
    guide = (SAMPLE.parent / "guides/plugins.md").read_text()
    assert all((SAMPLE / file).read_text() in guide for file in ("fuseway_sms.py", "flows/shipped.yaml"))


def test_a_step_gets_retry_its_key_masking_and_the_console(daemon, partner, sample):
    daemon.env |= {"PYTHONPATH": sample, "FUSEWAY_SECRET_SMS": "hunter2-token"}
    statuses = iter((503, 200))
    partner.replies["/messages"] = lambda call: (next(statuses), {"id": call.headers["authorization"]})
    run = daemon.wait(daemon.start(texts=SMS).hook("texts", {"n": 1}), "completed")
    first, second = partner.calls
    assert first.key == second.key and second.json == {"to": "+1555", "text": "1"}
    assert run["steps"][-1]["output"]["id"].startswith("Bearer ") and "hunter2" not in str(run)
    assert "sms" in daemon.client.get("/flows/texts").text


def test_a_flow_whose_plugin_is_missing_pauses_and_loses_nothing(daemon, partner, sample):
    daemon.env |= {"PYTHONPATH": sample, "FUSEWAY_SECRET_SMS": "hunter2-token"}
    partner.replies["/messages"] = (200, {"id": 1})
    parked = daemon.wait(daemon.start(texts=SMS).hook("texts", {"n": 1, "hold": 1}), "waiting")["id"]
    del daemon.env["PYTHONPATH"]
    daemon.restart()
    assert daemon.get("/api/flows/texts")["pause"]["reason"] == "unloadable"
    assert ["sms" in alert["message"] for alert in daemon.items("/api/alerts", kind="flow_paused")] == [True]
    assert "fuseway deploy" in daemon.cli("why", "texts").stdout
    queued = daemon.hook("texts", {"n": 2})
    daemon.post(f"/api/runs/{parked}/signals/go", {}, 202)
    daemon.post("/api/flows/texts/resume", expect=409)
    assert [daemon.run(run)["status"] for run in (parked, queued)] == ["queued"] * 2
    assert daemon.client.get(f"/runs/{parked}").status_code == 200
    daemon.env["PYTHONPATH"] = sample
    daemon.restart()
    assert [daemon.wait(run)["status"] for run in (parked, queued)] == ["completed"] * 2
    assert sorted(call.json["text"] for call in partner.calls) == ["1", "2"]


def test_what_goes_wrong_in_a_step_is_its_failure(own):
    own.env["FUSEWAY_SECRET_S"] = "hunter2-token"
    flow = "steps: [{id: a, line: {host: '%s', how: '{{ input }}', timeout: 1s}}, {return: '{{ steps.a }}'}]"
    own.start(fuseway="egress: {allow: [127.0.0.1]}", near=flow % "127.0.0.1", far=flow % "127.0.0.2")
    own.deploy("secret", flow % "{{ secrets.S }}")
    cases = [("near", "hang"), ("near", "connect"), ("far", "connect"), ("near", "odd"), ("near", "unknown")]
    codes = [own.wait(own.trigger(*case), "failed")["error"]["code"] for case in cases]
    assert codes == ["timeout", "connection_failed", "egress_denied", "invalid_value", "action_failed"]
    assert own.wait(own.trigger("near", "uses"))["output"] == 3
    assert "hunter2" not in own.wait(own.trigger("secret", "echo"), "completed")["output"]
    assert "plugin 'broken' cannot be loaded" in own.deploy("x", "steps: [{broken: {}}]", 400)["error"]["message"]
    assert own.wait(own.trigger(own.deploy("y", "steps: [{if: true, then: [return: 1]}]")["name"]))["output"] == 1


def test_a_trigger_delivers_each_item_once_through_a_kill_and_an_outage(own, partner):
    tickets, down = [{"n": n} for n in range(1, 701)], []

    def page(call):  # it shows the last item again, as real APIs do
        return 503 if down else (200, tickets[max(int(call.query["after"]) - 1, 0) :][:600])

    partner.replies["/tickets"] = page
    flow = "on: {tickets: {url: PARTNER/tickets, every: 0.2s}}\nkey: \"'all'\"\nlimits: {runs_per_minute: 100000}\n"
    own.start(desk=flow + "steps: [{http: {url: PARTNER/done, json: '{{ input.n }}'}}]")
    partner.wait("/done", 20)
    own.restart()
    until(lambda: own.counts()["completed"] == 700, "the first items")
    down.append(True)
    until(lambda: own.items("/api/alerts", kind="trigger_failing"), "the alert")
    tickets.append({"n": 701})
    down.clear()
    until(lambda: own.counts()["completed"] == 701, "the item of the outage")
    assert list({call.key: call.json for call in partner.to("/done")}.values()) == list(range(1, 702))
    (alert,) = until(lambda: [one for one in own.items("/api/alerts") if one["resolved_at"]], "the alert's end")
    assert len(own.items("/api/alerts")) == 1 and "503" in alert["message"]
    assert own.get("/api/usage")["credits_used"] == 701
    assert own.items("/api/flows/desk/memory")[0]["value"] == 701
    own.post("/api/flows/desk/pause")
    assert until(lambda: sum(own.counts().values()) == 701, "the last fetch to leave")
    check_books(own)


def test_the_builder_offers_installed_plugins_with_their_forms_even_beside_a_broken_one(own):
    own.start()
    text = "steps: [{broken: {}}]"
    insert = {"op": "insert", "kind": "line", "to": ["steps", 1]}
    drawn = own.post("/flows/new/build", {"text": text, "edit": insert})
    assert all(part in drawn["html"] for part in ('value="line"', 'value="tickets"', "cannot be loaded"))
    assert 'data-key="line.host"' in own.post("/flows/new/build", {"text": drawn["text"], "form": ["steps", 1]})["html"]
