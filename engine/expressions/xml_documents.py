"""Helpers for XML."""

import re
from types import SimpleNamespace
from typing import Any, NoReturn

from ..data.values import MAX_DEPTH, to_value
from .binary import Bytes, as_bytes, decode, marked_charset
from .extras import load
from .problems import Invalid
from .registry import helper
from .work import ITEM, Work

_DECLARED = re.compile(rb"""\s*<\?xml[^>]{0,200}?encoding\s*=\s*["']([\w.:-]+)""")
_UNMARKED = {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_NAME = re.compile(r"#text|#comment|@?[^\W\d][\w.:-]*")


def _text_of(data: bytes) -> str:
    declared = found[1].decode() if (found := _DECLARED.match(data)) else "utf-8"
    if declared.lower().startswith("utf-16"):  # it could not have been read as ASCII; .NET writes this
        declared = "utf-8"
    return decode(data, marked_charset(data) or _UNMARKED.get(data[:2]) or declared)


def _refuse_entity(name: str, *_: Any) -> NoReturn:
    raise Invalid("the XML uses an entity of its own, and those are never fetched or expanded", name)


@helper("fromxml", cost=4000, per_char=4)
def from_xml(work: Work, xml: Bytes, lists: str | list[Any] | None = None) -> Any:
    """`lists` names the elements that are a list even where there is only one."""
    text = xml if isinstance(xml, str) else _text_of(as_bytes(work, xml))
    work.spend(8 * ITEM * (text.count("<") + text.count("=")))
    work.weigh(lists)
    xmltodict = load("xmltodict")
    expat = xmltodict.expat

    def make_parser(*args: Any) -> Any:
        parser = expat.ParserCreate(*args)
        parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
        return parser

    def pay(path: list[Any], key: str, value: Any) -> tuple[str, Any]:
        if len(path) >= MAX_DEPTH:
            raise Invalid(f"the XML is nested {MAX_DEPTH} deep or more")
        work.spend(8 * ITEM + len(key) + (len(value) if type(value) is str else 0))  # a DTD can repeat an attribute
        return key, value

    try:
        return xmltodict.parse(
            text.lstrip("\ufeff \t\r\n"),
            expat=SimpleNamespace(ParserCreate=make_parser),
            disable_entities=False,  # our parser refuses them, and says why
            postprocessor=pay,
            force_list={lists} if isinstance(lists, str) else set(map(work.text, lists or ())),
        )
    except expat.ExpatError as error:  # its message has a position, and none of the text
        raise Invalid(f"the text is not XML: {error}") from None


def _check_parts(work: Work, value: Any) -> None:
    """The library would write a bad name as it is, and a misplaced list or map as Python spells it."""
    work.spend(30 * ITEM + (4 * len(value) if type(value) is str else 0))
    if type(value) is list:
        for item in value:
            if type(item) is list:
                raise Invalid("XML cannot hold a list directly in a list; put the inner one in a map")
            _check_parts(work, item)
    elif type(value) is dict:
        for key, part in value.items():
            if not _NAME.fullmatch(key):
                raise Invalid("an XML name starts with a letter, and has only letters, digits and _ . : -", key)
            if key[0] in "@#" and type(part) in (list, dict):
                raise Invalid("an XML attribute or text cannot be a list or a map", key)
            work.spend(2 * len(key) * (len(part) if type(part) is list else 1))
            _check_parts(work, part)


@helper("toxml", cost=4000)
def to_xml(work: Work, value: dict[str, Any], indent: int | None = None, declaration: bool = True) -> str:
    work.weigh(value)
    plain = to_value(value)
    if len(plain) != 1 or any(key.startswith(("@", "#")) or type(part) is list for key, part in plain.items()):
        raise Invalid("toxml needs a map with one key, the root element, as in {'orders': {'order': rows}}")
    if not 0 <= (indent or 0) <= 16:
        raise Invalid("toxml's indent is from 0 to 16", indent)
    _check_parts(work, plain)
    parts: list[str] = []

    def write(part: bytes) -> None:
        work.spend(4 * ITEM + 2 * len(part))
        parts.append(part.decode())

    options = {"full_document": declaration, "pretty": indent is not None, "indent": " " * (indent or 0)}
    try:
        load("xmltodict").unparse(plain, SimpleNamespace(write=write), **options)
    except ValueError:
        raise Invalid("XML cannot hold a control character, or -- in a comment") from None
    return work.join(parts)
