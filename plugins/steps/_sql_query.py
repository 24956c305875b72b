"""Finds a query's parameters and its kind of statement. SQLAlchemy's `text` would misread `':x'` and `:x::int`."""

from collections.abc import Container
from dataclasses import dataclass
from functools import lru_cache

import regex

from ...plugin import Error

_STANDARD = r"""'[^']*'|"[^"]*"|--[^\n]*"""
_OPAQUE = {
    "sqlite": rf"{_STANDARD}|`[^`]*`|\[[^\]]*\]|/\*.*?(?:\*/|\Z)",
    "postgresql": rf"e'(?:[^'\\]|\\.|'')*+'|{_STANDARD}|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)"
    r"|(?P<comment>/\*(?:(?&comment)|(?!\*/).)*+\*/)",
    "mysql": r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*`|(?:--(?=\s)|#)[^\n]*|/\*.*?\*/""",
}
KINDS = tuple(_OPAQUE)
_NAME = r"[^\W\d]\w*+"
_TOKENS = (
    rf"(?P<not_in>not\s+)?in\s*(?:\(\s*:(?P<among>{_NAME})\s*\)|(?<=\s):(?P<among>{_NAME}))"
    rf"|(?<=\b(?:any|all)\s*\(\s*):(?P<array>{_NAME})|(?<![:\w]):(?P<array>{_NAME})(?=::\w+\[\])"
    rf"|(?<=\bcast\s*\(\s*):(?P<text>{_NAME})(?=\s+as\s+char\b)"
    rf"|(?<![:\w]):(?P<value>{_NAME})|(?P<word>\w[\w$]*)|(?P<mark>[();])"
)
_READS = {"select", "values", "table"}
_WRITES = {"insert", "update", "delete", "merge", "replace"}
_ENDS_TRANSACTION = {"begin", "start", "commit", "end", "rollback", "abort"}
_COMMITS_IN_MYSQL = {"create", "alter", "drop", "truncate", "rename", "grant", "revoke", "lock", "analyze", "optimize"}


@dataclass(frozen=True)
class Parameter:
    name: str
    use: str
    """`value`; `among` or `not_among` for a whole `IN (:name)`; `array` in `ANY(…)` or a cast; `text` in a CAST."""


@dataclass(frozen=True)
class Query:
    parts: tuple[str | Parameter, ...]
    reads: bool
    gives_rows: bool

    def require(self, given: Container[str], where: str = "'params'") -> None:
        for part in self.parts:
            if isinstance(part, Parameter) and part.name not in given:
                raise Error("invalid_value", f"the query has :{part.name}, but {where} has no '{part.name}'")


@lru_cache(maxsize=256)
def read_query(text: str, kind: str, once: bool) -> Query:
    parts: list[str | Parameter] = []
    outer: list[str] = []  # the words and marks outside all brackets
    depth = end = 0
    for token in regex.finditer(f"{_OPAQUE[kind]}|{_TOKENS}", text, regex.IGNORECASE | regex.DOTALL):
        if use := next((use for use in ("among", "array", "text", "value") if token[use]), None):
            parts += [text[end : token.start()], Parameter(token[use], "not_among" if token["not_in"] else use)]
            end = token.end()
        elif word := token["word"] or token["mark"]:
            outer += [] if depth else [word.lower()]
            depth += (word == "(") - (word == ")")
    while outer[-1:] == [";"]:
        outer.pop()
    if not outer:
        raise Error("invalid_value", "the query holds no statement")
    verb = next((word for word in outer if word in _READS | _WRITES), "") if outer[0] == "with" else outer[0]
    if verb in _ENDS_TRANSACTION:
        raise Error("invalid_value", f"a step is one transaction already, so leave out {verb.upper()}")
    if ";" in outer and not (verb == "create" and "begin" in outer):  # a trigger's body has its own
        raise Error("invalid_value", "a query is one statement; list several under 'statements'")
    if once and kind == "mysql" and verb in _COMMITS_IN_MYSQL:
        raise Error("invalid_value", f"MySQL commits at {verb.upper()}, so it cannot be in a step with 'once'")
    reads = verb in (*_READS, "(") and "into" not in outer
    return Query((*parts, text[end:]), reads, reads or (verb in _WRITES and "returning" in outer))
