"""Reads YAML into plain JSON values, and remembers the line that each part stands on."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from ..data.units import format_size
from ..data.values import MAX_DEPTH, Json, as_text, to_value
from . import quick_yaml

Path = tuple[str | int, ...]

MAX_FILE_BYTES = 512 * 1024
FILE_TAG = "!file"
_MAX_NODES = 100_000
_MAX_EXPANDED_TEXT = 8 * MAX_FILE_BYTES
_TAG = "tag:yaml.org,2002:"
_CONSTRUCTOR = YAML(typ="safe", pure=True).constructor  # for scalars, of which it keeps nothing
_QUOTE_EXPRESSION = 'a value that starts with {{ must be quoted, like "{{ input.id }}"'
_NO_BREAK_SPACE = "this line holds a no-break space, as text copied from a page can; type a plain space"
_HINTS = (
    (r"^```", "remove this line; ``` is Markdown, not YAML"),
    (r"^ *\xa0|[:-]\xa0", _NO_BREAK_SPACE),
    (r"^ *\t|[:-]\t", "YAML allows no tab here; use spaces"),
    (r'"[^"]*\{\{[^"}]*"[^"]*"[^"]*\}\}', "inside double quotes, write the expression's own quotes as '"),
    (r"^[ -]*\w+: +\w[^{\"']*: ", "text that holds ': ' must be quoted"),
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
    code: str | None = None
    """Of a warning that a comment can silence."""
    flow: str | None = None

    def __str__(self) -> str:
        place = self.file or self.flow
        where = f"{place}:{self.line}" if place else f"line {self.line}"
        return f"{where}: {self.message}" + (f" [{self.code}]" if self.code else "")


class InvalidDocument(Exception):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


@dataclass(frozen=True)
class Document:
    value: Json
    lines: dict[Path, int]
    numbers: dict[Path, str] = field(default_factory=dict)
    """How each number was written that is spelled otherwise once it is read."""
    blocks: dict[Path, int] = field(default_factory=dict)
    """The first line of each text after a `|`. A number after its path counts its lines, from 0."""

    def line(self, path: Path) -> int:
        """The line of `path`, or of the nearest thing around it that was written."""
        if path and path[:-1] in self.blocks and isinstance(path[-1], int):
            return self.blocks[path[:-1]] + path[-1]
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


def read_document(text: str, read_file: Callable[[str], Json] | None = None) -> Document:
    """With `read_file`, which may raise ValueError, `!file NAME` stands for what it gives."""
    if root := quick_yaml.compose(text):
        with suppress(InvalidDocument):  # each mistake is worded from one parser's reading
            return _Builder(text, read_file).document(root)
    return _Builder(text, read_file).document(_compose(text))


def _compose(text: str) -> Any:
    if directive := re.search(r"\A(?:[ \t]*(?:#.*)?\r?\n)*%YAML(?! 1\.2)", text):
        raise InvalidDocument(Problem(directive[0].count("\n") + 1, "only YAML 1.2 is read; remove the %YAML line"))
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    yaml.composer.warn_double_anchors = False  # it is valid, and the later one counts
    try:
        roots = [root for root in yaml.compose_all(text) if root.value != ""]
    except YAMLError as error:
        raise InvalidDocument(_syntax_problem(error, text)) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise InvalidDocument(Problem(1, f"this is not valid YAML: {error}")) from None
    if len(roots) > 1:
        raise _invalid(roots[1], "a second YAML document starts here; put it in a file of its own")
    return roots[0] if roots else None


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
    if known := _known_mistake(error):
        return known
    message = f"this is not valid YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    elif "mapping values" in message:
        message += "; check the indentation, and quote any text that holds ': '"
    return Problem(min(marks[0] + 1, len(lines)) if marks else 1, message)


def _known_mistake(error: MarkedYAMLError) -> Problem | None:
    """Says in plain words what the parser says in its own."""
    if not error.problem_mark:
        return None
    problem, here = str(error.problem), error.problem_mark.line + 1
    opened = error.context_mark.line + 1 if error.context_mark else here
    if "escape" in problem:
        return Problem(here, "inside double quotes a backslash starts an escape; double it, or use single quotes")
    if "undefined alias" in problem:
        return Problem(here, f"{problem}; quote text that starts with *")
    if "quoted scalar" in str(error.context):
        return Problem(opened, "the quote that opens on this line is never closed")
    if closer := re.match(r"expected ',' or '(.)'", problem):
        return Problem(opened, f"a comma or the closing {closer[1]} is missing in what opens on this line")
    if problem.startswith("expected <block end>, but found '<scalar>'"):
        return Problem(here, "text goes on after a closing quote or bracket; put the whole value in one pair of quotes")
    if problem.startswith("expected <block end>, but found '-'"):
        return Problem(here, "this '-' starts a list with no key, such as 'then:', above it; add one or indent it less")
    if problem.startswith("expected <block end>, but found '<block"):
        return Problem(here, "the indentation of this line matches no line above it")
    return None


def _invalid(node: Any, message: str) -> InvalidDocument:
    return InvalidDocument(Problem(node.start_mark.line + 1, message))


class _Builder:
    """Expands aliases under a budget, which a few lines of YAML could otherwise turn into gigabytes."""

    def __init__(self, source: str, read_file: Callable[[str], Json] | None) -> None:
        self._source, self._read_file = source, read_file
        self.lines: dict[Path, int] = {}
        self.numbers: dict[Path, str] = {}
        self.blocks: dict[Path, int] = {}
        self._nodes = self._text = 0

    def document(self, root: Any) -> Document:
        return Document(self.build(root, ()) if root else None, self.lines, self.numbers, self.blocks)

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
            if not node.style:
                self._check_unquoted(node, tag)
            value = self._scalar(node, tag)
            if node.style == "|":
                self.blocks[path] = node.start_mark.line + 2
            elif tag in ("int", "float") and len(node.value) < 100 and as_text(value) != node.value:
                self.numbers[path] = node.value
            return value
        if isinstance(node, ScalarNode) and tag == FILE_TAG and self._read_file:
            try:
                return self._read_file(node.value)
            except ValueError as error:
                raise _invalid(node, f"the file '{node.value[:200]}' cannot be read: {error}") from None
        raise _invalid(node, f"the tag {node.tag} is not known; quote text that starts with !, and negate with 'not'")

    def _check_unquoted(self, node: ScalarNode, tag: str) -> None:
        """Refuses valid YAML that would silently lose or gain characters."""
        text, end = node.value, node.end_mark.index
        if tag == "int" and re.fullmatch(r"0[0-9]+|\+[0-9]{7,}", text):
            raise _invalid(node, f"as a number, {text[:60]} loses its leading {text[0]}; quote it if it is text")
        if tag == "str" and re.match(r" #[0-9{]", self._source[end : end + 3]):
            raise _invalid(node, "' #' starts a comment here; quote the text, or put a space after the #")
        if re.match(r"[\u2018\u201c\u201e]\{\{", text):
            raise _invalid(node, 'curly quotes do not quote in YAML; type straight ones, like "{{ input.id }}"')

    def _check_pair(self, key: ScalarNode, value: Any) -> None:
        if re.search(r"^\xa0|:\xa0", key.value) and not key.style:
            raise _invalid(key, _NO_BREAK_SPACE)
        # YAML reads {x:1} and the tail of {text: Hello, world} as keys whose value is null.
        start, end = key.end_mark.index, value.end_mark.index
        if value.value == "" and start <= end and not self._source[start:end].strip():
            advice = "put a space after the ':'" if ":" in key.value else "quote text that holds a comma"
            raise _invalid(key, f"'{key.value[:60]}' is read as a key with no value; {advice}")

    def _scalar(self, node: ScalarNode, tag: str) -> Json:
        self._text += len(node.value)
        try:
            if tag in ("str", "timestamp", "value"):
                return to_value(node.value)
            value = _CONSTRUCTOR.yaml_constructors[node.tag](_CONSTRUCTOR, node)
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
            self._check_pair(key, value)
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
