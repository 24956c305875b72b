"""Helpers and methods for text."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from markupsafe import escape as escape_markup

from .arithmetic import NUMBERS
from .comparison import search_cost
from .numeric import rounded
from .problems import Invalid, wrong_kind
from .registry import helper, method
from .work import ITEM, Work

_WORD = re.compile(r"[^-\s({\[<]+")
_PLACEHOLDER = re.compile(r"%(?:\((\w+)\))?([-+ 0#]{0,5})(\d{0,20})(?:\.(\d{1,20}))?(.?)", re.DOTALL)


def _add_plain(name: str, change: Callable[[str], Any], *, as_helper: bool) -> None:
    @method(name, per_char=2)
    def plain(text: str) -> Any:
        return change(text)

    if as_helper:
        helper(name, per_char=2)(plain)


for _change in (str.lower, str.upper, str.capitalize):
    _add_plain(_change.__name__, _change, as_helper=True)
for _check in (str.isdigit, str.isalpha, str.isalnum):
    _add_plain(_check.__name__, _check, as_helper=False)


def _add_strip(names: str, strip: Callable[[str, str | None], str]) -> None:
    @method(strip.__name__)
    @helper(names)
    def stripped(work: Work, text: str, chars: str | None = None) -> str:
        work.spend(len(text) * (len(chars or "") // 8))
        return strip(text, chars)


_add_strip("trim strip", str.strip)
_add_strip("lstrip", str.lstrip)
_add_strip("rstrip", str.rstrip)


@helper("string str", per_char=0)
def string(work: Work, value: Any) -> str:
    return work.text(value)


@method("title", per_char=30)
@helper("title", per_char=30)
def title(text: str) -> str:
    return _WORD.sub(lambda word: word[0].capitalize(), text)


@helper("wordcount", per_char=16)
def wordcount(text: str) -> int:
    return re.subn(r"\w+", "", text)[1]


@method("replace")
@helper("replace")
def replace(work: Work, text: str, old: str, new: str, count: int | None = None) -> str:
    work.spend(2 * search_cost(text, old))
    found = text.count(old)
    found = found if count is None or count < 0 else min(found, count)
    work.reserve_text(len(text) + found * (len(new) - len(old)))
    return text.replace(old, new, found)


@method("split")
@helper("split")
def split(work: Work, text: str, sep: str | None = None, maxsplit: int = -1) -> list[str]:
    if sep == "":
        raise Invalid("split needs a separator that is not empty; `| list` gives the characters")
    work.spend(2 * search_cost(text, sep or " "))
    # Stopping at what the budget can pay for keeps a refused split small.
    affordable = work.left // (2 * ITEM)
    parts = text.split(sep, affordable if maxsplit < 0 else min(maxsplit, affordable))
    work.spend(2 * ITEM * len(parts) + len(text))
    return parts


@method("splitlines")
@helper("lines splitlines", per_char=2)
def lines(work: Work, text: str) -> list[str]:
    parts = split(work, text.replace("\r\n", "\n").replace("\r", "\n"), "\n")
    return parts if parts[-1] else parts[:-1]


def _affixes(work: Work, affix: str | list[Any]) -> tuple[str, ...]:
    work.weigh(affix)
    return (affix,) if isinstance(affix, str) else tuple(map(work.text, affix))


@method("startswith")
@helper("startswith")
def startswith(work: Work, text: str, prefix: str | list[Any]) -> bool:
    return text.startswith(_affixes(work, prefix))


@method("endswith")
@helper("endswith")
def endswith(work: Work, text: str, suffix: str | list[Any]) -> bool:
    return text.endswith(_affixes(work, suffix))


@method("removeprefix")
@helper("removeprefix")
def removeprefix(text: str, prefix: str) -> str:
    return text.removeprefix(prefix)


@method("removesuffix")
@helper("removesuffix")
def removesuffix(text: str, suffix: str) -> str:
    return text.removesuffix(suffix)


@method("zfill")
@helper("zfill")
def zfill(work: Work, text: str, width: int) -> str:
    work.reserve_text(width)
    return text.zfill(width)


@helper("center")
def center(work: Work, text: str, width: int = 80) -> str:
    work.reserve_text(width)
    return text.center(width)


@helper("indent", cost=300)
def indent(work: Work, text: str, width: int = 4, first: bool = False, blank: bool = False) -> str:
    rows = split(work, text, "\n")
    work.reserve_text(len(text) + max(width, 0) * len(rows))
    margin = " " * width
    return "\n".join(margin + row if (row or blank) and (index or first) else row for index, row in enumerate(rows))


@helper("truncate")
def truncate(text: str, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 5) -> str:
    if length < len(end) or leeway < 0:
        raise Invalid("truncate needs a length that holds its ending, and a leeway of 0 or more")
    if len(text) <= length + leeway:
        return text
    kept = text[: length - len(end)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


@helper("escape e", cost=200, per_char=8)
def escape(work: Work, value: Any) -> str:
    text = work.text(value)
    work.reserve_text(len(text) + 4 * sum(map(text.count, "&<>'\"")))
    return str(escape_markup(text))


@helper("format", cost=200)
def format_text(work: Work, text: str, /, *args: Any, **kwargs: Any) -> str:
    return fill(work, text, kwargs or list(args))


def fill(work: Work, text: str, values: Any) -> str:
    """printf-style formatting, a placeholder at a time so that each width is paid for first."""
    named = values if type(values) is dict else {}
    work.spend(len(text) + (8 * len(values) if type(values) is list else 0))
    unused = values[::-1] if type(values) is list else [values]

    def replacement(found: re.Match[str]) -> str:
        name, flags, width, precision, letter = found.groups()
        work.spend(12 * ITEM)
        if letter == "%":
            return "%"
        if not letter or letter not in "sdifeEgGxXo":
            raise Invalid("a format has %s, %d, %f, %e, %g, %x, %o and %%", found[0])
        if name not in named if name else not unused:
            raise Invalid("the format has a placeholder with no value", found[0])
        work.reserve_text(int(width or 0) + int(precision or 0))
        piece = _format_one(work, named[name] if name else unused.pop(), flags, width, precision, letter)
        work.reserve_text(len(piece))
        return piece

    result = _PLACEHOLDER.sub(replacement, text)
    if unused and type(values) is not dict:
        raise Invalid("the format has fewer placeholders than values")
    return result


def _format_one(work: Work, value: Any, flags: str, width: str, precision: str | None, letter: str) -> str:
    if letter == "s":
        value = work.text(value)
    elif type(value) not in NUMBERS or (letter in "xXo" and type(value) is not int):
        raise wrong_kind(f"%{letter}", "a whole number" if letter in "xXo" else "a number", value)
    elif letter == "f" and type(value) is Decimal:  # % would go through a float
        options = "".join(option for flag, option in zip("-+0", "<+0", strict=True) if flag in flags)
        return format(rounded(work, value, int(precision or 6)), f"{options}{width}f")
    else:
        work.weigh(value)
        work.spend(20 * int(precision or 0))
    return str(f"%{flags}{width}{'.' + precision if precision else ''}{letter}" % value)
