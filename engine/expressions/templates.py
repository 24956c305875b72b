"""Templates: values and text with expressions in them, and the place where failures become step errors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..data.values import InvalidValue, Json, as_text, kind_of, to_value
from .compiler import Compiler
from .library import helpers_in
from .problems import FAILURES, ExpressionError, Invalid, invalid_value, shorten
from .scope import Scope
from .syntax import Parsed, parse, refuse_statements, split
from .work import Evaluate, Work

_SMALL = 2**15
_SCALARS = frozenset({str, int, float, bool, type(None)})
Finish = Callable[[Work, Any], Any]
"""Turns an expression's result into what its place needs, or raises Invalid."""


@dataclass(frozen=True, slots=True)
class Template:
    render: Callable[[Scope], Json] = field(repr=False, compare=False)
    source: Json
    reads: frozenset[tuple[str, ...]]
    """The first two parts of each path that is read, as far as they are constant."""
    constant: bool
    needs: frozenset[tuple[str, ...]] = frozenset()
    """Those of `reads` that are read with no default."""
    helpers: frozenset[str] = frozenset()


class Builder:
    """Compiles the parts of one template. They share one budget when it is rendered."""

    def __init__(self, source: Json) -> None:
        self.source = source
        self.reads: set[tuple[str, ...]] = set()
        self.needs: set[tuple[str, ...]] = set()
        self.helpers: set[str] = set()
        self.constant = True
        try:
            self.plain = to_value(source)
        except InvalidValue as error:
            raise ExpressionError(str(error)) from None

    def template(self, evaluate: Evaluate) -> Template:
        def render(scope: Scope) -> Json:
            try:
                return evaluate(Work(scope))
            except FAILURES as error:  # the parts were fine, and the whole is too large or too deep
                raise invalid_value(as_text(self.plain), error) from None

        return Template(
            render, self.source, frozenset(self.reads), self.constant, frozenset(self.needs), frozenset(self.helpers)
        )

    def expression(self, parsed: Parsed, finish: Finish) -> Evaluate:
        compiler = Compiler()
        try:
            evaluate = compiler.compile(parsed.tree)
        except ExpressionError as error:
            raise ExpressionError(f"in `{shorten(parsed.written)}`: {error}") from None
        self.reads |= compiler.reads
        self.needs |= compiler.needs
        self.helpers |= helpers_in(parsed.tree)
        self.constant = False
        written, private = parsed.written, compiler.reads_secret

        def run(work: Work) -> Any:
            try:
                value = evaluate(work)
                result = finish(work, value)
                if private:
                    for text in dict.fromkeys((work.text(value), work.text(result))):
                        work.scope.conceal(text)
                return result
            except FAILURES as error:
                raise invalid_value(written, error, private=private) from None

        return run

    def text(self, pieces: list[str | Parsed], finish: Finish = Work.text) -> Evaluate:
        if all(isinstance(piece, str) for piece in pieces):
            literal = "".join(map(str, pieces))
            return lambda work: literal
        parts = [piece if isinstance(piece, str) else self.expression(piece, finish) for piece in pieces]
        return lambda work: work.join([part if isinstance(part, str) else part(work) for part in parts])

    def string(self, text: str, finish: Finish) -> Evaluate:
        """`finish` applies if the string is exactly one expression."""
        pieces = split(text)
        only = _only_expression(pieces)
        return self.expression(only, finish) if only else self.text(pieces)

    def value(self, value: Json) -> Evaluate:
        if isinstance(value, str):
            return self.string(value, _as_json)
        build = self._nested(value, ())

        def checked(work: Work) -> Json:
            built = build(work)
            return built if work.unchecked < _SMALL else to_value(built)  # checks the whole, and copies it once

        return checked

    def _nested(self, value: Json, path: tuple[str | int, ...], finish: Finish | None = None) -> Evaluate:
        if isinstance(value, list):
            items = [self._nested(item, (*path, index)) for index, item in enumerate(value)]
            return lambda work: [item(work) for item in items]
        if isinstance(value, dict) and not any("{" in key for key in value):
            parts = [(key, self._nested(part, (*path, key))) for key, part in value.items()]
            return lambda work: {key: part(work) for key, part in parts}
        if isinstance(value, dict):
            pairs = [
                (self._nested(key, (*path, key), Work.text), self._nested(part, (*path, key)))
                for key, part in value.items()
            ]
            return lambda work: _map_of(work, pairs)
        if not isinstance(value, str):
            return lambda work: value
        try:
            return self.string(value, finish or _weighed)
        except ExpressionError as error:
            raise ExpressionError(str(error), path) from None


