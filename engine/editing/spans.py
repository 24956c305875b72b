"""Where each part of a YAML text starts and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

_TO_DASH = re.compile(r"(?:\s|#.*+|[&!]\S*+)*+-")
_TO_COLON = re.compile(r"\s*:")


@dataclass
class Node:
    kind: str
    """map, list, scalar or alias."""
    start: int
    end: int
    anchor: str | None = None
    style: str = ""
    """`flow` for a collection in brackets; a scalar's quote, | or >."""
    entries: list["Entry"] = field(default_factory=list)

    def entry(self, key: str | int) -> "Entry | None":
        return next((entry for entry in self.entries if entry.key == key), None)

    def walk(self) -> Iterator["Node"]:
        yield self
        for entry in self.entries:
            yield from entry.node.walk()


@dataclass
class Entry:
    key: str | int
    start: int
    """Of its key or dash."""
    opened: int
    """Just after its colon or dash."""
    node: Node


def read_spans(text: str) -> Node | None:
    """The text must be one that `read_document` accepts."""
    stream = YAML(typ="safe", pure=True).parse(text)
    for event in stream:
        if isinstance(event, events.CollectionStartEvent) or getattr(event, "value", None):
            return _node(event, stream, text, 0)
    return None


def _node(event: Any, stream: Iterator[Any], text: str, opened: int) -> Node:
    node = Node("scalar", event.start_mark.index, event.end_mark.index, event.anchor)
    if isinstance(event, events.AliasEvent):
        node.kind = "alias"
    elif isinstance(event, events.ScalarEvent):
        node.style = event.style or ""
        if not (event.value or node.style or node.anchor):
            node.start = node.end = opened
        node.end = node.start + len(text[node.start : node.end].rstrip("\r\n "))
    else:
        node.kind = "map" if isinstance(event, events.MappingStartEvent) else "list"
        node.style = "flow" if event.flow_style else ""
        while not isinstance(inner := next(stream), events.CollectionEndEvent):
            key: str | int = len(node.entries)
            start = after = inner.start_mark.index
            if node.kind == "map":
                colon = _TO_COLON.match(text, inner.end_mark.index)
                key, after = getattr(inner, "value", ""), colon.end() if colon else inner.end_mark.index
                inner = next(stream)
            elif not node.style and (dash := _TO_DASH.match(text, node.end if node.entries else opened)):
                start, after = dash.end() - 1, dash.end()
            node.entries.append(Entry(key, start, after, _node(inner, stream, text, after)))
            node.end = node.entries[-1].node.end
        if inner.end_mark.index > inner.start_mark.index and node.style:
            node.end = inner.end_mark.index
    return node
