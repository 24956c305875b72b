"""Parses everyday YAML with libyaml, which is several times quicker than the parser that is written in Python.

libyaml reads YAML 1.1 and words its errors otherwise, so it gets only the texts that both read alike.
"""

import re
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError
from ruamel.yaml.main import CParser  # type: ignore[attr-defined]
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from ..data.values import MAX_DEPTH

_READ_OTHERWISE = re.compile(
    r"[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff]|\r(?!\n)"  # tabs and rare line ends
    r"|^(?:%|---|\.\.\.)|[|>][-+0-9]*#",
    re.MULTILINE,
)
_RESOLVER = YAML(typ="safe", pure=True).resolver
_RESOLVER.resolve(ScalarNode, "", (True, False))  # builds its tables, before several threads can ask
_COLLECTIONS = {events.MappingStartEvent: MappingNode, events.SequenceStartEvent: SequenceNode}


class _Unusual(Exception):
    pass


def compose(text: str) -> Any:
    """The root node, or None if the text is one for the other parser."""
    if CParser is None or _READ_OTHERWISE.search(text):
        return None
    take = CParser(text).get_event
    try:
        take()
        if type(take()) is not events.DocumentStartEvent:
            return None
        root = _node(take(), take, 1)
        take()
        return root if root.value != "" and type(take()) is events.StreamEndEvent else None
    except (YAMLError, _Unusual):
        return None


def _node(event: Any, take: Any, depth: int, in_brackets: bool = False) -> Any:
    if event.anchor is not None or event.ctag is not None or depth >= MAX_DEPTH:
        raise _Unusual
    if (kind := _COLLECTIONS.get(type(event))) is None:
        if in_brackets and not event.style and (event.value[:1] in ":?" or event.value.endswith(":")):
            raise _Unusual
        if event.style in ("|", ">") and event.value[:1] in "\n":  # its first line is blank
            raise _Unusual
        tag = _RESOLVER.resolve(ScalarNode, event.value, event.implicit)
        return ScalarNode(tag, event.value, event.start_mark, event.end_mark, event.style or None)
    parts = []
    while not isinstance(inner := take(), events.CollectionEndEvent):
        parts.append(_node(inner, take, depth + 1, event.flow_style))
    value = list(zip(parts[::2], parts[1::2], strict=True)) if kind is MappingNode else parts
    return kind(_RESOLVER.resolve(kind, None, True), value, event.start_mark, inner.end_mark)
