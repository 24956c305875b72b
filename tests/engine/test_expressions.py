import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuseway.engine.data.errors import StepError
from fuseway.engine.data.values import to_value
from fuseway.engine.expressions import (
    ExpressionError,
    compile_condition,
    compile_expression,
    compile_text,
    compile_topic,
    compile_url,
    compile_value,
)
from fuseway.engine.expressions.registry import HELPERS, METHODS, TESTS
from fuseway.engine.expressions.work import BUDGET
from support.exhausting import EXHAUSTING

INPUT = {
    "n": 5,
    "name": "Ada Lovelace",
    "none": None,
    "items": [{"sku": "b", "qty": 2, "price": 0.1}, {"sku": "A", "qty": 1, "price": 0.2, "gift": True}],
    "map": {"b": 1, "a": 2},
    "at": "2027-03-27T12:00:00Z",
    "braces": "{{ 1 + 1 }}",
}


class Scope:
    budget = BUDGET

    def __init__(self, **names):
        self.names = {"input": copy.deepcopy(INPUT), **names}
        self.concealed = []

    def now(self):
        return 1800000000.0  # Friday 2027-01-15T08:00:00Z

    def uuid(self):
        return "an-id"

    def secret(self, name):
        return {"PAY": "s3cr/t"}.get(name)

    def conceal(self, text):
        self.concealed.append(text)


def evaluate(text, /, **names):
    return compile_expression(text).render(Scope(**names))


def failure(template, **names):
    with pytest.raises(StepError) as caught:
        template.render(Scope(**names))
    return caught.value.error


