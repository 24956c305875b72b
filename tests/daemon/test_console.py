"""The console in a browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.browser import button, chromium, dialog, link, sign_in, watched_page
from support.waiting import until

MARKUP = "<img id=planted src=x onerror=alert(1)>\"'&amp;"
LONG = 12345678901234567891
ORDERS = """
    steps:
      - {id: reserve, http: {method: POST, url: PARTNER/reserve}}
      - {id: charge, http: {method: POST, url: PARTNER/charge, retry: {attempts: 2, delay: 1ms}}}
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, daemon):
    with watched_page(browser) as page:
        yield page


def failed(daemon, flow, body=None):
    return daemon.wait(daemon.trigger(flow, body), "failed")["id"]


def status(page):
    return page.locator("#card .heading .badge")


def state(daemon, flow):
    return daemon.get(f"/api/flows/{flow}")["state"]


def test_the_printed_link_leads_to_a_failure_that_is_inspected_and_retried(page, daemon, partner):
    partner.replies["/charge"] = (402, {"why": "card declined"})
    daemon.start(orders=ORDERS)
    first, second = failed(daemon, "orders"), failed(daemon, "orders")

    page.goto(re.search(r"http\S+/login\?code=\S+", daemon.log)[0])
    link(page.locator("#flows"), "orders").click()
    link(page, first).first.click()
    expect(page.locator("#card .message")).to_have_text(daemon.run(first)["error"]["message"])
    step = page.locator("#step")
    expect(step.get_by_role("heading")).to_have_text("charge")
    expect(step.locator("[aria-current]")).to_have_text("Error")
    expect(step.locator("dl")).to_contain_text(re.compile(r"HTTP status\s+402\s+Response.*card declined", re.S))
    del partner.replies["/charge"]
    button(page, "Retry").click()
    expect(status(page)).to_have_text("completed")
    assert len(partner.to("/reserve")) == 2

    page.goto(f"{daemon.url}/runs/{second}")
    page.locator("[data-step=reserve] a").click()
    expect(step.get_by_role("heading")).to_have_text("reserve")
    button(page, "Retry from here").click()
    expect(dialog(page)).to_contain_text("happen again: reserve.")
    assert daemon.run(second)["status"] == "failed"
    button(dialog(page), "Retry from here").click()
    daemon.wait(until(lambda: len(partner.to("/reserve")) == 3 and second), "completed")

    link(page, "Sign out").click()
    page.wait_for_url("**/login")
    page.goto(f"{daemon.url}/runs/{first}")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_flow_that_paused_itself_is_edited_deployed_and_resumed(page, daemon):
    head = "limits: {failures_in_a_row: 2}\nsteps:\n"
    daemon.start(orders=head + "  - fail: broken\n")
    for _ in range(2):
        failed(daemon, "orders")
    until(lambda: state(daemon, "orders") == "paused", "the pause")
    held = daemon.trigger("orders")

    sign_in(page, daemon)
    expect(page.locator(".reason")).to_contain_text("Paused itself")
    expect(page.get_by_text("Limited · failures_in_a_row")).to_be_visible()
    link(page.locator("#flows"), "orders").click()
    expect(page.locator("#editor")).to_contain_text("This flow comes from orders.yaml")
    source, problems = page.get_by_label("YAML"), page.locator("#problems")
    page.wait_for_load_state()
    source.fill(head + "  - retrun: 1\n")
    expect(problems).to_contain_text(re.compile("Line 3: .*'return'"))
    link(problems, "Line 3").click()
    assert source.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)") == "  - retrun: 1"
    button(page, "Deploy").click()
    expect(page.locator("#toast")).to_contain_text("retrun")

    source.fill(head + "  - {id: mended, return: 1}\n")
    expect(problems).to_have_text("No problems")
    assert daemon.get("/api/flows/orders")["version"] == 1
    with page.expect_navigation():
        button(page, "Deploy").click()
    expect(page.locator("#state")).to_contain_text(re.compile("version 2.*This flow paused itself", re.S))
    button(page, "Resume").click()
    assert daemon.wait(held, "completed")["output"] == 1

    link(page, "Versions").click()
    expect(page.locator("#details .diff .removed")).to_contain_text("fail: broken")
    link(page, "On failure").click()
    page.locator("[name=on_failure]").select_option(label="Inbox only")
    with page.expect_navigation():
        button(page, "Save and deploy").click()
    assert daemon.get("/api/flows/orders")["on_failure"] == "inbox"
    expect(source).to_have_value(re.compile("on_failure: inbox\n.*mended", re.S))


def test_the_keyboard_alone_stops_everything_lifts_the_stop_and_pauses_a_flow(page, daemon, partner):
    partner.hold("/charge")
    daemon.start(billing="steps: []", orders=ORDERS)
    run = daemon.trigger("orders")
    partner.wait("/charge")
    sign_in(page, daemon)
    keys = page.keyboard

    def press(target, key="Enter"):
        expect(target).to_be_visible()
        until(lambda: target.evaluate("it => it === document.activeElement") or keys.press("Tab"), "Tab to reach it")
        keys.press(key)

    press(button(page, "Stop all flows"))
    press(page.get_by_label("Type STOP"), "Enter")
    expect(page.get_by_label("I understand")).to_be_focused()
    keys.press("Space")
    keys.press("Enter")
    expect(page.get_by_label("Type STOP")).to_be_focused()
    assert not daemon.get("/api/stop")["active"]
    keys.type("STOP\n")
    expect(page.get_by_role("alert")).to_contain_text("2 flows paused")
    daemon.wait(run, "cancelled")
    partner.release("/charge")

    press(button(page, "Resume flows"))
    press(button(page, "Resume and continue the runs"))
    expect(page.get_by_role("alert")).to_have_count(0)
    until(lambda: daemon.run(run)["status"] == "completed", "the run to go on")

    # A paused flow moves to the top, and the focus must not fall on the button of the flow that takes its place.
    row = page.locator("#flows tr").filter(has_text="orders")
    press(button(row, "Pause"))
    expect(button(row, "Resume")).to_be_visible()
    assert row.locator(":focus").count() == 1
    assert (state(daemon, "orders"), state(daemon, "billing")) == ("paused", "active")


