"""Changes values in a YAML text by splicing it. Each result is read back, and must mean what was asked."""

import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from ..data.values import Json
from ..reading.document import InvalidDocument, Path, read_document
from .spans import Entry, Node, read_spans
from .spelling import block, indented, inline, is_nested, item

_COMMA = re.compile(r"(?:\s|#.*+)*+(, *)")


class CannotEdit(Exception):
    pass


@dataclass(frozen=True)
class Piece:
    """An item of a list, ready for either style of list."""

    value: Json
    lines: list[str]
    inline: str | None
    """None if one line could not hold its comments."""

    @classmethod
    def of(cls, value: Json) -> "Piece":
        return cls(value, item(value), inline(value))


def at(value: Json, path: Path) -> Json:
    """None if nothing is there."""
    for key in path:
        if isinstance(value, list) and isinstance(key, int) and 0 <= key < len(value):
            value = value[key]
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


class Source:
    """A text with no BOM, whose last line is ended."""

    def __init__(self, text: str) -> None:
        self.text, self.document = text, read_document(text)
        self.value = self.document.value
        self.newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"

    @cached_property
    def root(self) -> Node:
        return read_spans(self.text) or Node("map", len(self.text), len(self.text))

    def node(self, path: Path) -> Node:
        """The part that an edit changes. It must be written here and used only here."""
        node, aliases = self.root, {one.anchor for one in self.root.walk() if one.kind == "alias"}
        for depth, key in enumerate(path):
            if not (entry := node.entry(key)):
                merged = node.entry("<<") and at(self.value, path[: depth + 1]) is not None
                raise self._shared(node, f"'{key}' comes from an alias, by <<") if merged else _missing(path)
            node = entry.node
            if node.kind == "alias":
                raise self._shared(node, f"this comes from the alias *{node.anchor}")
            if node.anchor in aliases:
                raise self._shared(node, f"the alias *{node.anchor} repeats this")
        return node

    def _shared(self, node: Node, why: str) -> CannotEdit:
        line = self.text.count("\n", 0, node.start) + 1
        return CannotEdit(f"line {line}: {why}, so an edit would change other places too; edit the text")

    def put(self, path: Path, value: Json) -> "Source":
        """Maps on the way are made if they are missing."""
        around, key = path[:-1], path[-1]
        if around and at(self.value, around) in (None, {}) and isinstance(key, str):
            return self.put(around, {key: value})
        if isinstance(old := at(self.value, path), dict) and isinstance(value, dict) and old and value:
            return self._put_keys(path, old, value)
        parent, expected = self.node(around), deepcopy(self.value or {})
        if parent.kind != ("map" if isinstance(key, str) else "list"):
            raise _missing(path)
        if not (entry := parent.entry(key)) and isinstance(key, int):
            raise _missing(path)
        at(expected, around)[key] = value
        if entry:
            return self._replace(parent, entry, value, expected)
        if parent.style:
            return self._add_inline(parent, len(parent.entries), inline({key: value})[1:-1], expected)
        steps = parent.entry("steps") if path == ("on",) else None
        index = parent.entries.index(steps) if steps else len(parent.entries)
        return self._add_lines(parent, index, block({key: value}), expected)

    def insert(self, path: Path, piece: Piece) -> "Source":
        """The last key of `path` is the position that the piece takes. A missing list is made."""
        around, index = path[:-1], path[-1]
        items = at(self.value, around)
        if not isinstance(items, list | None) or not isinstance(index, int) or not 0 <= index <= len(items or ()):
            raise _missing(path)
        if items is None:
            return self.put(around, []).insert(path, piece)
        node, parent, expected = self.node(around), self.node(around[:-1]), deepcopy(self.value)
        at(expected, around).insert(index, piece.value)
        if not node.style:
            return self._add_lines(node, index, piece.lines, expected)
        bare = not items and "#" not in self.text[node.start : node.end]
        if bare and not parent.style and (entry := parent.entry(around[-1])):
            return self._below(entry, piece.lines, expected)
        if piece.inline is None:
            raise CannotEdit("this list is written in [ ], where the step would lose its comments; edit the text")
        return self._add_inline(node, index, piece.inline, expected)

    def remove(self, path: Path, *, with_comments: bool = False) -> "Source":
        parent, expected = self.node(path[:-1]), deepcopy(self.value)
        if not (entry := parent.entry(path[-1])):
            self.node(path)  # which says why
            raise _missing(path)
        del at(expected, path[:-1])[path[-1]]
        if parent.style:
            return self._remove_inline(parent, entry, expected)
        start, end = self._line_start(entry.start), self._line_end(entry.node.end)
        if len(parent.entries) == 1 and len(path) > 1 and (outer := self.node(path[:-2]).entry(path[-2])):
            opened = self.text.index("&", outer.opened) + len(parent.anchor) + 1 if parent.anchor else outer.opened
            empty = (opened, opened, " {}" if parent.kind == "map" else " []")
        else:
            empty = (0, 0, "")
        if self.text[start : entry.start].strip():  # it shares the line of a dash, which must stay
            following = parent.entries[1].start if len(parent.entries) > 1 else end
            if len(parent.entries) > 1 and not self.text[end:following].strip():
                return self.spliced(expected, (entry.start, following, ""))
            return self.spliced(expected, empty, (entry.start, end, self.newline))
        return self.spliced(expected, empty, (self._top(parent, entry) if with_comments else start, end, ""))

    def rename(self, path: Path, name: str) -> "Source":
        around, expected = self.node(path[:-1]), deepcopy(self.value)
        if around.kind != "map" or not (entry := around.entry(path[-1])):
            raise _missing(path)
        if name in (keys := at(expected, path[:-1])):
            raise CannotEdit(f"the name '{name[:60]}' is taken")
        keys[name] = keys.pop(path[-1])
        return self.spliced(expected, (entry.start, entry.opened, f"{inline(name)}:"))

    def piece(self, path: Path) -> Piece:
        """An item as it is written, with the comments just above it."""
        parent, value = self.node(path[:-1]), at(self.value, path)
        if not (entry := parent.entry(path[-1])):
            raise _missing(path)
        written = self.text[entry.node.start : entry.node.end]
        if parent.style:
            lines = [line.strip() for line in written.split("\n")]
            return Piece(value, [f"- {lines[0]}", *indented(lines[1:], 4)], written)
        whole = self.text[self._top(parent, entry) : self._line_end(entry.node.end)]
        margin = re.compile(f"^ {{0,{self._column(entry.start)}}}")
        lines = [margin.sub("", line) for line in re.split(r"\r?\n", whole)[:-1]]
        short = written if entry.node.style == "flow" or entry.node.kind == "alias" else inline(value)
        return Piece(value, lines, short if whole.count("#") <= short.count("#") else None)

    def spliced(self, expected: Json, *changes: tuple[int, int, str]) -> "Source":
        parts, done = [], 0
        for start, end, new in sorted(changes):
            parts += [self.text[done:start], new]
            done = end
        try:
            result = Source("".join(parts) + self.text[done:])
        except InvalidDocument as invalid:
            if alias := re.search(r"undefined alias '(.*?)'", str(invalid)):
                raise CannotEdit(f"the alias *{alias[1]} needs &{alias[1]} above it; edit the text") from None
            raise CannotEdit(f"this edit would break the YAML ({invalid}); edit the text") from None
        if expected is not None and (result.value or {}) != expected:
            raise CannotEdit("the way this is written, the edit would change other values too; edit the text")
        return result

    def _put_keys(self, path: Path, old: dict[str, Json], new: dict[str, Json]) -> "Source":
        """Key by key, so that those that stay keep their lines."""
        source = self
        for key, value in new.items():
            if key not in old or inline(old[key]) != inline(value):
                source = source.put((*path, key), value)
        for key in old:
            source = source if key in new else source.remove((*path, key))
        return source

    def _replace(self, parent: Node, entry: Entry, value: Json, expected: Json) -> "Source":
        old, new = entry.node, inline(value)
        if is_nested(value) and not parent.style and not (old.style == "flow" and old.entries):
            if parent.kind == "map":
                return self._below(entry, block(value), expected)
            new = (self.newline + " " * (self._column(entry.start) + 2)).join(block(value))
        if old.style in ("'", '"') and isinstance(value, str) and value.isprintable():
            new = "'" + value.replace("'", "''") + "'" if old.style == "'" else f'"{new}"' if new == value else new
        if old.style == "|" and isinstance(value, str) and "\n" in value and re.match(r"\S", value):
            lines = indented(value.removesuffix("\n").split("\n"), self._column(entry.start) + 2)
            if all(line.isprintable() for line in lines) and lines[-1].strip():
                new = self.newline.join(["|" if value.endswith("\n") else "|-", *lines])
        if old.start == old.end or (old.entries and not old.style):
            return self.spliced(expected, (entry.opened, old.end, f" {new}"))
        return self.spliced(expected, (old.start, old.end, new))

    def _below(self, entry: Entry, lines: list[str], expected: Json) -> "Source":
        """Puts lines under a key in place of its value. A comment beside the key stays there."""
        old, end = entry.node, self._line_end(entry.node.end)
        new = self._joined(lines, self._column(entry.start) + 2)
        if "\n" in self.text[entry.opened : old.start]:
            return self.spliced(expected, (self._line_start(old.start), end, new))
        return self.spliced(expected, (entry.opened, old.end, ""), (end, end, new))

    def _add_lines(self, parent: Node, index: int, lines: list[str], expected: Json) -> "Source":
        entries = parent.entries
        if index:
            place = self._line_end(entries[index - 1].node.end)
        else:
            place = self._top(parent, entries[0]) if entries else len(self.text)
        column = self._column(entries[0].start) if entries else 0
        return self.spliced(expected, (place, place, self._joined(lines, column)))

    def _add_inline(self, parent: Node, index: int, new: str, expected: Json) -> "Source":
        if not parent.entries:
            before = self.text[self._line_start(closer := parent.end - 1) : closer]
            return self.spliced(expected, (closer, closer, new if before.strip() else f"  {new}{self.newline}{before}"))
        if index < len(parent.entries):
            start = parent.entries[index].start
            before = self.text[self._line_start(start) : start]
            return self.spliced(
                expected, (start, start, f"{new}, " if before.strip() else f"{new},{self.newline}{before}")
            )
        end = parent.entries[-1].node.end
        if end == parent.end:  # a pair with no braces, as in [return: 1]
            return self.spliced(expected, (parent.start, parent.start, "{"), (end, end, f", {new}}}"))
        return self.spliced(expected, (end, end, f", {new}"))

    def _remove_inline(self, parent: Node, entry: Entry, expected: Json) -> "Source":
        start, end = entry.start, entry.node.end
        if (start, end) == (parent.start, parent.end):
            return self.spliced(expected, (start, end, "{}"))
        if comma := _COMMA.match(self.text, end):
            if comma.start(1) > end:
                return self.spliced(expected, (start, end, ""), (*comma.span(1), ""))
            end = comma.end()
        elif (before := self.text[self._line_start(start) : start]).rstrip().endswith(","):
            start -= len(before) - before.rindex(",")
        first, last = self._line_start(start), self._line_end(end)
        alone = not (self.text[first:start] + self.text[end:last]).strip()
        return self.spliced(expected, (first, last, "") if alone else (start, end, ""))

    def _top(self, parent: Node, entry: Entry) -> int:
        """Where the comments start that stand right above an entry, in its column. The file's heading is not one."""
        top, mark = self._line_start(entry.start), " " * self._column(entry.start) + "#"
        while top and parent is not self.root and self.text.startswith(mark, above := self._line_start(top - 1)):
            top = above
        return top

    def _joined(self, lines: list[str], column: int) -> str:
        return "".join(line + self.newline for line in indented(lines, column))

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self.text.find("\n", index) + 1 or len(self.text)

    def _column(self, index: int) -> int:
        return index - self._line_start(index)


def _missing(path: Path) -> CannotEdit:
    return CannotEdit(f"the flow has no place {'.'.join(map(str, path))[:200]}")