# fmt: off
RESULTS = {
    "input.n * 9 / 5 + 32": 41.0, "2 ** 3 ** 2": 512, "10 ** 30 + 1": 10**30 + 1, "-7 // 2": -4, "-input.n": -5,
    "[true, false, null, none]": [True, False, None, None], "(1, 2)": [1, 2], "{1: {'a': 2}}[1]": {"a": 2},
    "'a' ~ 1 ~ null ~ [true]": "a1null[true]", "1 < input.n <= 5": True, "true == 1": False, "[1] == [1.0]": True,
    "'a' in input.map": True, "1 in [true]": False, "[1, 2] < [1, 3]": True, "input.none or 'x'": "x",
    "'a' if input.n else 'b'": "a", "'a' if false": "", "input.name[:3]": "Ada", "input.items[-1].sku": "A",
    "input.items.0.qty": 2, "input.braces": "{{ 1 + 1 }}", "input.map.items()": [["b", 1], ["a", 2]],
    "input.x.y[0] | default(1)": 1, "input.x | d(input.y) | d(2)": 2, "input.n | d(input.x)": 5,
    "input.none | d(1)": None, "input.none | d(1, true)": 1, "([] | first).a | d(3)": 3, "nope.a is defined": False,
    "input.none.a is undefined": True, "secrets.NO is defined": False, "input.map.get('z', 0)": 0,
    "input.name.split()[1].lower()": "lovelace", "input.name.startswith(('x', 'Ada'))": True,
    "'-'.join([1, 2])": "1-2", "\"it's a-b\" | title": "It's A-B", "' a ' | trim | upper": "A",
    "'aaa' | replace('a', 'b', 2)": "bba", "'foo bar baz qux' | truncate(9)": "foo...", "7 | zfill(3)": "007",
    "'a\\r\\nb\\n' | lines": ["a", "b"], "'<a&>' | e": "&lt;a&amp;&gt;", "'a\\nb' | indent(2)": "a\n  b",
    "'%s: %05.1f%%' | format(true, 2.25)": "true: 002.2%", "'%d-%s' % (1, 'a')": "1-a",
    "'%(a)s' | format(a=1)": "1", "'%.2f' % decimal('2.675')": "2.68", "'yes' | bool": True,
    "'42.9' | int": 42, "'x' | int(0)": 0, "'ff' | int(base=16)": 255, "'1.5' | float": 1.5, "-3 | abs": 3,
    "2.55 | round(1, 'floor')": 2.5, "42.55 | round": 43.0, "ceil(1.2)": 2, "max(1, 3)": 3, "['b', 'A'] | min": "A",
    "decimal('19.99') * 3": "59.97", "decimal('0.1') + 0.2": "0.3", "decimal('0.1') == 0.1": True,
    "decimal('2.665') | round(2)": "2.67", "decimal(1) / 4": "0.25", "decimal(-7) % 2": "1",
    "decimal(10 ** 40) + 1": str(10**40 + 1), "input.items | map(attribute='price') | map('decimal') | sum": "0.3",
    "input.items | sum(attribute='qty')": 3, "input.items | sort(attribute='sku') | join(',', 'sku')": "A,b",
    "input.items | selectattr('gift', 'defined') | length": 1, "(input.items | max(attribute='qty')).sku": "b",
    "input.items | rejectattr('qty', '>', 1) | map(attribute='sku')": ["A"], "range(5) | select('odd')": [1, 3],
    "input.items | map(attribute='gift', default=false)": [False, True], "[[' a']] | map('map', 'trim')": [["a"]],
    "[{'k': 1}, {'k': 1}] | groupby('k')": [{"grouper": 1, "list": [{"k": 1}, {"k": 1}]}],
    "[1, 1.0, true, 'a', 'A', [1], [1]] | unique": [1, True, "a", [1]], "range(3) | batch(2, 0)": [[0, 1], [2, 0]],
    "[1, [2, [3]]] | flatten": [1, 2, 3], "input.map | dictsort": [["a", 2], ["b", 1]], "'ab' | reverse": "ba",
    "merge({'a': {'x': 1}}, {'a': {'y': 2}}, recursive=true)": {"a": {"x": 1, "y": 2}},
    "dict(zip(['a'], [1]), b=2)": {"a": 1, "b": 2}, "keys(input.map)": ["b", "a"], "input.map | values": [1, 2],
    "uuid()": "an-id", "now()": "2027-01-15T08:00:00.000Z", "now() - duration('1h')": "2027-01-15T07:00:00.000Z",
    "[now().year, now() | weekday, now().date()]": [2027, 4, "2027-01-15"], "now() | epoch": 1800000000,
    "now() < input.at": True, "now() == '2027-01-15T09:00:00+01:00'": True, "now() - '2027-01-15T07:59:00Z'": 60,
    "(input.at | timezone('Europe/Berlin')) + duration('1d')": "2027-03-28T14:00:00.000+02:00",
    "input.at | strftime('%d.%m.%Y')": "27.03.2027", "time(0)": "1970-01-01T00:00:00.000Z",
    "'1.7.2027' | time('%d.%m.%Y', 'Europe/Berlin')": "2027-07-01T00:00:00.000+02:00",
    "{'a': decimal('1.0')} | tojson": '{"a":"1.0"}', "[1] | tojson(2)": "[\n  1\n]", "'[1]' | fromjson": [1],
    "'\\ufeffa;b\\r\\n\\r\\n1;\"x;y\"\\r\\n;\\r\\n' | fromcsv(';')": [{"a": "1", "b": "x;y"}],
    "[{'a': '=1+1', 'b': -2}, {'a': '-2.5', 'c': null}] | tocsv": "a,b,c\r\n'=1+1,-2,\r\n-2.5,,\r\n",
    "input.map | tojson(sort_keys=true)": '{"a":2,"b":1}', "5 | urlencode": "5",
    "'é' | b64encode": "w6k=", "'w6k' | b64decode": "é", "{'a': 'x y', 'b': [1, 2]} | urlencode": "a=x+y&b=1&b=2",
    "md5('')": "d41d8cd98f00b204e9800998ecf8427e", "('' | sha256)[:8]": "e3b0c442", "hmac('', '')[:8]": "b613679a",
    r"'a12' | regex_search('\d+')": "12", "'a' | regex_search('b')": None, "'ab' is match('b')": False,
    r"'a b' | regex_replace('\b(\w) (?P<x>\w)', '\g<x>\1')": "ba", "['ab', 'c'] | select('search', 'b')": ["ab"],
    r"'a1 b2' | regex_findall('(\w)(\d)')": [["a", "1"], ["b", "2"]], "'a, b' | regex_split(', *')": ["a", "b"],
}
INVALID = [
    "'5' > 1", "'5' + 1", "'5' % 2", "1 / 0", "decimal(0) / 0", "true + 1", "-'a'", "1e308 * 10", "(-1) ** 0.5",
    "'nan' | float", "'abc' | int", "null | int", "decimal('NaN')", "5 | length", "null | upper", "[1, 'a'] | sort",
    "['1'] | sum", "1 in 'a'", "input.items[0.5]", "now() > 'soon'", "now() | timezone('Mars')", "duration('x')",
    "'{' | fromjson", "'a,a' | fromcsv", "'a,b\\n1' | fromcsv", "'a\\n\"1' | fromcsv", "'/w==' | b64decode",
    "'a' | regex_search('(' ~ '')", "'a' | regex_search('a', 2)", "'%s %s' % 1", "time('9999-12-31') + 1e9",
]
# fmt: on


@pytest.mark.parametrize(("text", "expected"), RESULTS.items())
def test_an_expression_gives_its_value_and_changes_nothing(text, expected):
    scope = Scope()
    assert repr(compile_expression(text).render(scope)) == repr(expected)
    assert scope.names["input"] == INPUT


