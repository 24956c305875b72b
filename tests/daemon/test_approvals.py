"""The step `approval`, with a real mail server and a real browser."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fuseway.testing.from_run import test_from as as_flow_test
from fuseway.testing.suites import run_tests
from support.browser import button, chromium, link, sign_in, watched_page
from support.mail import Mail, approval_link
from support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples/expenses"
MEMBERS = "members: [{id: mia, role: viewer, email: mia@shop.test}, {id: vic, role: viewer}]"
ASK = """
    sealed: true
    steps:
      - id: decision
        approval:
          to: "{{ input.to }}"
          text: Pay zqsecret?
          remind: "{{ input.remind | default('1d') }}"
          timeout: "{{ input.timeout | default('3d') }}"
      - return: "{{ steps.decision }}"
"""
FORM = """
    steps:
      - id: decision
        approval:
          to: owner
          text: How much may Ola spend?
          choices: [allow, ask again, refuse]
          fields:
            required: [limit]
            properties:
              limit: {type: number, maximum: 500, title: Limit in EUR}
              days: {enum: [7, 30]}
              kinds: {type: array, items: {enum: [travel, office]}}
              urgent: {type: boolean}
              code: {type: string, description: As in the <b>books</b>.}
              note: {type: string}
      - return: "{{ steps.decision }}"
