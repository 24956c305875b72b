"""The verdict on an expression or an input does not depend on the machine's speed."""

import itertools
import time

import pytest

from fuseway.engine.data import patterns
from fuseway.engine.data.backtracking import UNBOUNDED, most_steps
from fuseway.engine.data.errors import StepError
from fuseway.engine.data.json_schema import JsonSchema
from fuseway.engine.expressions import compile_expression
from fuseway.engine.expressions.plain_scope import HOST_BUDGET, PlainScope
from fuseway.engine.expressions.work import BUDGET

VERDICTS = [
    (BUDGET, "range(30000) | map('string') | unique | length", True),
    (BUDGET, "('<p>a' * 500) | css('p') | length", True),
    (BUDGET, r"(['ab-12'] * 5000) | select('match', '[a-z]+(-\d+)*$') | length", True),
    (BUDGET, r"('ab 12 ' * 20000) | regex_findall('\d+') | length", True),
    (BUDGET, "(['a' * 10 ** 6] * 999) | map('upper') | length", False),
    (HOST_BUDGET, r"'ada@example.org' | regex_replace('(\w+)@(\w+)', '\2')", True),
    (HOST_BUDGET, "(['a'] * 99) | select('match', 'a') | length", False),
]


def passes(text, budget=BUDGET):
    try:
        compile_expression(text).render(PlainScope({}, 0, budget=budget))
    except StepError:
        return False
    return True


def set_clock(monkeypatch, seconds_a_look):
    clock = itertools.count(1, seconds_a_look).__next__
    monkeypatch.setattr(time, "thread_time", clock)
    monkeypatch.setattr(patterns, "thread_time", clock)


@pytest.mark.parametrize("seconds_a_look", [0, 3600])
def test_a_stopped_clock_and_a_very_slow_machine_give_the_same_verdicts(monkeypatch, seconds_a_look):
    set_clock(monkeypatch, seconds_a_look)
    assert [(budget, text, passes(text, budget)) for budget, text, _ in VERDICTS] == VERDICTS
    assert JsonSchema({"items": {"pattern": r"^\w+$"}}).misfits(["word"] * 1000) == []
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(13)}
    (misfit,) = JsonSchema({"$ref": "#/$defs/d0", "$defs": levels | {"d13": {}}}).misfits(1)
    assert "too much work" in misfit["why"]


def test_patterns_without_a_bound_share_one_clock(monkeypatch):
    set_clock(monkeypatch, 0.4)
    assert [passes(f"(['ab'] * {calls}) | select('match', 'a(?=b)')") for calls in (3, 4)] == [True, False]


@pytest.mark.parametrize(
    "pattern",
    [r"(a|aa)+$", r"^(a+)+$", r"(\w|\d)*x", r"(\w+\s?)*$", r"(a*)*b", r"(?i)(a|A)*b", r"(é|\w)*!", r"(a)\1", "a{e<=1}"],
)
def test_a_pattern_that_can_explode_or_is_not_understood_has_no_bound(pattern):
    assert most_steps(pattern, False, 64, False, True) >= UNBOUNDED


def test_the_bound_grows_with_each_repeat_that_can_take_the_same_characters():
    assert most_steps("a*a*a*a*b", False, 100, True, True) > 100**4 / 24
    assert most_steps("a*b*c*d*e", False, 100, True, True) < 100**2
    assert most_steps("a?" * 30 + "a" * 30, False, 30, True, True) > 2**30


def test_a_timed_call_that_only_waited_is_made_again():
    def held_up(compiled, timeout, concurrent):
        found = compiled.finditer("abab", timeout=timeout)
        time.sleep(0.03)
        return len(list(found))

    assert patterns.Matcher(0.02).run(held_up, "a(?=b)", False, "abab") == 2