@pytest.mark.parametrize("text", INVALID + EXHAUSTING)
def test_a_wrong_value_or_too_much_work_fails_the_step(text):
    error = failure(compile_expression(text))
    assert error["code"] == "invalid_value"
    assert text in error["message"]
    assert len(error["message"]) < 300


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("input.user.email", "input.user.email"),
        ("input.items[9]", "input.items[9]"),
        ("input.map[input.name]", "input.map[input.name]"),
        ("input.map.items", "input.map.items"),
        ("input.name.__class__", "input.name.__class__"),
        ("now().tzinfo", "now().tzinfo"),
        ("not nope", "nope"),
        ("(input.x + 1) | default(0)", "input.x"),
        ("input.items | map(attribute='gift')", "input.items[0].gift"),
        ("input.items | select('none') | first", "input.items | select | first"),
    ],
)
def test_an_absent_value_is_named(text, path):
    error = failure(compile_expression(text))
    assert (error["code"], error["fields"][0]["field"]) == ("missing_value", path)
    assert path in error["message"]


@pytest.mark.parametrize(
    "text",
    [
        "rows | selectattr('qty', 'gt', 1) | map(attribute='qty') | sum",
        "rows | sort(attribute='sku')",
        "rows | groupby('qty') | length",
        "rows | map(attribute='sku') | map('upper') | unique | join(',')",
        "rows | map(attribute='qty') | map('decimal') | sum",
        "rows[:10000] | map(attribute='sku') | select('match', 's1') | length",
        "rows | tojson | fromjson | length",
        "rows | tocsv | fromcsv | length",
        "text | upper | replace('A', 'b') | b64encode | sha256",
        "text | split | length",
        "text | urlencode",
        "text | regex_replace('z+', '')",
        "(big + 1) | string | length",
    ],
)
def test_ordinary_work_on_large_values_is_allowed(text):
    rows = [{"sku": f"s{index}", "qty": index % 7} for index in range(100_000)]
    assert evaluate(text, rows=rows, text="a longer phrase " * 2**18, big=10**250_000)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (" {{ input.n }}\n", 5),
        ("{{ 1 }}{{ 2 }}", "12"),
        ("a\r\n{{ input.map }} {{ null }}\n", 'a\r\n{"b":1,"a":2} null\n'),
        ("{# 100{% {{ '}}' }} }}", "{# 100{% }} }}"),
        ("{{ {'a': {'b': 1}}}}", {"a": {"b": 1}}),
        ("a {{- 1 -}} b {{-1}}", "a1b -1"),
        ({"k{{ input.n }}": ["{{ decimal(1) }}", 2], "{{ 1 }}": ""}, {"k5": ["1", 2], "1": ""}),
    ],
)
def test_a_template_gives_a_value_or_text(source, expected):
    assert compile_value(source).render(Scope()) == expected


def test_text_is_always_text():
    assert [compile_text(source).render(Scope()) for source in ("{{ 1 }}", ["{{ 1 }}"], None)] == ["1", "[1]", "null"]


def test_a_result_is_a_copy_and_stays_within_the_depth_limit():
    scope = Scope()
    assert compile_value("{{ input }}").render(scope) is not scope.names["input"]
    deep = []
    for _ in range(99):
        deep = [deep]
    assert failure(compile_value(["{{ deep }}"]), deep=deep)["code"] == "invalid_value"


@pytest.mark.parametrize("source", ["input.n", "{{ input.name }}"])
def test_a_condition_must_give_a_boolean(source):
    assert "true or false" in failure(compile_condition(source))["message"]


@pytest.mark.parametrize("source", ["{{ input.n }} > 1", "{{ input.a }}{{ input.b }}", 1, None, [True]])
def test_a_condition_that_can_never_give_a_boolean_does_not_compile(source):
    with pytest.raises(ExpressionError, match="true or false"):
        compile_condition(source)


