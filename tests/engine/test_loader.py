import pytest

from fuseway.engine.data.units import parse_duration, parse_size, parse_time
from fuseway.engine.flows.loader import load_flow
from fuseway.engine.reading.document import InvalidDocument, decode, read_document
from fuseway.engine.settings.workspace import load_settings

# In these tables | stands for a line break. The steps follow "steps:", so they begin on line 2.
BAD_STEPS = [
    ("  set: {x: 1}", 1, "steps: expected a list, not a map; start each item with '- '"),
    ("- Set: {x: 1}", 2, "unknown step 'Set'; did you mean 'set'?"),
    ("- set: {x: 1}|  return: 1", 3, "are two steps"),
    ("- set: {x: 1}|  set: {y: 1}", 3, "already on line 2"),
    ("- set:|  x: 1", 3, "inside 'set', indent it further"),
    ("- http:|  url: http://a.example", 3, "it belongs inside 'http'"),
    ("- name: a|  set: {x: 1}", 2, "did you mean 'id'?"),
    ("- for: input.a|  steps: []", 3, "did you mean 'do'?"),
    ("- try: []|  catch: []", 3, "if: steps.ID.failed"),
    ("- if: input.a", 2, "'then' is missing"),
    ("- if: input.a|  - fail: x", 3, "a list with no key"),
    ("- if: input.a = 1|  then: []", 2, "compare with =="),
    ("- if: !input.a|  then: []", 2, "negate with 'not'"),
    ('- if: "a" == input.a|  then: []', 2, "whole value in one pair of quotes"),
    ("- id: a| set: {x: 1}", 3, "indentation"),
    ("- id: a|    set: {x: 1}", 3, "indentation"),
    ("\t- return: 1", 2, "no tab"),
    ("\xa0\xa0- return: 1", 2, "no-break space"),
    ("- set: {x:1}", 2, "put a space after the ':'"),
    ("- return: {text: Hello, world}", 2, "'world' is read as a key with no value"),
    ("- return: {zip: 01234}", 2, "loses its leading 0"),
    ("- return: +4930123456", 2, "loses its leading +"),
    ("- fail: Order #{{ input.id }} is bad", 2, "starts a comment"),
    ("- fail: Error: {{ input.a }}", 2, "text that holds ': ' must be quoted"),
    ("- return: {{ input.a }}", 2, "starts with {{ must be quoted"),
    ("- return: 1|on:|  schedule: */5 * * * *", 4, "starts with * must be quoted"),
    ("- return: \u201c{{ input.a }}\u201d", 2, "curly quotes"),
    ('- return: "{{ input["a"] }}"', 2, "the expression's own quotes"),
    ('- return: "C:\\Users"', 2, "backslash"),
    ('- return: "abc|- return: 1', 2, "never closed"),
    ("- set: {x: 1|- return: 1", 2, "closing } is missing"),
    ('- return:|    a: 1|    b: "{{ inptu.a }}"', 4, "did you mean 'input'?"),
    ('- return: "{{ secrets.A }}"', 2, "secrets are allowed only"),
    ("- wait: 1 month", 2, "wait: '1 month' is not a duration"),
    ("- wait: 1M", 2, "minutes or months"),
    ("- wait: {until: 20270131}", 2, "until: 20270131 would be read as seconds"),
    ("- python: billing.charge", 2, "python: write it as module:function"),
    ('- if: "{{ input.a }} > 1"|  then: []', 2, "the whole comparison in one {{ }}"),
    ("- while: 1|  do: []", 2, "true or false, not a number"),
    ("- if: input.a|  then:|- fail: x", 3, "indent it, or write [] for none"),
    ("- for: 3|  do: []", 2, "range(3)"),
    ('- emit: {event: e, each: "{{ input.a }}, {{ input.b }}"}', 2, "each: expected a list, not text"),
    ("- notify: {to: [ops@example.com], text: hi}", 2, "not an email address"),
    ('- return: "{{ steps.my-call.body }}"', 2, "write ['my-call'] in place of .my-call"),
    ("- jump: nowhere", 2, "has the id 'nowhere'"),
    ("- break", 2, "only inside a loop"),
    ("- {id: a, return: 1}|- {id: a, return: 2}", 3, "already used on line 2"),
]
BAD_FLOWS = [
    ("# nothing", 1, "the file is empty"),
    ("```yaml|steps: []|```", 1, "Markdown"),
    ("name: 2024|steps: []", 1, "quote it"),
    ("trigger: webhook|steps: []", 1, "did you mean 'on'?"),
    ("on:|webhook: {}|steps: []", 2, "it belongs inside 'on'"),
    ("steps: []|---|steps: []", 3, "a second YAML document"),
    ("steps: []|limits:|  hops: -1", 3, "hops: must be a whole number"),
    ("steps: []|limits: {max_turns: 500}", 2, "it belongs on a loop"),
    ("steps: []|on:|  schedule: {every: 1h}|  overlap: skip", 4, "it belongs inside 'schedule'"),
    ("steps: &a [*a]", 1, "nested more than"),
]


