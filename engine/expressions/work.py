"""One evaluation: its scope, and the budget that bounds its time and memory.

A unit stands for a byte that is made or about 4 ns of work. Whatever can grow pays before it does.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from time import thread_time
from typing import Any

from ..data.values import MAX_VALUE_SIZE, as_text, to_value
from .problems import Invalid
from .scope import Scope

BUDGET = 160_000_000
UNITS_PER_SECOND = 250_000_000
_UNITS_BETWEEN_LOOKS = 500_000
_LEAST_CPU_S, _MOST_CPU_S = 0.02, 0.7
ITEM = 40  # one turn of a light Python loop


class Work:
    __slots__ = ("_give_up_at", "_look_at", "left", "scope", "unchecked")

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.left, self._look_at, self._give_up_at = scope.budget, 0, 0.0
        self.unchecked = 0
        """The bytes of text that were put into a list or a map. Any other part that may not be JSON counts as many."""
        if self.left > _UNITS_BETWEEN_LOOKS:
            self._look_at = self.left - _UNITS_BETWEEN_LOOKS

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < self._look_at:
            self._look_at = max(self.left - _UNITS_BETWEEN_LOOKS, 0)
            self.check_time()

    def check_time(self) -> None:
        if self.left < 0 or self.seconds_left() < 0:
            where, instead = ("", "a python step") if self.is_in_a_run else (" outside a run", "a step")
            raise Invalid(
                f"it needs more time or memory than an expression may use{where}; {instead} can do heavy work"
            )

    @property
    def is_in_a_run(self) -> bool:
        return self.scope.budget >= BUDGET

    def seconds_left(self) -> float:
        """Units only estimate time, and a slow machine would take seconds over them."""
        now = thread_time()
        if not self._give_up_at:
            small_s = _LEAST_CPU_S + 4 * self.scope.budget / UNITS_PER_SECOND
            self._give_up_at = now + (_MOST_CPU_S if self.is_in_a_run else small_s)
        return self._give_up_at - now

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For what only a process's first evaluation does, which must not fail where the second would pass."""
        left_s = self.seconds_left()
        yield
        self._give_up_at = thread_time() + left_s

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
