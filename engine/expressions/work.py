"""One evaluation: its scope, and the budget that bounds its time and memory.

A unit stands for a byte that is made or about 4 ns of work. Whatever can grow pays before it does.
"""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from ..data.patterns import Matcher
from ..data.values import MAX_VALUE_SIZE, as_text, to_value
from .problems import Invalid
from .scope import Scope

BUDGET = 160_000_000
_LEAST_MATCHING_S, _MATCHING_S_PER_UNIT, _MOST_MATCHING_S = 0.02, 16e-9, 1.0
ITEM = 40  # one turn of a light Python loop


class Work:
    __slots__ = ("_matcher", "left", "scope", "unchecked")

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.left = scope.budget
        self.unchecked = 0
        """The bytes of text that were put into a list or a map. Any other part that may not be JSON counts as many."""

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            self.check_budget()

    def check_budget(self) -> None:
        if self.left < 0:
            where, instead = ("", "a python step") if self.is_in_a_run else (" outside a run", "a step")
            raise Invalid(
                f"it needs more time or memory than an expression may use{where}; {instead} can do heavy work"
            )

    @property
    def is_in_a_run(self) -> bool:
        return self.scope.budget >= BUDGET

    @property
    def matcher(self) -> Matcher:
        if not hasattr(self, "_matcher"):  # most evaluations need none
            self._matcher = Matcher(min(_LEAST_MATCHING_S + _MATCHING_S_PER_UNIT * self.scope.budget, _MOST_MATCHING_S))
        return self._matcher

    def reserve_text(self, length: int) -> None:
        if length > MAX_VALUE_SIZE:
            raise Invalid(f"the text would be larger than {MAX_VALUE_SIZE >> 20}MiB")
        self.spend(2 * max(length, 0))

    def join(self, parts: list[str], separator: str = "") -> str:
        self.reserve_text(length := sum(map(len, parts)) + len(separator) * (len(parts) - 1))
        self.unchecked += length
        return separator.join(parts)

    def weigh(self, value: Any) -> None:
        """Pays for visiting all of `value`, which sharing can make far larger than the memory that it holds."""
        pending = [(value,)]
        while pending:
            parts = pending.pop()
            units = ITEM * (len(parts) + 2)
            for part in parts:
                kind = type(part)
                if kind is str:
                    units += len(part)
                elif kind is dict:
                    pending.append(part.values())
                    self.spend(ITEM * len(part) + sum(map(len, part)))
                elif kind is list:
                    pending.append(part)
                elif kind is int:
                    units += part.bit_length() ** 2 // 5000 + part.bit_length() // 8  # spelling it is quadratic
                elif kind is float:
                    units += 2 * ITEM
                elif kind is Decimal:
                    units += 8 * ITEM + 8 * abs(part.adjusted()) + part.__sizeof__()
                elif kind is datetime:
                    units += 12 * ITEM
            self.spend(units)

    def text(self, value: Any) -> str:
        """Text stays as it is; a decimal or time becomes its text; anything else is spelled as JSON."""
        if type(value) is str:
            return value
        if type(value) is int and value.bit_length() < 64:
            return str(value)
        self.spend(10 * ITEM)
        self.weigh(value)
        text = as_text(to_value(value))
        self.reserve_text(len(text))
        return text


Evaluate = Callable[[Work], Any]