@pytest.mark.parametrize(("text", "line", "message"), BAD_FLOWS + [("steps:|" + t, *rest) for t, *rest in BAD_STEPS])
def test_a_mistake_is_named_with_its_line(text, line, message):
    with pytest.raises(InvalidDocument) as refused:
        load_flow(text.replace("|", "\n") + "\n", "flow")
    [problem] = refused.value.problems
    assert message in problem.message
    assert problem.line == line


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, on, 12:30, 2027-01-31]", ["no", "on", "12:30", "2027-01-31"]),
        ("['01234', 0, 0.5, +5, 12345678901234567890123]", ["01234", 0, 0.5, 5, 12345678901234567890123]),
        ("{a: , b: '', 1: x}", {"a": None, "b": "", "1": "x"}),
        ('{"a":1}', {"a": 1}),
        ("a:|b: text #note|c: text # 1", {"a": None, "b": "text", "c": "text"}),
        ("a: &e|b: *e", {"a": None, "b": None}),
        ("a: &a {x: 1, y: 1}|b: {<<: *a, y: 2}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
        ("\ufeff---\r|a: 5\xa0kg\r|---\r|", {"a": "5\xa0kg"}),
    ],
)
def test_odd_yaml_is_read_as_it_was_meant(text, value):
    assert read_document(decode(text.replace("|", "\n").encode())).value == value


@pytest.mark.parametrize("on", ["webhook", "[webhook]", "{webhook: }", "{webhook: {auth: None}}"])
def test_a_webhook_has_short_spellings_and_a_description_may_be_blank(on):
    assert load_flow(f"description:\non: {on}\nsteps: [return]", "flow").on.webhook


@pytest.mark.parametrize(
    ("parse", "written", "amount"),
    [
        (parse_duration, "1H30M", 5400),
        (parse_duration, "2 days and 1 hour", 176400),
        (parse_size, "10 MB", 10_000_000),
        (parse_size, "256kib", 262144),
        (parse_time, "1701011200", parse_time("2023-11-26 16:06:40+01:00")),
    ],
)
def test_units_are_read_as_people_write_them(parse, written, amount):
    assert parse(written) == amount


def test_milliseconds_since_1970_are_not_taken_for_a_date():
    with pytest.raises(ValueError, match="is not a time"):
        parse_time("1701011200000")


def test_a_member_is_the_same_however_an_accent_is_encoded():
    assert load_settings("members: [{id: zoe\u0308, role: owner}]").members[0].id == "zo\xeb"


def test_every_mistake_in_the_settings_is_listed():
    with pytest.raises(InvalidDocument) as refused:
        load_settings("engine:\n  lease: soon\nlimits:\n  hop: 3\n")
    assert [problem.line for problem in refused.value.problems] == [2, 4]


@pytest.mark.parametrize(
    ("flow", "said"),
    [
        ("steps: [parallel: {a: [AGAIN]}]", "side by side"),
        ("steps: [{for: [1], concurrency: 2, do: [try: [AGAIN]]}]", "side by side"),
        ("steps: [{wait: 1, undo: [AGAIN]}]", "cannot stand in an 'undo'"),
        ("steps: [{AGAIN, undo: [wait: 1]}]", "leaves nothing to undo"),
        ("{batch: {size: 2, within: 1s}, steps: [AGAIN]}", "takes a list"),
    ],
)
def test_continue_as_new_is_refused_where_it_cannot_work(flow, said):
    with pytest.raises(InvalidDocument, match=said):
        load_flow(flow.replace("AGAIN", "continue_as_new: {input: 1}"), "it")


def test_a_file_that_is_one_block_of_text_is_refused():
    with pytest.raises(InvalidDocument) as refused:
        load_flow("|\n  some words\n", "flow")
    assert refused.value.problems[0].line == 1
