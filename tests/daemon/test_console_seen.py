"""An action applies to what the person saw, with a second member and live traffic at work."""

import pytest
from playwright.sync_api import expect

from support.browser import button, chromium, dialog, link, sign_in, watched_page
from support.waiting import until

MEMBERS = "members: [{id: lead, role: owner}, {id: other, role: admin}]"
DOWN = """
    limits: {breaker_failures: 1000}
    steps: [{http: {url: 'PARTNER/{{ input.to }}', retry: {attempts: 2, delay: 1ms}}}]
"""
REFRESH = "import('/static/live.js').then((live) => live.refresh())"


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


def test_a_bulk_change_takes_the_list_that_was_shown_and_tells_what_came_of_it(page, daemon, partner):
    partner.replies |= {"/a": 503, "/b": 503}
    daemon.start(down=DOWN, spare=DOWN, late="steps: [{wait: {signal: go}}, {fail: late}]")
    outcome = page.locator("#outcome")

    def letters():
        return {letter["run"] for letter in daemon.items("/api/dead-letters")}

    again, _ = (failed(daemon, "down", {"to": "a"}) for _ in range(2))
    spare = failed(daemon, "spare", {"to": "b"})
    sign_in(page, daemon, "/dead-letters")
    with page.expect_navigation():
        page.locator("[name=flow]").select_option("down")
    page.go_back()
    expect(page.locator("[name=flow]")).to_have_value("")
    page.go_forward()
    button(page, "Discard all").dblclick()
    expect(dialog(page)).to_contain_text("Discard 2 dead letters of down")
    newer = failed(daemon, "down", {"to": "a"})
    daemon.post(f"/api/runs/{again}/retry", {})  # its letter comes back under its old id
    daemon.wait(again, "failed")
    button(dialog(page), "Discard 2 dead letters").click()
    expect(outcome).to_have_text("1 discarded. 1 had moved on meanwhile.")
    assert letters() == {again, newer, spare}

    page.goto(f"{daemon.url}/dead-letters?q={spare}")
    button(page.get_by_role("row"), "Discard").click()
    expect(dialog(page)).to_contain_text(f"of spare, run {spare}")
    button(dialog(page), "Go back").click()
    button(page, "Replay all").click()
    button(dialog(page), "Replay 1 dead letter").click()
    expect(outcome).to_have_text("1 replayed. Of these, 1 failed again.")

    older = daemon.wait(daemon.trigger("late"), "waiting")["id"]
    del partner.replies["/a"]
    daemon.post("/api/flows/spare/pause")
    page.goto(f"{daemon.url}/runs?status=failed")
    button(page, "Retry all").click()
    expect(dialog(page)).to_contain_text("Retry 4 failed runs")
    daemon.post(f"/api/runs/{older}/signals/go", {})
    daemon.wait(older, "failed")
    button(dialog(page), "Retry 4 failed runs").click()
    for told in ("3 retried. 1 could not be.", "2 completed", "spare is still paused."):
        expect(outcome).to_contain_text(told)
    assert "retried" not in [entry["kind"] for entry in daemon.run(older)["history"]]

    waiting = [daemon.wait(daemon.trigger("late"), "waiting")["id"] for _ in range(3)]
    page.goto(f"{daemon.url}/runs?flow=late&status=waiting&limit=1")
    for name, shown in [("More →", 1), ("More →", 0), ("← Back", 1), ("← Back", 2)]:
        with page.expect_navigation():
            link(page, name).click()
        expect(page.locator("tbody")).to_contain_text(waiting[shown])
    button(page, "Cancel all").click()
    expect(dialog(page)).to_contain_text("Cancel 3 waiting runs of late")
    later = daemon.wait(daemon.trigger("late"), "waiting")["id"]
    button(dialog(page), "Cancel 3 waiting runs").click()
    expect(outcome).to_have_text("3 cancelled.")

    for body in ({}, {"all": False}, {"as_of": "1s"}, {"all": True, "as_of": None}, {"status": "failed"}):
        daemon.post("/api/runs/cancel", body, expect=400)
    assert daemon.post("/api/runs/cancel", {"flow": "late", "at_most": 0}, expect=412)["error"]["code"] == "changed"
    assert "--yes" in daemon.cli("cancel", "--flow", "late", expect=2).stderr
    assert daemon.run(later)["status"] == "waiting"
    assert daemon.cli("cancel", "--flow", "late", "--yes").stdout == "Cancelled 1 run.\n"

    assert "Of these, 1 failed." in daemon.cli("retry", "--search", older, "--wait", expect=1).stdout
    assert "Skipped 1" in daemon.cli("retry", "--flow", "down", "--wait", expect=1).stdout

    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    with page.expect_navigation():
        page.get_by_label("Before").fill("2020-01-01T09:00")
    assert "before=2020-01-01T00%3A00" in page.url
    expect(page.get_by_label("Before")).to_have_value("2020-01-01T09:00")


