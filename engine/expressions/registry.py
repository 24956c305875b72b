"""The tables of helpers, tests and methods: all that an expression can call.

A helper's annotations are its checks: an argument of another kind is refused before the function runs.
"""

import inspect
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from .problems import wrong_kind
from .work import ITEM, Work

Number = int | float | Decimal
Function = TypeVar("Function", bound=Callable[..., Any])

_KINDS = {
    str: "text",
    float: "a number",
    int: "a whole number",
    bool: "a boolean",
    list: "a list",
    dict: "a map",
    datetime: "a time",
}
_SPELLED = frozenset({int, float, Decimal, datetime})  # these pass for text, but not for a list of characters


class Helper:
    """`cost` is paid for each call, and `per_char` for each character of text that goes in."""

    def __init__(self, name: str, function: Callable[..., Any], cost: int = 0, per_char: int = 1) -> None:
        self.name, self.function, self.cost, self.per_char = name, function, cost + 5 * ITEM, per_char
        parameters = list(inspect.signature(function).parameters.values())
        self._takes_work = parameters[0].name == "work"
        parameters = parameters[self._takes_work :]
        self.signature = inspect.Signature(parameters)
        self._kinds = {each.name: _kinds_of(each.annotation) for each in parameters}
        self._positions = {
            index: self._kinds[each.name] for index, each in enumerate(parameters) if each.kind < each.VAR_POSITIONAL
        }

    def call(self, work: Work, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """`args` must be the caller's to give away."""
        units = self.cost
        for index, value in enumerate(args):
            kinds = self._positions.get(index)
            if kinds and type(value) not in kinds:
                args[index] = value = self._convert(work, value, kinds)
            if type(value) is str:
                units += len(value) * self.per_char
        if kwargs:
            kwargs = {name: self._convert(work, value, self._kinds.get(name)) for name, value in kwargs.items()}
            units += sum(2 * ITEM + (len(value) if type(value) is str else 0) for value in kwargs.values())
        work.spend(units)
        result = self.function(work, *args, **kwargs) if self._takes_work else self.function(*args, **kwargs)
        work.left -= result.__sizeof__()  # the next payment notices an overdraft
        return result

    def _convert(self, work: Work, value: Any, kinds: frozenset[type] | None) -> Any:
        if not kinds or type(value) in kinds:
            return value
        if str in kinds and list not in kinds and type(value) in _SPELLED:
            return work.text(value)
        if bool in kinds and type(value) is int:
            return bool(value)
        wanted = [name for kind, name in _KINDS.items() if kind in kinds and not (kind is int and float in kinds)]
        raise wrong_kind(self.name, " or ".join(wanted), value)


def _kinds_of(annotation: Any) -> frozenset[type] | None:
    if annotation is Any:
        return None
    options = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    return frozenset(get_origin(option) or option or NoneType for option in options)


class Table(dict[str, Helper]):
    def __init__(self, noun: str) -> None:
        super().__init__()
        self.noun = noun

    def add(self, names: str, cost: int = 0, per_char: int = 1) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.update((name, Helper(name, function, cost, per_char)) for name in names.split())
            return function

        return register


HELPERS = Table("filter")  # `x | f(y)` and `f(x, y)` are the same call
TESTS = Table("test")
METHODS = Table("method")
helper, test, method = HELPERS.add, TESTS.add, METHODS.add
