"""Helpers for numbers and exact decimals."""

import decimal
import math
from decimal import Decimal
from typing import Any

from .access import ABSENT
from .arithmetic import DECIMAL_DIGITS, EXACT, NUMBERS, ROUNDING, as_decimal
from .problems import Invalid
from .registry import Number, helper
from .work import Work

_MAX_PRECISION = 100
_METHODS = {"common": decimal.ROUND_HALF_UP, "ceil": decimal.ROUND_CEILING, "floor": decimal.ROUND_FLOOR}


def _read_decimal(text: str) -> Decimal:
    number = EXACT.create_decimal(text.strip())
    if not number.is_finite():
        raise ValueError
    return number


def _or_default(default: Any, wanted: str, value: Any) -> Any:
    if default is ABSENT:
        raise Invalid(f"the value cannot be read as {wanted}", value)
    return default


@helper("int", cost=50)
def to_int(work: Work, value: Any, default: Any = ABSENT, base: int = 10) -> Any:
    try:
        if type(value) is str:
            work.spend(len(value) ** 2 // 600)
            try:
                return int(value, base)
            except ValueError:
                if base != 10:
                    raise
                value = _read_decimal(value)  # "42.9" is 42, as in Jinja
        if type(value) is Decimal:
            work.spend(10 * abs(value.adjusted()))
        return int(value)
    except (ValueError, TypeError, ArithmeticError):
        return _or_default(default, "a whole number", value)


@helper("float", cost=50)
def to_float(value: Any, default: Any = ABSENT) -> Any:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (ValueError, TypeError, ArithmeticError):
        pass
    return _or_default(default, "a number", value)


@helper("decimal", cost=100, per_char=4)
def to_decimal(work: Work, value: Any, default: Any = ABSENT) -> Any:
    try:
        if type(value) in NUMBERS:
            work.spend(8 * value.__sizeof__())
            return as_decimal(value)
        if type(value) is str:
            return _read_decimal(value)
    except (ValueError, ArithmeticError):
        pass
    return _or_default(default, f"a decimal of at most {DECIMAL_DIGITS} digits", value)


@helper("bool")
def to_bool(value: Any, default: Any = ABSENT) -> Any:
    word = value.strip().lower() if type(value) is str else value
    if word in (True, "true", "yes", "on", "1"):
        return True
    return False if word in (False, "false", "no", "off", "0") else _or_default(default, "true or false", value)


@helper("abs")
def absolute(value: Number) -> Number:
    return value.copy_abs() if isinstance(value, Decimal) else abs(value)


@helper("round", cost=200)
def rounded(work: Work, value: Number, precision: int = 0, method: str = "common") -> Number:
    if method not in _METHODS:
        raise Invalid("round's method is common, ceil or floor", method)
    if abs(precision) > _MAX_PRECISION:
        raise Invalid(f"round's precision is at most {_MAX_PRECISION}", precision)
    work.spend(4 * value.__sizeof__() + 10 * abs(precision))
    if isinstance(value, int) and precision >= 0:
        return value
    if method == "common" and not isinstance(value, Decimal):
        return round(value, precision)
    result = as_decimal(value).quantize(Decimal(f"1e{-precision}"), _METHODS[method], ROUNDING)
    work.spend(200 + 4 * abs(result.adjusted()))
    return type(value)(result if result else result.copy_abs())


@helper("floor")
def floor(work: Work, value: Number) -> int:
    work.weigh(value)
    return math.floor(value)


@helper("ceil")
def ceil(work: Work, value: Number) -> int:
    work.weigh(value)
    return math.ceil(value)