def _only_expression(pieces: list[str | Parsed]) -> Parsed | None:
    solid = [piece for piece in pieces if not (isinstance(piece, str) and piece.isspace())]
    return solid[0] if len(solid) == 1 and isinstance(solid[0], Parsed) else None


def _map_of(work: Work, pairs: list[tuple[Evaluate, Evaluate]]) -> dict[str, Any]:
    work.unchecked += _SMALL
    result = {key(work): part(work) for key, part in pairs}
    if len(result) < len(pairs):
        raise Invalid("two keys of a map came out the same")
    return result


def _is_plain(value: Any) -> bool:
    kind = type(value)
    return kind is str or kind is float or kind is bool or value is None or (kind is int and value.bit_length() < 999)


def _weighed(work: Work, value: Any) -> Any:
    if type(value) is str:
        work.unchecked += len(value)
    elif not _is_plain(value):
        work.weigh(value)
        work.unchecked += _SMALL
    return value


def _as_json(work: Work, value: Any) -> Json:
    if _is_plain(value):
        return value
    left = work.left
    work.weigh(value)
    if type(value) is dict and left - work.left < _SMALL and _SCALARS.issuperset(map(type, value.values())):
        return value.copy()
    return to_value(value)


def _as_boolean(work: Work, value: Any) -> bool:
    if type(value) is not bool:
        advice = "compare it, as in `x > 0`, `x != ''` or `x is defined`, with the whole comparison in one {{ }}"
        raise Invalid(f"a condition must give true or false, not {kind_of(value)}; {advice}", value)
    return value


def _is_bare(value: Json) -> bool:
    return isinstance(value, str) and "{{" not in value


def _parse_bare(text: str) -> Parsed:
    if text.lstrip().startswith("{%"):
        refuse_statements(text)
    return parse(text)


def compile_value(value: Json) -> Template:
    """Any JSON value, with templates in its strings and keys."""
    builder = Builder(value)
    return builder.template(builder.value(builder.plain))


def compile_text(value: Json) -> Template:
    """As compile_value, spelled as text."""
    builder = Builder(value)
    if isinstance(value, str):
        return builder.template(builder.string(builder.plain, Work.text))
    evaluate = builder.value(builder.plain)
    return builder.template(lambda work: as_text(evaluate(work)))


def compile_expression(value: Json) -> Template:
    """As compile_value, but a string may omit the braces."""
    if not _is_bare(value):
        return compile_value(value)
    builder = Builder(value)
    return builder.template(builder.expression(_parse_bare(builder.plain), _as_json))


def _whole_expression(value: Json) -> Parsed | None:
    """None unless the value is one expression, with or without braces."""
    if not isinstance(value, str):
        return None
    return _parse_bare(value) if _is_bare(value) else _only_expression(split(value))


def compile_condition(value: Json) -> Template:
    """A boolean, or one expression that must give one."""
    if type(value) is bool:
        return compile_value(value)
    builder = Builder(value)
    if not (parsed := _whole_expression(builder.plain)):
        advice = "write the whole comparison in one {{ }}, or with no braces"
        raise ExpressionError(f"a condition must give true or false, not {kind_of(value)}; {advice}")
    return builder.template(builder.expression(parsed, _as_boolean))


def compile_list(value: Json) -> Template:
    """A list, or one expression. What that gives is for the caller to check."""
    if not isinstance(value, list) and not _whole_expression(value):
        advice = "write a list, or one expression such as input.items or range(3)"
        raise ExpressionError(f"expected a list, not {kind_of(value)}; {advice}")
    return compile_expression(value)