def test_a_form_neither_undoes_another_members_change_nor_loses_what_was_typed(page, daemon):
    daemon.start(fuseway=MEMBERS)
    other = daemon.client_for(daemon.post("/api/tokens", {"member": "other"})["token"])
    toast = page.locator("#toast")

    sign_in(page, daemon, "/alerts")
    page.get_by_label("Errors per minute").fill("77")
    tag = other.get("/api/alert-rule").headers["etag"]
    for answer in (200, 412):
        assert (
            other.put("/api/alert-rule", json={"minutes_in_a_row": 9}, headers={"if-match": tag}).status_code == answer
        )
    page.context.clear_cookies()
    sign_in(page, daemon, "/alerts")
    expect(page.get_by_label("Errors per minute")).to_have_value("77")
    other.put("/api/alert-rule", json={"minutes_in_a_row": 11})
    button(page, "Save rule").click()
    expect(toast).to_contain_text("someone else changed this (Minutes in a row: 11)")
    for errors in (77, 78):
        page.get_by_label("Errors per minute").fill(str(errors))
        expect(page.locator("[aria-busy]")).to_have_count(0)
        button(page, "Save rule").click()
        until(lambda wanted=errors: daemon.get("/api/alert-rule")["errors_per_minute"] == wanted, "the rule")
    assert daemon.get("/api/alert-rule")["minutes_in_a_row"] == 11

    daemon.deploy("idle", "steps: [return: 1]")
    seen = other.post("/api/flows/idle/pause").json()["pause_tag"]
    page.goto(f"{daemon.url}/flows/idle")
    expect(button(page, "Resume")).to_have_attribute("data-match", seen)
    for action in ("resume", "pause"):
        other.post(f"/api/flows/idle/{action}")
    assert other.post("/api/flows/idle/resume", headers={"if-match": seen}).status_code == 412
    assert daemon.get("/api/flows/idle")["state"] == "paused"

    page.goto(f"{daemon.url}/maps/codes")
    value = page.get_by_label("Value", exact=True)
    page.get_by_label("Key", exact=True).fill("a")
    button(page, "Save").click()
    expect(value).to_be_focused()
    assert other.put("/api/maps/codes/a", json="theirs", headers={"if-none-match": "*"}).is_success
    value.fill("mine")
    page.reload()
    button(page, "Save").click()
    expect(dialog(page)).to_contain_text('now "theirs", already exists')
    button(dialog(page), "Replace it").click()
    expect(page.locator("#entries")).to_contain_text("mine")
    button(page, "Delete").click()
    other.put("/api/maps/codes/a", json="newer")
    button(dialog(page), "Delete").click()
    expect(toast).to_contain_text("has changed since you saw it")
    assert daemon.get("/api/maps/codes/a")["value"] == "newer"

    page.goto(f"{daemon.url}/usage")
    expect(button(page, "Add")).to_have_count(0)
    page.get_by_label("Limit the credits to").fill("5")
    button(page, "Set a limit").click()
    expect(dialog(page)).to_contain_text("every flow stalls once 5 more steps")
    button(dialog(page), "Set a limit").click()
    page.get_by_label("Add credits").fill("3")
    page.locator("#change").evaluate("region => region.dataset.held = ''")
    daemon.api("PUT", "/api/credit", json={"balance": None})
    button(page, "Add").click()
    expect(toast).to_contain_text("the credit limit has changed")
    assert daemon.get("/api/usage")["balance"] is None

    # A region that the server changes keeps its edited fields.
    def with_select(route):
        region = f'<div id="used" data-live>{next(turns)}<select name="s"><option>1<option>2</select></div>'
        route.fulfill(body=region, content_type="text/html")

    turns = iter(range(1000))
    page.route("**/usage", with_select)
    page.evaluate(REFRESH)
    page.locator("#used select").select_option("2")
    page.evaluate(REFRESH)
    expect(page.locator("#used select")).to_have_value("2")


