"""Building a flow on its diagram, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import button, chromium, dialog, sign_in, watched_page
from support.waiting import until


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


def middle(part):
    box = part.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


class Mouse:
    def __init__(self, page):
        self.page = page

    def press(self, part):
        part.click()

    def type(self, field, text):
        field.fill(text)

    def select(self, field, option):
        field.select_option(label=option)

    def choose(self, kind):
        dialog(self.page).locator(f"button[value={kind}]").click()

    def move(self, name, where):
        button(self.page, f"Edit {name}").hover()
        self.page.mouse.down()
        self.page.mouse.move(*middle(button(self.page, f"Add a step {where}")), steps=3)
        self.page.mouse.up()


class Keyboard(Mouse):
    def reach(self, part, key="Tab"):
        """Presses the key until the part has the focus."""
        handle = part.element_handle()
        if key == "Tab" and handle.evaluate("part => part.compareDocumentPosition(document.activeElement) & 4"):
            key = "Shift+Tab"
        for _ in range(60):
            if handle.evaluate("part => part === document.activeElement"):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"{key} never reaches {part}")

    def press(self, part):
        self.reach(part)
        self.page.keyboard.press("Enter")

    def type(self, field, text):
        self.reach(field)
        self.page.keyboard.press("Control+A")
        self.page.keyboard.insert_text(text)

    def select(self, field, option):
        self.reach(field)
        self.page.keyboard.type(option)

    def choose(self, kind):
        expect(dialog(self.page).get_by_label("Search")).to_be_focused()
        self.page.keyboard.type(kind + "\n")

    def move(self, name, where):
        self.press(button(self.page, f"Move {name}"))
        self.reach(button(self.page, f"Move {name} {where}"), "ArrowDown")
        self.page.keyboard.press("Enter")


def test_a_flow_is_built_tried_deployed_and_run_with_no_yaml_typed_by_mouse_and_by_keyboard(page, daemon, partner):
    partner.replies["/charge"] = (402, {})
    daemon.start()
    sign_in(page, daemon)
    for name, hand in (("clicked", Mouse(page)), ("keyed", Keyboard(page))):

        def add(opener, kind, field=None, text=None, hand=hand):
            hand.press(button(page, opener))
            hand.choose(kind)
            if field:
                hand.type(dialog(page).get_by_label(field, exact=True), text)
                hand.press(button(dialog(page), "Save"))
            expect(page.locator(".building .box:focus")).to_contain_text(text or kind)

        page.goto(daemon.url)
        hand.press(button(page, "New flow"))
        hand.type(dialog(page).get_by_label("Name"), name)
        page.keyboard.press("Enter")
        add("Add a trigger", "webhook")
        add("Add a step at the end of the flow", "http", "url", f"{partner.url}/charge")
        add("Add a step at the end of the flow", "try")
        hand.move("http_1", "at the end of try_1")
        expect(page.locator("[data-step=try_1] [data-step=http_1]")).to_be_visible()
        add("If it fails: add a step after try_1", "notify", "text", "{{ input.id }} was not paid")
        expect(page.locator("#problems")).to_contain_text("No problems")

        calls = len(partner.to("/charge"))
        hand.press(button(page, "Try"))
        expect(dialog(page)).to_be_visible()
        hand.type(dialog(page).get_by_label("Input to try"), '{"id": "sample"}')
        hand.select(dialog(page).get_by_label("Calls"), "Fail")
        hand.press(button(dialog(page), "Try it"))
        expect(page.locator("#tried")).to_contain_text(re.compile("The try: completed.*sample was not paid", re.S))
        assert len(partner.to("/charge")) == calls
        page.keyboard.press("Escape")
        with page.expect_navigation():
            hand.press(button(page, "Deploy"))

        daemon.hook(name, {"id": name})
        until(lambda: f"{name} was not paid" in [one["text"] for one in daemon.items("/api/inbox")])  # noqa: B023
        assert len(partner.to("/charge")) == calls + 1


WIDE = f"""\
steps:
  - id: check
    description: Only large orders
    if: input.total > 100
    then: []
  - id: fan
    parallel:
      a: [{{id: a, http: {{url: "https://a.example", retry: 3, timeout: 5s}}}}]
      b: [{{id: b, notify: {{text: {"long " * 50}}}}}]
      c: [{{id: c, for: "{{{{ input.lines }}}}", as: line, concurrency: 4, do: [{{wait: 1s}}]}}]
  - {{id: again, jump: check}}
