"""Templates for URLs and MQTT topics, whose shape data must not change."""

import re
from typing import Any
from urllib.parse import unquote

from .formats import percent_encode
from .problems import Invalid, wrong_kind
from .syntax import Parsed, split
from .templates import Builder, Template
from .work import Work

_END_OF_PATH = re.compile(r"[?#]|\Z")
_NOT_ONE_LEVEL = re.compile(r"[/+#\0]|\A\Z")


def _base(work: Work, value: Any) -> str:
    if type(value) is not str:
        raise wrong_kind("the start of a URL", "text", value)
    return value


def _encoded(work: Work, value: Any) -> str:
    return percent_encode(work, work.text(value))


def _check_segments(url: str, starts: list[int]) -> None:
    """Encoding leaves dots alone, and clients and servers fold `.`, `..` and empty segments away."""
    path = _END_OF_PATH.split(url, maxsplit=1)[0] + "/"
    for start in starts:
        if start < len(path):
            segment = path[path.rfind("/", 0, start) + 1 : path.index("/", start)]
            if len(segment) <= len("%2e%2e") and unquote(segment) in ("", ".", ".."):
                raise Invalid("a value makes a path segment empty, '.' or '..', which would change the path")


def compile_url(text: str) -> Template:
    """An expression that opens the string is a base; every other is percent-encoded."""
    builder = Builder(text)
    pieces = split(builder.plain.strip())
    parts = [
        builder.expression(piece, _encoded if index else _base) if isinstance(piece, Parsed) else piece
        for index, piece in enumerate(pieces)
    ]

    in_path = not (isinstance(parts[0], str) and "?" in parts[0]) if parts else False

    def build(work: Work) -> str:
        texts: list[str] = []
        starts, length = [], 0
        for part in parts:
            if texts and not isinstance(part, str):
                starts.append(length)
            texts.append(part if isinstance(part, str) else part(work))
            length += len(texts[-1])
        url = work.join(texts)
        if starts and in_path:
            _check_segments(url, starts)
        return url

    return builder.template(build)


def _level(work: Work, value: Any) -> str:
    text = work.text(value)
    if _NOT_ONE_LEVEL.search(text):
        raise Invalid("a value in a topic cannot be empty or hold /, +, # or NUL", text)
    return text


def compile_topic(text: str) -> Template:
    """No expression can add a level or a wildcard."""
    builder = Builder(text)
    return builder.template(builder.text(split(builder.plain.strip("\r\n")), _level))
