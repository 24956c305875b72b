"""Cuts a string into literal text and expressions, and parses those.

Jinja's lexer sees only what is inside the braces: it would change line ends, and take `{#` for a comment.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser

from .problems import ExpressionError, shorten

MAX_LENGTH = 10_000
MAX_BRACKETS = 30
MAX_NESTING = 100

_ENVIRONMENT = Environment()
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|['"(\[{}\])]""", re.DOTALL)
_ESCAPE = re.compile(r"""(\\[\\'"nrtxuU])|\\""")
_STATEMENT = re.compile(r"\{%[-+]?\s*((?:end)?(?:if|for|set|raw|macro|with|block)|elif|else|include|import)\b")


@dataclass(frozen=True)
class Parsed:
    written: str
    tree: nodes.Expr


class _Parser(Parser):
    def parse_pow(self) -> nodes.Expr:
        # Jinja groups `a ** b ** c` from the left, unlike mathematics and Python.
        base = self.parse_unary()
        return nodes.Pow(base, self.parse_pow()) if self.stream.skip_if("pow") else base


def refuse_statements(text: str) -> None:
    if found := _STATEMENT.search(text):
        raise ExpressionError(
            f"{{% {found[1]} %}} is not supported: only {{{{ }}}} expressions exist, "
            "and the steps if, for, set and render do the rest"
        )


def split(text: str) -> list[str | Parsed]:
    """Literal pieces are never empty."""
    pieces: list[str | Parsed] = []
    position, trim = 0, False
    while True:
        start = text.find("{{", position)
        literal = text[position:] if start < 0 else text[position:start]
        refuse_statements(literal)
        literal = literal.lstrip() if trim else literal
        if start < 0:
            return [piece for piece in (*pieces, literal) if piece]
        end = _closing_braces(text, start)
        inside, position = text[start + 2 : end], end + 2
        if inside[:1] == "-" and inside[1:2].isspace():  # `{{-1}}` is a number
            literal, inside = literal.rstrip(), inside[1:]
        trim = inside.endswith("-")
        pieces += literal, parse(inside.removesuffix("-"))


def _closing_braces(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start + 2):
        if token[0] in ("'", '"'):
            raise ExpressionError(f"a quote is never closed in `{shorten(text[start:])}`")
        if depth <= 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += (token[0] == "{") - (token[0] == "}")
    raise ExpressionError(f"`{shorten(text[start:])}` has no closing }}}}")


@lru_cache(maxsize=256)  # flows repeat their expressions, and no tree is changed
def parse(written: str) -> Parsed:
    written = written.strip()
    if not written:
        raise ExpressionError("the expression is empty")
    if len(written) > MAX_LENGTH:
        raise ExpressionError(f"`{shorten(written, 40)}` is longer than {MAX_LENGTH} characters")
    too_deep = ExpressionError(f"`{shorten(written, 40)}` is nested too deep; split it with a set step")
    depth = 0
    for token in _TOKEN.findall(written):
        depth += (token in "([{") - (token in ")]}")
        if depth > MAX_BRACKETS:
            raise too_deep
    try:
        # Other backslashes stay, so that '\b' and '\1' mean in a pattern what they seem to.
        parser = _Parser(_ENVIRONMENT, _ESCAPE.sub(lambda found: found[1] or r"\\", written), state="variable")
        tree = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected '{parser.stream.current.value}'")
    except TemplateSyntaxError as error:
        why = str(error.message).replace("end of template", "end of the expression")
        raise ExpressionError(f"cannot read `{shorten(written)}`: {shorten(why)}{_advice(written)}") from None
    except (ValueError, SyntaxError):
        raise ExpressionError(f"cannot read a number in `{shorten(written)}`") from None
    except RecursionError:
        raise too_deep from None
    level: list[nodes.Node] = [tree]
    for _ in range(MAX_NESTING):
        level = [child for node in level for child in node.iter_child_nodes()]
        if not level:
            return Parsed(written, tree)
    raise too_deep


def _advice(written: str) -> str:
    bare = _TOKEN.sub(" ", written)
    if re.search(r"&&|\|\||!(?!=)", bare):
        return "; write and, or and not"
    return "; compare with ==" if re.search(r"===|(?<![=!<>])\s=\s", bare) else ""


def spell(node: nodes.Node | None) -> str:
    """A path as its author wrote it, for messages."""
    match node:
        case nodes.Name():
            return node.name
        case nodes.Const():
            return shorten(repr(node.value), 60)
        case nodes.Neg():
            return "-" + spell(node.node)
        case nodes.Getattr():
            return f"{_spell_base(node.node)}.{node.attr}"
        case nodes.Getitem():
            return f"{_spell_base(node.node)}[{spell(node.arg)}]"
        case nodes.Call():
            return f"{spell(node.node)}({', '.join(map(spell, node.args))})"
        case nodes.Filter():
            return f"{spell(node.node)} | {node.name}"
    return "…"


def _spell_base(node: nodes.Node) -> str:
    return f"({spell(node)})" if isinstance(node, nodes.Filter) else spell(node)