@pytest.mark.parametrize("source", ["input.n > 1", "{{ input.n > 1 }}\n", True])
def test_a_condition_may_omit_the_braces(source):
    assert compile_condition(source).render(Scope()) is True


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ a | lenght }}", "did you mean 'length'"),
        ("{{ a is defnied }}", "did you mean 'defined'"),
        ("{{ a | map('uper') }}", "did you mean 'upper'"),
        ("{{ a | map(a) }}", "in quotes"),
        ("{{ open('x') }}", "no function"),
        ("{{ a.pop() }}", "no method"),
        ("{{ a['x']() }}", "named function"),
        ("{{ a | replace('x') }}", "wrong arguments"),
        ("{{ a is match('(') }}", "not valid"),
        ("{{ a && b }}", "write and"),
        ("{{ a b }}", "unexpected 'b'"),
        ("{{ a", "no closing"),
        ("{{ }}", "empty"),
        ("{{ 1e999 }}", "not a JSON number"),
        ("{% if a %}b{% endif %}", "steps"),
        ("{{ secrets }}", "by its name"),
        ("{{ secrets[a] }}", "by its name"),
        ("{{ secrets.get('A') }}", "by its name"),
        ("{{ " + "(" * 99 + "1" + ")" * 99 + " }}", "too deep"),
        ("{{ " + "-" * 5000 + "1 }}", "too deep"),
        ("{{ a" + ".a" * 2000 + " }}", "too deep"),
        ("{{ " + "a" * 20000 + " }}", "longer"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_found_at_deploy_with_its_place(source, message):
    with pytest.raises(ExpressionError, match=message) as caught:
        compile_value({"a": [0, source]})
    assert caught.value.path == ("a", 1)


def test_a_template_knows_what_it_reads():
    template = compile_value(["{{ steps['call'].body ~ vars[item] ~ now() ~ null }}", "{{ secrets.PAY.upper() }}"])
    assert template.reads == {("steps", "call"), ("vars",), ("item",), ("secrets", "PAY")}
    assert not template.constant
    assert compile_value({"a": ["text"]}).constant


@pytest.mark.parametrize(
    ("build", "source", "value", "expected"),
    [
        (
            compile_url,
            "{{ 'http://h/a' }}/{{ x }}?q={{ x }}",
            "a/b?&é",
            "http://h/a/a%2Fb%3F%26%C3%A9?q=a%2Fb%3F%26%C3%A9",
        ),
        (compile_url, "http://h/{{ x }}.json?q=/{{ x }}", "", "http://h/.json?q=/"),
        (compile_url, "http://h/{{ x }}", "%2e", "http://h/%252e"),
        (compile_url, "http://h/{{ x }}/b", "..", None),
        (compile_url, "http://h/{{ x }}{{ x }}", ".", None),
        (compile_url, "http://h/{{ x }}?q", "", None),
        (compile_url, "{{ x }}/a", None, None),
        (compile_topic, "d/{{ x }}/c", 7, "d/7/c"),
        *[(compile_topic, "d/{{ x }}", value, None) for value in ("a/b", "+", "#", "\0", "")],
    ],
)
def test_data_cannot_change_the_shape_of_an_address(build, source, value, expected):
    if expected is None:
        assert failure(build(source), x=value)["code"] == "invalid_value"
    else:
        assert build(source).render(Scope(x=value)) == expected


def test_what_is_made_from_a_secret_is_concealed():
    scope = Scope()
    compile_url("http://h/{{ secrets.PAY | upper }}/{{ input.n }}").render(scope)
    assert scope.concealed == ["S3CR/T", "S3CR%2FT"]


@pytest.mark.parametrize(
    "use", ["int", "time", "duration", "b64decode", "fromjson", "abs", "list | map(attribute=secrets.PAY)"]
)
def test_an_error_does_not_quote_a_secret(use):
    assert "s3cr" not in str(failure(compile_expression(f"secrets.PAY | {use}")))


def test_a_secret_that_is_not_set_names_its_variable():
    error = failure(compile_text("{{ secrets.NO }}"))
    assert (error["code"], error["details"]) == ("missing_value", {"secret": "NO"})
    assert "FUSEWAY_SECRET_NO" in error["message"]


OPERANDS = st.sampled_from([
    "null", "true", "0", "-1", "2", "1.5", "1e308", "10**400", "''", "'a'", "'%s'", "'sku'", "'upper'", "'odd'", "[]",
    "[1, 'a']", "[[1, 2]]", "[[1], ['a']]", "{}", "input.map", "input.items", "input.at", "input.x", "now()",
    "decimal('1.5')", "decimal('1e999')",
]).map("({})".format)  # fmt: skip


@settings(max_examples=1500, deadline=None, derandomize=True, database=None)
@given(
    OPERANDS,
    st.sampled_from(
        [f" | {name}" for name in HELPERS]
        + [f" is {name}" for name in TESTS]
        + [f".{name}" for name in METHODS]
        + [f" {sign} " for sign in ("+", "-", "*", "/", "//", "%", "**", "~", "<", "==", "in")]
    ),
    st.lists(OPERANDS, max_size=3),
)
def test_any_call_gives_json_or_a_clean_error(subject, call, args):
    try:
        result = evaluate(f"{subject}{call}({', '.join(args)})")
    except (ExpressionError, StepError):
        return
    assert to_value(result) == result