"""


@pytest.fixture
def mail():
    with closing(Mail()) as mail:
        yield mail


def test_an_expense_is_approved_from_an_email_and_a_form_from_the_console_on_a_phone(daemon, partner, mail):
    daemon.env["FUSEWAY_SECRET_EXPENSES"] = "s3cret-expenses"
    flow = (EXAMPLE / "expense.yaml").read_text().replace("http://127.0.0.1:9000", "PARTNER")
    daemon.start(fuseway=f"smtp: {{host: 127.0.0.1, port: {mail.port}}}", expense=flow, form=FORM)
    what = "<img src=x onerror=alert(1)> " + "W" * 60
    expense = {"manager": "mia@shop.test", "who": "Ola", "what": what, "amount": 120}
    run = daemon.hook("expense", expense, headers={"authorization": "Bearer s3cret-expenses"})
    url, form = daemon.url + approval_link(mail.wait()[0]), daemon.trigger("form")
    assert url in mail.accepted[0].get_content()

    def fits(name):
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/approval-{name}.png", full_page=True)

    with chromium() as browser, watched_page(browser) as page:
        page.set_viewport_size({"width": 390, "height": 700})
        requests = []
        page.on("request", lambda request: requests.append(request))
        page.goto(url)
        expect(page.locator(".question")).to_have_text(f"Pay 120 EUR to Ola for {what}?")
        page.get_by_label("Note").fill("Schön\n</textarea>")
        fits("question")
        button(page, "approve").click()
        expect(page.get_by_role("status")).to_have_text("Thank you. You decided: approve.")
        assert [(one.url, one.headers.get("referer", "")) for one in requests] == [(url, "")] * 2
        decided = {"choice": "approve", "by": "mia@shop.test", "data": {"note": "Schön\n</textarea>"}}
        assert daemon.wait(run, "completed")["output"] == decided | {"timed_out": False}
        assert len(partner.to("/payments")) == 1
        page.goto(url)
        expect(page.get_by_role("status")).to_contain_text("already decided: approve, by mia@shop.test")

        sign_in(page, daemon, "/inbox")
        fits("inbox")
        link(page, "Decide").click()
        page.get_by_label("Limit").fill("900")
        page.get_by_label("Days").select_option("30")
        page.get_by_label("travel").check()
        page.get_by_label("Code").fill("007")
        button(page, "ask again").click()
        expect(page.get_by_role("alert")).to_contain_text("Limit in EUR: 900 is greater than the maximum of 500")
        fits("form")
        page.get_by_label("Limit").fill(".5")
        page.keyboard.press("Enter")  # must not press "allow"
        button(page, "ask again").click()
        output = daemon.wait(form, "completed")["output"]
        assert (output["choice"], output["by"]) == ("ask again", "owner")
        assert output["data"] == {"limit": 0.5, "days": 30, "kinds": ["travel"], "code": "007", "urgent": False}

    daemon.write("form.test.yaml", as_flow_test(daemon.run(form), "form")[0])
    assert [result.failures for result in run_tests(daemon.folder)] == [[]]


def test_links_decide_once_and_show_nothing_to_others(daemon, mail):
    daemon.start(fuseway=f"smtp: {{host: 127.0.0.1, port: {mail.port}}}\n{MEMBERS}", ask=ASK)
    tokens = {member: daemon.post("/api/tokens", {"member": member})["token"] for member in ("mia", "vic")}
    run = daemon.trigger("ask", {"to": ["mia", "cfo@shop.test", "CFO@shop.test"]})
    links = {message["to"]: approval_link(message) for message in mail.wait(2)}
    [asked] = daemon.wait(run, "waiting")["approvals"]
    own, cfo, decide = links["mia@shop.test"], links["cfo@shop.test"], f"/api/runs/{run}/approvals/{asked['id']}"
    for name in ("decision", "approval", asked["id"]):
        daemon.post(f"/api/runs/{run}/signals/{name}", {"choice": "approve"}, 202)
    daemon.post(f"/api/runs/{run}/signals/decision?wait={asked['id']}", {"choice": "approve"}, 409)
    daemon.post(decide, {"choice": "approve"}, 403)
    daemon.settle()
    daemon.restart()

    with daemon.client_for() as guest, daemon.client_for(tokens["mia"]) as mia, daemon.client_for(tokens["vic"]) as vic:
        assert [guest.request(method, f"{cfo}?choice=approve").status_code for method in ("GET", "HEAD")] == [200, 200]
        wrong = guest.post(cfo[:-1] + "01"[cfo.endswith("0")], data={"choice": "approve"})
        assert (wrong.status_code, wrong.headers["referrer-policy"]) == (404, "no-referrer")
        for sent, status in (({}, 400), ({"choice": "maybe"}, 400), ({"choice": "approve", "by": "owner"}, 422)):
            assert guest.post(cfo, data=sent).status_code == status
        assert "decision by mia or cfo@shop.test" in str(daemon.get(f"/api/runs/{run}/why"))
        assert [one["text"] for one in mia.get("/api/approvals").json()["items"]] == ["Pay zqsecret?"]
        assert vic.get(decide.removeprefix("/api")).status_code == 403

        def seen_by(client):
            paths = ("/api/approvals", "/api/inbox", "/api/audit", "/inbox", "/audit", f"/runs/{run}")
            return "".join(client.get(one).text for one in (*paths, f"/api/runs/{run}", f"/api/runs/{run}/why"))

        assert not re.search("zqsecret|cfo@", seen_by(vic))
        assert not re.search(f"{own[-32:]}|{cfo[-32:]}", seen_by(mia) + seen_by(daemon.client) + daemon.log)

        daemon.post("/api/stop", {"confirm": "STOP"})
        with ThreadPoolExecutor() as pool:
            replies = list(pool.map(lambda one: guest.post(cfo, json={"choice": one}), ["approve", "reject"] * 3))
        [choice] = [reply.json()["choice"] for reply in replies if reply.status_code == 200]
        assert [reply.json()["error"]["choice"] for reply in replies if reply.status_code == 409] == [choice] * 5
        assert daemon.run(run)["status"] != "completed" and mia.get("/api/approvals").json()["items"] == []
        daemon.api("DELETE", "/api/stop")
        assert daemon.wait(run)["output"] == {"choice": choice, "by": "cfo@shop.test", "data": {}, "timed_out": False}
        late = guest.post(own, data={"choice": "approve"})
        assert late.status_code == 409 and f"<strong>{choice}</strong>, by cfo@shop.test" in late.text
        [entry] = [one for one in daemon.items("/api/audit") if one["action"] == "approval"]
        assert (entry["by"], entry["how"], entry["target"], entry["choice"]) == ("cfo@shop.test", "link", run, choice)
        assert not re.search("zqsecret|cfo@|reject|approve", seen_by(vic)) and len(mail.accepted) == 2

        run = daemon.trigger("ask", {"to": "mia"})
        first = approval_link(mail.wait(3)[-1])
        daemon.post(f"/api/runs/{run}/cancel")
        assert "was cancelled" in guest.get(first).text and mia.get("/api/approvals").json()["items"] == []
        assert guest.post(first, data={"choice": "approve"}).status_code == 409
        daemon.post(f"/api/runs/{run}/retry", {"from": "decision"})
        assert approval_link(mail.wait(4)[-1]) != first and "was withdrawn" in guest.get(first).text
        [again] = mia.get("/api/approvals").json()["items"]
        assert mia.post(f"/api/runs/{run}/approvals/{again['id']}", json={"choice": "reject"}).is_success
        assert daemon.wait(run, "completed")["output"]["by"] == "mia"

        run = daemon.trigger("ask", {"to": "mia", "remind": "50ms"})
        question, reminder = mail.wait(6)[4:6]
        assert reminder["subject"] == f"Reminder: {question['subject']}"
        assert approval_link(reminder) == approval_link(question)
        daemon.post(f"/api/runs/{run}/cancel")

        run = daemon.trigger("ask", {"to": "late@shop.test", "timeout": "1ms"})
        assert daemon.wait(run)["output"] == {"choice": None, "by": None, "data": None, "timed_out": True}
        message = until(lambda: next((one for one in mail.accepted if one["to"] == "late@shop.test"), None), "it")
        late = guest.post(approval_link(message), data={"choice": "approve"})
        assert late.status_code == 409 and "has run out" in late.text

    mail.answer = f"554 the link {cfo} is listed"
    daemon.trigger("ask", {"to": "mia"})
    until(lambda: "is listed" in daemon.log, "the refusal")
    assert cfo[-32:] not in daemon.log
    assert "did you mean 'mia'" in daemon.wait(daemon.trigger("ask", {"to": "miaa"}), "failed")["error"]["message"]
