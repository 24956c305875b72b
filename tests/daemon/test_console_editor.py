"""The console's editor, with a second member at work on the same flow."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import button, chromium, dialog, link, sign_in, watched_page

MEMBERS = "members: [{id: lead, role: owner}, {id: other, role: admin}, {id: guest, role: viewer}]"
LONG = 12345678901234567891
ORDERS = """\
input:
  type: object
  required: [id]
  properties: {id: {type: integer}, plan: {enum: [free, paid], default: paid}}
steps:
  - {id: charge, http: {method: POST, url: PARTNER/charge, json: {id: "{{ input.id }}"}, retry: {attempts: 1}}}
  - return: first  # kept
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


def client(daemon, member):
    return daemon.client_for(daemon.post("/api/tokens", {"member": member})["token"])


def live(daemon, flow="orders"):
    return daemon.get(f"/api/flows/{flow}")["source"]


def press_and_load(page, within, name):
    with page.expect_navigation():
        button(within, name).click()


def test_a_draft_is_kept_and_never_undoes_what_another_member_deployed(page, daemon):
    daemon.start(fuseway=MEMBERS, orders="steps: [{return: 1}]\n")
    mine, theirs = "steps: [{return: mine}]\n", "steps: [{return: theirs}]\n"
    source, conflict = page.get_by_label("YAML"), page.locator("#conflict")
    with client(daemon, "other") as other:
        sign_in(page, daemon, "/flows/orders")
        source.fill(mine)
        page.reload()
        expect(source).to_have_value(mine)
        link(page, "Runs").click()
        link(page, "Sign out").click()
        page.wait_for_url("**/login")
        sign_in(page, daemon, "/flows/orders", other.headers["Authorization"].split()[1])
        expect(source).to_have_value(live(daemon))
        page.context.clear_cookies()
        sign_in(page, daemon, "/flows/orders")
        expect(source).to_have_value(mine)

        other.put("/api/flows/orders", content=theirs).raise_for_status()
        button(page, "Deploy").click()
        expect(conflict.locator(".added")).to_contain_text("theirs")
        page.reload()  # the draft still knows which text it began from
        expect(conflict).to_contain_text("changed after you began")
        assert live(daemon) == theirs
        button(page, "Go on with my draft").click()
        press_and_load(page, page, "Deploy")
        assert live(daemon) == mine

        source.fill("steps: [{return: half}]")
        link(page, "On failure").click()
        page.locator("[name=on_failure]").select_option("inbox")
        other.put("/api/flows/orders", content="on_failure: >-\n  email\n" + theirs).raise_for_status()
        page.evaluate(REFRESH)
        button(page, "Save and deploy").click()
        expect(page.locator("#toast")).to_contain_text("has changed since you saw it")
        page.reload()
        page.locator("[name=on_failure]").select_option("inbox")
        press_and_load(page, page, "Save and deploy")
        assert live(daemon) == "on_failure: inbox\n" + theirs
        expect(source).to_have_value("steps: [{return: half}]")
        button(page, "Discard the draft").click()
        press_and_load(page, dialog(page), "Discard")
        expect(source).to_have_value(live(daemon))

        page.goto(f"{daemon.url}/flows?name=orders")
        expect(page.locator("#name-problem")).to_contain_text("'orders' already exists")
        for name in ("..", "a/b"):
            page.get_by_label("Name").fill(name)
            press_and_load(page, page, "Continue")
            expect(page.locator("#name-problem")).to_contain_text(name)
        page.get_by_label("Name").fill("fresh")
        press_and_load(page, page, "Continue")
        source.fill(mine)
        other.put("/api/flows/fresh", content=theirs).raise_for_status()
        button(page, "Deploy").click()
        expect(conflict).to_contain_text("A flow with this name already exists")
        assert live(daemon, "fresh") == theirs


