"""The tests that follow `is`, and that `select` and `reject` name."""

from datetime import datetime
from types import NoneType
from typing import Any

from . import text
from .access import ABSENT
from .arithmetic import NUMBERS, calculate
from .comparison import COMPARISONS, Compare, contains
from .registry import Number, test
from .work import Work


def _add_kind(names: str, *kinds: type) -> None:
    @test(names, per_char=0)
    def is_kind(value: Any) -> bool:
        return type(value) in kinds


_add_kind("none null None", NoneType)
_add_kind("boolean", bool)
_add_kind("integer", int)
_add_kind("float", float)
_add_kind("number", *NUMBERS)
_add_kind("string", str)
_add_kind("mapping", dict)
_add_kind("list", list)
_add_kind("sequence iterable", list, str, dict)
_add_kind("time", datetime)


def _add_comparison(names: str, compare: Compare) -> None:
    @test(names, per_char=0)
    def holds(work: Work, value: Any, other: Any) -> bool:
        return compare(work, value, other)


_add_comparison("eq equalto ==", COMPARISONS["eq"])
_add_comparison("ne !=", COMPARISONS["ne"])
_add_comparison("lt lessthan <", COMPARISONS["lt"])
_add_comparison("le <=", COMPARISONS["lteq"])
_add_comparison("gt greaterthan >", COMPARISONS["gt"])
_add_comparison("ge >=", COMPARISONS["gteq"])
_add_comparison("in", COMPARISONS["in"])
_add_comparison("contains", contains)
test("startswith")(text.startswith)
test("endswith")(text.endswith)


@test("defined", per_char=0)
def defined(value: Any) -> bool:
    return value is not ABSENT


@test("undefined", per_char=0)
def undefined(value: Any) -> bool:
    return value is ABSENT


@test("true True")
def is_true(value: Any) -> bool:
    return value is True


@test("false False")
def is_false(value: Any) -> bool:
    return value is False


@test("lower")
def is_lower(value: str) -> bool:
    return value.islower()


@test("upper")
def is_upper(value: str) -> bool:
    return value.isupper()


@test("divisibleby", cost=100)
def divisible(work: Work, value: Number, num: Number) -> bool:
    return not calculate(work, "%", value, num)


@test("even", cost=100)
def even(work: Work, value: Number) -> bool:
    return divisible(work, value, 2)


@test("odd", cost=100)
def odd(work: Work, value: Number) -> bool:
    return bool(calculate(work, "%", value, 2) == 1)