"""


def test_the_diagram_tells_the_truth_on_a_phone_and_is_edited_by_touch_with_undo(browser, daemon):
    daemon.start(wide=WIDE)
    with browser.new_context(has_touch=True, viewport={"width": 390, "height": 800}) as context:
        sign_in(page := context.new_page(), daemon, "/flows/wide")
        source, step = page.locator("#source"), lambda name: page.locator(f".building [data-step={name}]")
        expect(step("check")).to_contain_text(re.compile("Only large orders.*total > 100.*a jump lands.*else", re.S))
        expect(step("a")).to_contain_text(re.compile("retry.*3.*timeout 5s", re.S))
        expect(step("b")).to_contain_text("…")
        expect(step("c")).to_contain_text(re.compile("as line.*concurrency 4", re.S))
        expect(step("again")).to_contain_text("to check")
        assert len({step(name).bounding_box()["y"] for name in "abc"}) == 1
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        written = source.input_value()
        button(page, "Copy again").tap()
        button(page, "Copy again at the end of then of check").tap()
        expect(step("check")).to_contain_text("again_1")
        button(page, "Delete again").tap()
        expect(step("again")).to_have_count(0)
        for _ in range(2):
            button(page, "Undo").tap()
        expect(source).to_have_value(written)
        button(page, "Redo").tap()
        expect(step("again_1")).to_be_visible()

        source.fill("steps: [")
        expect(page.locator(".builder-bar")).to_contain_text("The diagram cannot follow the text")
        source.fill("steps: [{id: typed, retrun: 1}]")
        expect(step("typed")).to_contain_text("'return'")


HANDLED = """\
on: {webhook: {}}
steps:
  - {id: guard, try: [{set: {a: 1}}]}
  - if: steps.guard.failed
    then: [{id: tell, notify: {text: Failed}}]
"""


def test_a_handler_is_offered_its_error_and_the_edit_joins_another_members(page, daemon):
    daemon.start(pay=HANDLED)
    sign_in(page, daemon, "/flows/pay")
    form = dialog(page)
    button(page, "Edit the trigger webhook").click()
    expect(form).to_contain_text("/hooks/pay")
    button(form, "Cancel").click()

    button(page, "Edit tell").click()
    text = form.get_by_label("text", exact=True)
    text.fill("{{ input.id }}")
    expect(form.locator("output")).to_have_text("With no sample: what this gives is not known yet")
    form.get_by_label("Values at this step").select_option("steps.guard.error.message")
    daemon.wait(daemon.trigger("pay", {}), "completed")
    text.fill("Failed: {{ steps.")
    button(form, "Insert").click()
    expect(form.locator("output")).to_have_text('On a recent run: "Failed: [error message]"')
    button(form, "Save").click()
    expect(page.locator(".building [data-step=tell]")).to_contain_text("Failed: {{ steps.guard.error.message }}")

    mine = page.locator("#source").input_value()
    daemon.api("PUT", "/api/flows/pay", content="# theirs\n" + HANDLED)
    button(page, "Deploy").click()
    button(page, "Keep both changes").click()
    expect(page.locator("#source")).to_have_value("# theirs\n" + mine)
    with page.expect_navigation():
        button(page, "Deploy").click()
    assert daemon.get("/api/flows/pay")["source"] == "# theirs\n" + mine