def test_a_flow_is_run_tried_compared_written_restored_and_removed(page, daemon, partner):
    partner.replies["/charge"] = (200, {"receipt": "r-7"})
    daemon.start(orders=ORDERS)
    first = live(daemon)
    source, problems, tried = page.get_by_label("YAML"), page.locator("#problems"), page.locator("#tried")
    sign_in(page, daemon, "/flows/orders")
    button(page, "Run").click()
    expect(dialog(page)).to_contain_text("This runs version 1")
    dialog(page).get_by_label("id", exact=True).fill(str(LONG))
    press_and_load(page, page, "Start the run")
    assert daemon.wait(page.url.rpartition("/")[2], "completed")["input"] == {"id": LONG, "plan": "paid"}

    page.goto(f"{daemon.url}/flows/orders")
    page.locator("#drawing").get_by_role("button", name="Edit return").click()
    dialog(page).get_by_label("return", exact=True).fill("")
    dialog(page).get_by_label("Values at this step").select_option("steps.charge.body.receipt")
    button(dialog(page), "Insert").click()
    expect(dialog(page).locator("output")).to_have_text('On a recent run: "r-7"')
    button(dialog(page), "Save").click()
    expect(source).to_have_value(re.compile("return: .{{ steps.charge.body.receipt }}.  # kept"))
    source.fill(first.replace("return:", "retrun:"))
    expect(page.locator("#colours [data-severity=error] .number")).to_have_text("7")
    source.fill(first.replace("first", "input.id"))
    expect(page.locator("#colours [data-severity=warning]")).to_contain_text("plain_text")
    page.route("**/preview", lambda route: route.abort())
    source.fill(second := first.replace("first", "second"))
    expect(problems).to_contain_text("could not be checked")
    page.unroute("**/preview")
    source.dispatch_event("input")
    expect(problems).not_to_contain_text("could not be checked")

    button(page, "Try").click()
    expect(page.get_by_label("Input to try")).to_have_value(re.compile(str(LONG)))
    button(page, "Try it").click()
    expect(tried).to_contain_text(re.compile(f"completed.*second.*would have sent.*{LONG}", re.S))
    dialog(page).get_by_label("Calls").select_option("Fail")
    button(page, "Try it").click()
    expect(tried).to_contain_text("The try: failed")
    button(page, "Close").click()
    button(page, "Rehearse").click()
    expect(page.locator("#findings")).to_contain_text("0 same, 1 different")
    button(page, "Changes").click()
    expect(page.locator("#findings .added")).to_contain_text("second")
    assert (len(partner.to("/charge")), len(daemon.items("/api/runs")), live(daemon)) == (1, 1, first)

    page.get_by_label("Also write its file").check()
    press_and_load(page, page, "Deploy")
    assert (daemon.folder / "orders.yaml").read_text() == live(daemon) == second
    link(page, "Versions").click()
    link(page, "Version 1").click()
    expect(page.locator("#version-text")).to_have_text(first)
    button(page, "Restore").click()
    press_and_load(page, dialog(page), "Restore")
    assert live(daemon) == first

    button(page, "Remove").dblclick()
    expect(dialog(page)).to_contain_text("Remove orders, version 3?")
    press_and_load(page, dialog(page), "Remove")
    page.goto(f"{daemon.url}/flows/orders")
    expect(page.locator("#state .badge")).to_have_text("removed")
    press_and_load(page, page, "Deploy")
    expect(page.locator("#state .badge")).to_have_text("active")
    daemon.api("DELETE", "/api/flows/orders")
    page.evaluate(REFRESH)
    expect(page.locator("#state .badge")).to_have_text("removed")


def test_the_api_changes_only_the_flow_and_file_that_were_seen_and_samples_keep_secrets(daemon, partner):
    daemon.env["FUSEWAY_SECRET_KEY"] = "hunter2-hunter2"
    partner.replies["/charge"] = (200, {"receipt": "r-7", "echo": "hunter2-hunter2"})
    daemon.start(fuseway=MEMBERS, orders=ORDERS.replace("POST,", "POST, headers: {key: '{{ secrets.KEY }}'},"))
    daemon.wait(daemon.trigger("orders", {"id": 5}), "completed")
    seen, path, file = daemon.get("/api/flows/orders"), "/api/flows/orders", daemon.folder / "orders.yaml"

    def help_at(step, expression):
        asked = {"source": seen["source"], "path": ["steps", step], "expression": expression}
        return daemon.post("/flows/orders/values", asked)

    assert not [one for one in help_at(0, "")["values"] if one["path"].startswith("steps")]
    after = help_at(1, "{{ steps.charge.body.receipt }}/{{ input.id + 1 }}")
    assert {"path": "steps.charge.body.receipt", "sample": '"r-7"'} in after["values"]
    assert after["gives"] == '"r-7/6"'
    assert "hunter2" not in str([after, help_at(1, "{{ secrets.KEY }}")])
    assert "error" in help_at(1, "{{ 1 + }}")

    asked = {"source": "steps: []", "input": "{}", "replies": "\n- {step: gone, status: 200}"}
    assert "the reply on line 2 was never used" in daemon.client.post("/flows/orders/try", json=asked).text

    file.write_bytes(edited := b"steps: []\r\n# from Git\r\n")
    daemon.api("PUT", path, 412, params={"write_file": seen["file_etag"]}, content="steps: []\n")
    now = {"write_file": daemon.get(path)["file_etag"]}
    daemon.api("PUT", path, 400, params=now, content="steps: 1\n")
    daemon.api("PUT", path, params=now | {"dry_run": True}, content="steps: []\n")
    assert (file.read_bytes(), live(daemon)) == (edited, seen["source"])
    daemon.api("PUT", path, params=now, headers={"If-Match": seen["etag"]}, content="sealed: true\nsteps: []\n")
    assert file.read_bytes() == b"sealed: true\r\nsteps: []\r\n"
    assert sorted(one.name for one in daemon.folder.iterdir()) == ["fuseway.yaml", "orders.yaml"]
    for method, tail in ("PUT", ""), ("DELETE", ""), ("POST", "/rollback"), ("POST", "/runs"):
        daemon.api(method, path + tail, 412, headers={"If-Match": seen["etag"]}, json={})
    daemon.api("PUT", "/api/flows/fuseway", 409, params=now, content="steps: []")
    with client(daemon, "guest") as guest:
        assert [guest.get(path).json()[key] for key in ("source", "etag", "file_etag")] == [None] * 3
    assert daemon.restart().get(path)["version"] == 2
