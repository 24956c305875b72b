"""Reads YAML into plain JSON values, and remembers the line that each part stands on."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from .units import format_size
from .values import MAX_DEPTH, Json, to_value

Path = tuple[str | int, ...]

MAX_FILE_BYTES = 512 * 1024
_MAX_NODES = 100_000
_MAX_EXPANDED_TEXT = 8 * MAX_FILE_BYTES
_TAG = "tag:yaml.org,2002:"
_QUOTE_EXPRESSION = 'a value that starts with {{ must be quoted, like "{{ input.id }}"'
_HINTS = (
    (r"^ *\t|[:-]\t", "YAML allows no tab here; use spaces"),
    (r"[:\-\[,] +\{\{", _QUOTE_EXPRESSION),
    (r"[:-] +\*[ /]", 'a value that starts with * must be quoted, like "*/5 * * * *"'),
    (r"[:-] +@", 'a value that starts with @ must be quoted, like "@daily"'),
    (r"\{[^{]*: [^\"']*\{\{", "inside { }, a value that holds {{ }} must be quoted"),
)


@dataclass(frozen=True)
class Problem:
    line: int
    message: str
    file: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.file else f"line {self.line}: {self.message}"


class InvalidDocument(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class Document:
    value: Json
    lines: dict[Path, int]

    def line(self, path: Path) -> int:
        """The line of `path`, or of the nearest thing around it that was written."""
        while path and path not in self.lines:
            path = path[:-1]
        return self.lines.get(path, 1)


def decode(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise InvalidDocument(Problem(1, f"the file is larger than {format_size(MAX_FILE_BYTES)}"))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidDocument(Problem(line, "the file is not UTF-8; save it as UTF-8")) from None


def read_document(text: str) -> Document:
    if directive := re.search(r"\A(?:[ \t]*(?:#.*)?\r?\n)*%YAML(?! 1\.2)", text):
        raise InvalidDocument(Problem(directive[0].count("\n") + 1, "only YAML 1.2 is read; remove the %YAML line"))
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        roots = [root for root in yaml.compose_all(text) if root.value != ""]
    except YAMLError as error:
        raise InvalidDocument(_syntax_problem(error, text)) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InvalidDocument(Problem(1, f"this is not valid YAML: {error}")) from None
    if len(roots) > 1:
        raise _invalid(roots[1], "a second YAML document starts here; put it in a file of its own")
    builder = _Builder(yaml)
    return Document(builder.build(roots[0], ()) if roots else None, builder.lines)


def _syntax_problem(error: YAMLError, text: str) -> Problem:
    if not isinstance(error, MarkedYAMLError):
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        return Problem(line, "this line holds a control character; is the file saved as UTF-8?")
    if "depth" in str(error.problem):
        return Problem(error.problem_mark.line + 1, f"this is nested more than {MAX_DEPTH} deep")
    lines = text.splitlines()
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    for number in marks:
        for pattern, hint in _HINTS:
            if number < len(lines) and re.search(pattern, lines[number][:500]):
                return Problem(number + 1, hint)
    message = f"this is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    elif "mapping values" in message:
        message += "; check the indentation, and quote any text that holds ': '"
    return Problem(min(marks[0] + 1, len(lines)) if marks else 1, message)


def _invalid(node: Any, message: str) -> InvalidDocument:
    return InvalidDocument(Problem(node.start_mark.line + 1, message))


class _Builder:
    """Expands aliases under a budget, which a few lines of YAML could otherwise turn into gigabytes."""

    def __init__(self, yaml: YAML) -> None:
        self.lines: dict[Path, int] = {}
        self._constructor = yaml.constructor
        self._nodes = self._text = 0

    def build(self, node: Any, path: Path, depth: int = 0) -> Json:
        self._nodes += 1
        if self._nodes > _MAX_NODES or self._text > _MAX_EXPANDED_TEXT:
            raise _invalid(node, "the file holds too many values once its aliases are expanded")
        if depth > MAX_DEPTH:
            raise _invalid(node, f"this is nested more than {MAX_DEPTH} deep")
        self.lines.setdefault(path, node.start_mark.line + 1)
        tag = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and tag == "map":
            return self._map(node, path, depth + 1)
        if isinstance(node, SequenceNode) and tag == "seq":
            return [self.build(item, (*path, index), depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, ScalarNode) and tag in ("str", "timestamp", "value", "null", "bool", "int", "float"):
            return self._scalar(node, tag)
        raise _invalid(node, f"the tag {node.tag} is not known; quote text that starts with !")

    def _scalar(self, node: ScalarNode, tag: str) -> Json:
        self._text += len(node.value)
        try:
            if tag in ("str", "timestamp", "value"):
                return to_value(node.value)
            value = self._constructor.construct_object(node)
        except (ValueError, KeyError, IndexError) as error:
            raise _invalid(node, f"this value cannot be read: {error}") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise _invalid(node, f"{node.value} is not a JSON number; quote it if it is text")
        return value

    def _map(self, node: MappingNode, path: Path, depth: int) -> Json:
        own: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise _invalid(key, _QUOTE_EXPRESSION if isinstance(key, MappingNode) else "a key must be text")
            name = self._scalar(key, "str")
            if str(key.tag) == _TAG + "merge":
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(source, MappingNode):
                        raise _invalid(key, "<< can only merge a map")
                    merged = self.build(source, (*path, name), depth) | merged
                continue
            if name in own:
                raise _invalid(key, f"the key '{name}' is already on line {self.lines[*path, name]}; keep one of them")
            self.lines[*path, name] = key.start_mark.line + 1
            own[name] = self.build(value, (*path, name), depth)
        return merged | own
