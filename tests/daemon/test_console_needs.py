"""What the console says needs a person, and whether its counts are those of its lists."""

import re

from playwright.sync_api import expect

from fuseway.web.console.plots import Point, levels
from support.browser import button, chromium, dialog, link, sign_in, watched_page
from support.waiting import until

FLOWS = {
    "orders": """
        steps:
          - label: {order: "{{ input }}"}
          - {id: charge, http: {method: POST, url: PARTNER/charge}}
    """,
    "stock": """
        on_outage: wait
        limits: {breaker_failures: 1, breaker_pause: 1h}
        steps: [{id: count, http: {url: PARTNER/stock}}]
    """,
    "refunds": "steps: [{id: ask, approval: {to: owner, text: 'Refund 40 euros?'}}]",
    "slow": "steps: [{if: 'true', then: [{id: ship, http: {url: PARTNER/ship}}, {id: nap, wait: 1h}]}]",
    "meter": "steps: [{store: {device: '{{ input }}', values: {count: 12345678901}}}]",
    "feed": "on: {poll: {every: 1s, http: {url: PARTNER/feed}, id: item.id}}\nsteps: []",
}


def test_each_need_is_counted_as_its_list_and_mended_by_its_button(daemon, partner):
    partner.replies.update({"/charge": 402, "/stock": 503, "/feed": 404})
    partner.hold("/ship")
    daemon.start(**FLOWS)
    orders = [daemon.wait(daemon.trigger("orders", f"A-{n}"), "failed")["id"] for n in range(3)]
    stock, _, slow = map(daemon.trigger, ("stock", "refunds", "slow"))
    for name in ("..", "."):
        daemon.wait(daemon.trigger("meter", name), "completed")
    daemon.post("/api/runs/retry", {"flow": "orders"})
    until(lambda: len(partner.to("/charge")) == 6 and daemon.counts()["failed"] == 3, "them to fail again")
    assert daemon.items("/api/audit")[0]["count"] == 3
    until(lambda: {"circuit_open", "trigger_failing"} <= {one["kind"] for one in daemon.items("/api/alerts")})
    daemon.wait(stock, "waiting")
    partner.wait("/ship")

    with chromium() as browser, watched_page(browser) as page:

        def visit(path):
            assert page.goto(daemon.url + path).ok

        def need(words):
            return page.locator("#needs tr").filter(has_text=words)

        sign_in(page, daemon, f"/runs/{slow}")
        expect(page.locator("#card")).to_contain_text(re.compile(r"Under way\s*ship since"))
        daemon.post("/api/stop", {"confirm": "STOP"})
        daemon.wait(slow, "cancelled")
        daemon.api("DELETE", "/api/stop")
        daemon.post("/api/stop", {"confirm": "STOP"})  # a later stop must not hide what the first one cancelled
        daemon.api("DELETE", "/api/stop")
        partner.release("/ship")
        daemon.api("PUT", "/api/credit", json={"balance": 0})
        assert daemon.items("/api/audit")[0]["changes"] == {"balance": {"from": None, "to": 0}}
        daemon.wait(daemon.trigger("slow"), "paused")
        daemon.post("/api/flows/meter/pause")

        visit("/")
        expect(page.locator("#flows tr").filter(has_text="orders")).to_contain_text("3 runs, 3 failed")
        expect(need("poll failing")).to_contain_text("feed cannot fetch")
        expect(need("breaker open")).to_contain_text("Next probe")
        expect(link(need("Refund 40 euros?"), "Decide")).to_be_visible()
        counted = page.locator("main a[href^='/runs?']").evaluate_all("all => all.map(a => [a.href, a.text])")
        assert {"1 paused for credit", "3 failed runs"} <= {text for _, text in counted}
        for address, text in counted:
            if "flow=feed" not in address:  # its fetches come and go
                listed = daemon.client.get(address).text
                assert listed.count('<a class="id"') == int(text.split()[0]), address

        page.get_by_label("Find a run").fill("A-1")
        page.keyboard.press("Enter")
        expect(page.locator("#runs tbody tr")).to_have_text([re.compile(rf"{orders[1]}\s*order A-1")])

        visit("/inbox")
        expect(page.locator("#inbox tbody tr").first).to_contain_text(re.compile("critical.*credit", re.S))
        expect(page.locator("tr.unread").filter(has_text="orders failed")).to_contain_text("latest of 6 failures")
        button(page, "Mark all as read").click()
        expect(page.locator("tr.unread")).to_have_count(0)
        daemon.api("PUT", "/api/credit", json={"balance": None})
        until(lambda: re.search(r"resolved +credit_exhausted", daemon.cli("alerts").stdout), "its end")
        assert "Critical, and not resolved" not in daemon.client.get("/inbox").text

        visit("/")
        del partner.replies["/charge"], partner.replies["/stock"]
        button(need("breaker open"), "Probe now").click()
        daemon.wait(stock, "completed")
        for label, agreed in (("Continue 1", "Retry 1 run"), ("Retry 3", "Retry 3 failed runs")):
            visit("/")
            button(page, label).click()
            button(dialog(page), agreed).click()
            expect(button(page, label)).to_have_count(0)
        expect(page.locator("#outcome")).to_have_text("3 retried. Of these, 3 completed.")
        for run in orders:
            daemon.wait(run, "completed")
        visit("/")
        row = page.locator("#flows tr").filter(has_text="orders")
        expect(row.locator(".spark")).to_have_text("3 runs")
        assert set(row.locator("rect.bad").evaluate_all("all => all.map(it => it.height.baseVal.value)")) == {0}
        assert [one["errors"] for one in daemon.get("/api/report")["flows"] if one["flow"] == "orders"] == [6]
        button(need("meter"), "Resume").click()
        expect(need("meter")).to_have_count(0)

        daemon.wait(slow, "waiting")
        daemon.post(f"/api/runs/{slow}/cancel")
        assert [step["status"] for step in daemon.run(slow)["steps"]] == ["cancelled", "completed", "cancelled"]
        daemon.api("DELETE", "/api/flows/slow")
        visit(f"/runs/{slow}")
        expect(page.locator("#card")).to_contain_text(re.compile(r"Cancelled at\s*nap"))
        link(page, "slow").click()
        expect(page.locator("#state")).to_contain_text("This flow was removed")

        for name in ("..", "."):
            visit("/devices")
            link(page, name).click()
            expect(page.locator("h1")).to_have_text(f"Devices / {name}")
            expect(page.locator(".levels")).to_have_text("12345678901")
        visit("/maps/folders")
        page.get_by_label("Key", exact=True).fill("..")
        page.get_by_label("Value", exact=True).fill("up")
        button(page, "Save").click()
        expect(page.locator("tbody tr")).to_have_text([re.compile(r"^\s*\.\.\s+\W?up")])