def test_a_run_is_started_signalled_and_followed_live_with_markup_as_text_and_long_integers_exact(page, daemon):
    steps = [
        {"id": "approval", "wait": {"signal": "go on?"}},
        {"wait": {"signal": "end"}},
        {"fail": "{{ input.note }}"},
    ]
    daemon.start(orders=json.dumps({"description": MARKUP, "steps": steps}))

    def shows_markup_as_text(where="main"):
        expect(page.locator(where)).to_contain_text(MARKUP)
        assert page.locator("#planted").count() == 0

    sign_in(page, daemon)
    shows_markup_as_text()
    page.goto(f"{daemon.url}/flows/orders")
    shows_markup_as_text(".lead")
    button(page, "Run").click()
    page.get_by_label("Input, as JSON").fill("{oops")
    button(page, "Start the run").click()
    expect(dialog(page).locator("#toast")).to_contain_text("JSON")
    page.get_by_label("Input, as JSON").fill(json.dumps({"note": MARKUP, "id": LONG}))
    with page.expect_navigation():
        button(page, "Start the run").click()
    run = page.url.rpartition("/")[2]
    assert json.loads(page.locator("#data pre").inner_text()) == {"note": MARKUP, "id": LONG}

    button(page, "Send a signal").click()
    page.get_by_label("Name").fill("go on?")
    page.get_by_label("Data, as JSON").fill(str(LONG))
    button(page, "Send").click()
    expect(page.locator("#toast")).to_have_text("Signal sent.")
    until(lambda: len(daemon.run(run)["steps"]) == 2, "the second wait")
    daemon.post(f"/api/runs/{run}/signals/end", {})
    expect(status(page)).to_have_text("failed")
    shows_markup_as_text("#card")
    page.locator("[data-step=approval] a").click()
    expect(page.locator("#step pre")).to_contain_text(str(LONG))

    for path in ("/runs", "/inbox", "/alerts"):
        page.goto(daemon.url + path)
        shows_markup_as_text()

    daemon.deploy("meter", "on: {device: {match: '*'}}\nsteps: [{store: {values: {count: '{{ input.count }}'}}}]")
    device = "<img id=planted src=x>"
    [stored] = daemon.post(f"/devices/{device}/messages", {"count": LONG})["runs"]
    daemon.wait(stored, "completed")
    page.goto(f"{daemon.url}/devices")
    link(page, device).click()
    expect(page.locator("h1")).to_contain_text(device)
    expect(page.locator("main")).to_contain_text(str(LONG))
    assert page.locator("#planted").count() == 0


def test_a_missing_key_is_mapped_from_the_failed_run_and_the_runs_that_it_blocked_go_on(page, daemon):
    daemon.start(orders="steps: [{id: sku, lookup: {map: codes, key: '{{ input }}'}}, {return: '{{ steps.sku }}'}]")
    key = "a/b & <c>?"
    blocked, other = [failed(daemon, "orders", key) for _ in range(2)], failed(daemon, "orders", "other")

    sign_in(page, daemon, f"/runs/{blocked[0]}")
    with page.expect_navigation():
        link(page, "Open the map codes").click()
    expect(page.get_by_label("Key", exact=True)).to_have_value(key)
    page.get_by_label("Value", exact=True).fill(str(LONG))
    page.get_by_label("Read as JSON").check()
    button(page, "Save").click()
    button(dialog(page), "Retry 2 runs").click()
    expect(page.locator("#toast")).to_have_text("2 retried.")
    expect(page.locator("#entries")).to_contain_text(str(LONG))
    assert [daemon.wait(run, "completed")["output"] for run in blocked] == [LONG, LONG]
    assert daemon.run(other)["status"] == "failed"


def test_a_dead_letter_is_hidden_from_a_viewer_and_replayed_by_the_owner(page, daemon, partner):
    partner.replies["/charge"] = (503, {"why": "private"})
    members = "members: [{id: lead, role: owner}, {id: guest, role: viewer}]"
    daemon.start(fuseway=members, orders=ORDERS, waits="steps: [{wait: 1h}]")
    run, waiting = failed(daemon, "orders", {"card": "private"}), daemon.trigger("waits")

    sign_in(page, daemon, token=daemon.post("/api/tokens", {"member": "guest"})["token"])
    sections = [entry.get_attribute("href") for entry in page.get_by_label("Sections").get_by_role("link").all()]
    for path in (*sections, "/flows/orders?tab=dead-letters", f"/runs/{waiting}", f"/runs/{run}"):
        assert page.goto(daemon.url + path).ok, path
        assert "private" not in page.content(), path
        assert page.get_by_role("button").all_inner_texts() + link(page, "View").all() == [], path
    expect(page.locator("#data")).to_contain_text("Your role does not see")

    sign_in(page, daemon, "/dead-letters")
    with page.expect_navigation():
        link(page, "View").click()
    expect(page.locator("main")).to_contain_text('"card": "private"')
    page.go_back()
    del partner.replies["/charge"]
    button(page.get_by_role("row"), "Replay").click()
    expect(dialog(page)).to_contain_text("may happen again")
    button(dialog(page), "Replay").click()
    expect(link(page, "View")).to_have_count(0)
    daemon.wait(run, "completed")
    assert len(partner.to("/reserve")) == 1