def test_a_click_or_a_dialog_acts_only_on_what_it_was_meant_for(page, daemon):
    waits = "steps: [{wait: {signal: first}}, {wait: {signal: second}}]"
    daemon.start(alpha=waits, beta="steps: []", gamma="steps: []")
    toast = page.locator("#toast")

    def paused():
        return daemon.get("/api/status")["paused"]

    def aim(flow):
        button(page.get_by_role("row").filter(has_text=flow), "Pause").hover()

    def click(count):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)

    run = daemon.wait(daemon.trigger("alpha"), "waiting")["id"]
    sign_in(page, daemon, f"/runs/{run}")
    for name in ("first", "second"):
        page.locator(f"[data-open=signal-dialog][data-fill*={name}]").click()
        expect(page.get_by_label("Name")).to_have_value(name)
        expect(page.get_by_label("Data, as JSON")).to_have_value("{}")
        page.get_by_label("Data, as JSON").fill("1")
        if name == "first":
            daemon.post(f"/api/runs/{run}/signals/first", {})
            until(lambda: len(daemon.run(run)["steps"]) == 2, "the second wait")
            button(page, "Send").click()
            expect(toast).to_contain_text("not waiting for 'first'")
            button(dialog(page), "Cancel").click()
            page.evaluate(REFRESH)
    button(page, "Send").click()
    daemon.wait(run, "completed")

    page.goto(f"{daemon.url}/flows")
    aim("gamma")
    click(1)
    expect(button(page.locator("#flows"), "Resume")).to_be_visible()
    click(2)
    page.evaluate(REFRESH)
    expect(dialog(page)).to_have_count(0)
    assert paused() == ["gamma"]
    page.mouse.move(0, 0)
    daemon.post("/api/flows/gamma/resume")
    page.reload()
    aim("beta")
    daemon.deploy("another", "steps: []")
    page.evaluate(REFRESH)
    expect(link(page, "another")).to_be_visible()
    click(1)
    expect(dialog(page)).to_contain_text("The list has just moved. Pause another?")
    button(dialog(page), "Go back").click()
    assert paused() == []

    button(page, "Stop all flows").click()
    page.get_by_label("I understand").check()
    page.get_by_label("Type STOP").fill("STOP")
    button(dialog(page), "Cancel").click()
    button(page, "Stop all flows").click()
    expect(page.get_by_label("Type STOP")).to_have_value("")
    expect(page.get_by_label("I understand")).not_to_be_checked()
    button(dialog(page), "Cancel").click()

    daemon.post("/api/stop", {"confirm": "STOP"})
    page.evaluate(REFRESH)
    button(page, "Resume flows").first.click()
    daemon.api("DELETE", "/api/stop")
    daemon.post("/api/stop", {"confirm": "STOP"})
    page.evaluate(REFRESH)
    button(page, "Resume only").click()
    expect(toast).to_contain_text("the emergency stop has changed since you saw it")
    assert daemon.get("/api/stop")["active"]
