"""Writes a new value as YAML."""

import json
import re

from ..data.values import Json

_PLAIN = re.compile(r"[^\W\d][\w./@ -]*(?::[\w/][\w./@-]*)*(?<! )|\d+(?:ms|s|m|h|d)")
_WORDS = ("true", "false", "null")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]")


def inline(value: Json) -> str:
    """On one line, and safe inside brackets."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _WORDS:
        return value
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def is_nested(value: Json) -> bool:
    """Whether it reads better on lines of its own."""
    return bool(value) if isinstance(value, dict) else isinstance(value, list) and any(map(is_nested, value))


def block(value: Json) -> list[str]:
    if not is_nested(value):
        return [inline(value)]
    if isinstance(value, list):
        return [line for one in value for line in item(one)]
    lines = []
    for key, one in value.items():
        lines += [f"{inline(key)}:", *indented(block(one), 2)] if is_nested(one) else [f"{inline(key)}: {inline(one)}"]
    return lines


def item(value: Json) -> list[str]:
    first, *rest = block(value)
    return [f"- {first}", *indented(rest, 2)]


def indented(lines: list[str], by: int) -> list[str]:
    return [" " * by + line if line else line for line in lines]
