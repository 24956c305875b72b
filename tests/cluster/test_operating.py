"""A cluster as its operator sees it: the commands and the console."""

import json

from playwright.sync_api import expect

from support.browser import button, chromium, link, sign_in, watched_page
from support.waiting import until

COUNTER = "on: webhook\nsteps: [memory: {add: total}]"


def line(output, start):
    return next(text for text in output.splitlines() if text.startswith(start))


def test_the_commands_show_hosts_homes_and_who_has_not_confirmed_the_stop(fleet):
    a = fleet.add("a", counter=COUNTER)
    until(lambda: a.get("/api/flows/counter")["home"], "a home")
    b, c = fleet.add("b"), fleet.add("c")
    fleet.together()
    assert "The home of counter is b." in a.cli("move", "counter", "B").stdout
    assert "did you mean" in a.cli("move", "countr", "b", expect=1).stderr
    until(lambda: a.get("/api/flows/counter")["home"] == "b", "the news")
    assert "counter runs on b" in a.cli("flows").stdout
    assert "host b of the workspace default" in b.cli("status").stdout

    c.kill()
    stopped = a.cli("stop", "--confirm", "STOP", expect=1)
    assert "Confirmed by a, b." in stopped.stdout and "c has not confirmed" in stopped.stderr
    listed = b.cli("hosts").stdout
    assert "NOT confirmed" in line(listed, "c ") and "counter" in line(listed, "b (this)")
    assert "not confirmed by c" in b.cli("status").stdout

    until(lambda: a.get("/api/hosts")["items"][2]["state"] != "up", "c to be missed")
    assert "is up" in a.cli("hosts", "--forget", "b", expect=1).stderr
    a.cli("hosts", "--forget", "c")
    assert [host["name"] for host in json.loads(a.cli("hosts", "--json").stdout)["items"]] == ["a", "b"]


def test_the_console_opens_and_mends_a_run_of_another_host(fleet, partner):
    partner.replies["/pay"] = 404
    a = fleet.add("a", first="steps: [run_flow: {flow: second}]", second="host: b\nsteps: [http: {url: PARTNER/pay}]")
    b = fleet.add("b", via_proxies=True)
    fleet.together()
    parent = a.wait(a.trigger("first"), "completed")["id"]
    child = until(lambda: b.items("/api/runs", status="failed"), "the child to fail")[0]["id"]
    with chromium() as browser, watched_page(browser) as page:
        sign_in(page, a, f"/runs/{parent}")
        link(page, child).click()
        expect(page.locator("#card")).to_contain_text("failed")
        partner.replies["/pay"] = 200
        button(page, "Retry").click()
        b.wait(until(lambda: b.run(child)["status"] != "failed" and child), "completed")

        link(page, "Hosts").click()
        expect(page.get_by_role("row").filter(has_text="second")).to_contain_text("up")
        fleet.cut("b")
        a.post("/api/stop", {"confirm": "STOP"})
        expect(page.locator("#stop-banner")).to_contain_text("Not confirmed by b")
        sign_in(page, b)
        expect(page.locator("#stop-banner")).to_contain_text("cut off")
