"""`retry --latest` on a real daemon, and the story that its guide tells."""

import re
import shlex
from collections import Counter
from pathlib import Path

from support.waiting import until

GUIDE = (Path(__file__).parents[2] / "docs/guides/mending.md").read_text()


def test_the_story_of_the_guide(daemon, partner):
    good = re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1].replace("https://partner.example", "PARTNER")
    before, after, finding = re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL)

    def follow(block):
        for command, *shown in (part.splitlines() for part in block.split("$ fuseway ")[1:]):
            printed = daemon.cli(*shlex.split(command), expect=int(command.startswith("rehearse"))).stdout
            assert all(line in printed for line in shown), printed
        return printed

    daemon.start(orders=good)
    daemon.wait(daemon.hook("orders", {"order": 1, "address": "Elm 1"}), "completed")
    daemon.write("orders", good.replace("input.address", "input.street"))
    follow(before)
    runs = {order: daemon.hook("orders", {"order": order, "address": "Elm 1"}) for order in range(4600, 4800)}
    until(lambda: daemon.counts()["failed"] == 200, "the failures")
    told = daemon.get(f"/api/runs/{runs[4711]}/why")["remedies"]
    assert told[0]["command"].endswith("--latest") and "repeats every call" in told[1]["advice"]
    follow(after)
    until(lambda: daemon.counts()["completed"] == 201, "the mended runs")
    assert Counter(call.json["order"] for call in partner.to("/charge")) == Counter([1, *runs])
    assert len({call.key for call in partner.to("/ship")}) == len(partner.to("/ship")) == 201
    assert runs[4711] in follow(finding)


ASKS = "  - emit: seen\n  - memory: {add: n}\n  - {id: ok, approval: {to: owner, text: Go}}\n"
CALLS = "  - run_flow: {flow: child, wait: true}\n  - http: PARTNER/last\n"


def test_inside_effects_children_and_keys_move_with_a_run(daemon, partner):
    partner.replies.update({"/child": 500, "/last": 500})
    listener = "on: {event: seen}\nsteps: [http: PARTNER/seen]"
    daemon.start(shop=f"steps:\n{ASKS}{CALLS}", child="steps: [http: PARTNER/child]", listener=listener)
    run = daemon.trigger("shop")
    [asked] = until(lambda: daemon.run(run)["approvals"], "the approval")
    daemon.post(f"/api/runs/{run}/approvals/{asked['id']}", {"choice": "approve"})
    daemon.wait(run, "failed")
    retry, button = f"/api/runs/{run}/retry", "Retry on the latest version"
    assert button not in daemon.client.get(f"/runs/{run}").text

    daemon.deploy("shop", f"steps:\n{CALLS}")
    assert "`emit` on line 2 has happened" in daemon.post(retry, {"latest": True}, 409)["error"]["message"]
    assert "1 of shop, such as" in daemon.cli("retry", "--flow", "shop", "--latest").stdout
    assert (daemon.run(run)["version"], daemon.run(run)["status"]) == (1, "failed")
    daemon.post(retry, {"latest": True, "from": "ok"}, 400)
    daemon.post("/api/runs/retry", {"dry_run": True}, 400)

    del partner.replies["/child"]
    daemon.deploy("shop", f"steps:\n  - set: {{}}\n{ASKS}{CALLS}")
    assert button in daemon.client.get(f"/runs/{run}").text
    daemon.post(retry, {"latest": True})
    assert daemon.wait(run, "failed")["error"]["code"] == "http_status"
    partner.replies.clear()
    ending = "  - {id: n, memory: {get: n}}\n  - return: '{{ [steps.n, config.shop] }}'"
    daemon.write("fuseway", "config: {shop: a}")
    daemon.write("shop", f"steps:\n{ASKS}{CALLS}{ending}")
    daemon.post("/api/deploy")
    assert "with the key that it had" in daemon.cli("retry", run, "--latest").stdout
    assert daemon.wait(run, "completed")["output"] == [1, "a"]
    daemon.settle()
    assert len(partner.to("/seen")) == 1
    for path in ("/child", "/last"):
        first, second = partner.to(path)
        assert first.key == second.key

    daemon.deploy("child", "steps: [fail: broken]")
    daemon.deploy("shop", f"steps:\n{CALLS}")
    daemon.wait(parent := daemon.trigger("shop"), "failed")
    daemon.deploy("child", "steps: [return: 1]")
    assert f"--latest && fuseway retry {parent}" in daemon.get(f"/api/runs/{parent}/why")["remedies"][0]["command"]
    assert daemon.post("/api/runs/retry", {"latest": True})["retried"] == 2
    daemon.wait(parent, "completed")