def test_a_person_is_told_what_a_retry_cannot_mend_or_would_repeat(daemon, partner):
    daemon.start(
        tax="steps: [{lookup: {map: rates, key: 'F&R'}}]",
        sale="steps: [{http: {method: POST, url: PARTNER/charge}, undo: [{set: {back: true}}]}, {fail: no parcel}]",
        late="limits: {waiting_runs: 1}\nsteps: []",
        burst="steps: [{run_flow: {flow: late, each: [1, 2]}}]",
    )
    daemon.post("/api/flows/late/pause")
    daemon.wait(daemon.trigger("burst"), "completed")
    *blocked, sale = (daemon.wait(daemon.trigger(flow), "failed")["id"] for flow in ("tax", "tax", "sale"))
    until(lambda: daemon.items("/api/dead-letters?flow=late"), "a dead letter")
    (letter,) = daemon.items("/api/dead-letters?flow=late")

    with chromium() as browser, watched_page(browser) as page:
        sign_in(page, daemon, f"/runs/{sale}")
        button(page, "Retry").click()
        expect(dialog(page)).to_contain_text("new idempotency keys")
        assert len(partner.to("/charge")) == 1
        button(dialog(page), "Retry").click()
        until(lambda: len(partner.to("/charge")) == 2, "the second charge")

        for query, count in (("flow=tax&limit=1", "2 runs"), ("status=dropped", "1 run"), (f"q={sale}", "1 run")):
            page.goto(f"{daemon.url}/runs?{query}")
            expect(page.locator(".bulk p")).to_have_text(count)
        page.goto(f"{daemon.url}/runs?flow=tax")
        button(page, "Retry all failed").click()
        expect(dialog(page)).to_contain_text("unless they were undone")

        page.goto(f"{daemon.url}/dead-letters")
        expect(link(page, letter["run"])).to_be_visible()  # the name by which Discard's question knows the row

        page.goto(daemon.url)
        expect(page.locator("#needs")).to_contain_text("The map rates has no entry for F&R, which blocks 2 runs")
        link(page, "Add the entry").click()
        page.get_by_label("Value", exact=True).fill("20")
        button(page, "Save").click()
        button(dialog(page), "Retry 2 runs").click()
        until(lambda: all(daemon.run(run)["status"] == "completed" for run in blocked), "both to be mended")
    assert "no entry" not in daemon.client.get("/").text


def test_an_axis_keeps_the_size_of_its_numbers_and_tells_them_apart():
    def axis(*values):
        return levels([Point(0, 0, 0, value, False) for value in values])

    assert axis(1.2345678912345e-20, 10**400) == ["1.00000e+400", "1.23457e-20"]
    assert axis(1.00000012345678, 1.00000022345678) == ["1.0000002", "1.0000001"]
