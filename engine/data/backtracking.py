"""The most steps that a regular expression can take, told from the pattern and the length of the text.

It counts every path that a backtracking matcher could try. A part is a function from the cost of what follows it to
the cost of both. Syntax that is not read here, such as a look-around, has no bound.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

UNBOUNDED = 2**200
_MAX_DEPTH = 5  # each repeat visits its body twice
_ASCII = "".join(map(chr, range(128)))
_NOT_ASCII, _PAST_THE_BODY = 1 << 128, 1 << 129
_FLAGS = re.compile(r"\(\?[ims]+\)")
_TOKEN = re.compile(
    r"""(?P<open>\((?:\?:|\?P?<\w+>|(?![?*])))|(?P<close>\))|(?P<bar>\|)|(?P<place>[$^]|\\[AZbB])
    |(?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
    |(?P<character>\[\^?+(?:\\.|[^][\\])+\]|\\(?:[dDsSwWnrtf\W]|x\w\w|u\w{4}|[pP]\{\w+\})|[^[\\({])|(?P<other>.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_MAY_TAKE_MORE_THAN_ASCII = re.compile(r"^\.|^\[\^|\\[^\Wnrtf]|[^\0-\x7f]")
_TURNS = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}


class _Cost(NamedTuple):
    first: int
    """A bit for each character that can be taken first."""
    miss: int
    """The steps when the next character is none of those."""
    most: int


_Part = Callable[[_Cost], _Cost]


class _NoBound(Exception):
    pass


@lru_cache(maxsize=1024)
def most_steps(pattern: str, ignorecase: bool, length: int, is_ascii: bool, at_start: bool) -> int:
    """For finding every match in a valid pattern's text of up to `length` characters, or the one `at_start`."""
    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    tokens = _without_last_run([(str(token.lastgroup), token[0]) for token in _TOKEN.finditer(pattern, len(flags))])
    reader = _Reader(tokens, flags + "(?i)" * ignorecase, length, is_ascii)
    try:
        branches = reader.branches(0)
        steps = _any_of(branches)(_Cost(0, 1, 1)).most
    except _NoBound:
        return UNBOUNDED
    if any(kind == "repeat" for kind, _ in tokens):  # the library keeps a sorted list of the places where one failed
        steps *= 1 + length // 1024
    anchored = len(branches) == 1 and pattern.startswith(("^", r"\A"), len(flags)) and "m" not in flags
    scan = length * (1 + len(pattern) // 16)  # for a literal that the pattern needs
    return scan + steps * (1 if at_start or anchored else length + 1)


def _without_last_run(tokens: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """What the `+` of a final `\\d+` takes is never given back or read again, so it costs one scan in all."""
    end = len(tokens)
    while end and tokens[end - 1][0] == "close":
        end -= 1
    if end > 1 and tokens[end - 2][0] == "character" and tokens[end - 1][1] in ("+", "*"):
        return tokens[: end - (1 if tokens[end - 1][1] == "+" else 2)] + tokens[end:]
    return tokens


class _Reader:
    def __init__(self, tokens: list[tuple[str, str]], flags: str, length: int, is_ascii: bool) -> None:
        self._tokens, self._flags, self._length, self._is_ascii = iter(tokens), flags, length, is_ascii

    def branches(self, depth: int) -> list[list[_Part]]:
        branches: list[list[_Part]] = [[]]
        before = ""
        for kind, text in self._tokens:
            parts = branches[-1]
            if kind == "close":
                break
            if kind == "bar":
                branches.append([])
            elif kind == "open" and depth < _MAX_DEPTH:
                parts.append(_any_of(self.branches(depth + 1)))
            elif kind == "place":
                parts.append(lambda rest: _Cost(rest.first, rest.miss + 1, rest.most + 1))
            elif kind == "character":
                parts.append(_character(_taken_by(text, self._flags) & ~(_NOT_ASCII * self._is_ascii)))
            elif kind == "repeat" and before in ("open", "character"):
                parts.append(_repeat(parts.pop(), *_turns(text), self._length))
            else:
                raise _NoBound
            before = kind
        return branches


@lru_cache(maxsize=1024)
def _taken_by(character: str, flags: str) -> int:
    import regex

    try:
        taken = regex.compile(flags + character, cache_pattern=False).findall(_ASCII)
    except regex.error:
        raise _NoBound from None
    takes_more = "i" in flags or _MAY_TAKE_MORE_THAN_ASCII.search(character)
    return sum(1 << ord(one) for one in taken) | (_NOT_ASCII if takes_more else 0)


def _turns(repeat: str) -> tuple[int, int]:
    least, comma, most = repeat.strip("{}?").partition(",")
    return _TURNS.get(repeat[0]) or (int(least), int(most or UNBOUNDED) if comma else int(least))


def _character(taken: int) -> _Part:
    return lambda rest: _Cost(taken, 1, rest.most + 1)


def _either(one: _Cost, other: _Cost) -> _Cost:
    both = one.first & other.first
    most = one.most + other.most if both else max(one.most + other.miss, other.most + one.miss)
    return _Cost(one.first | other.first, one.miss + other.miss + 1, most + 1)


def _any_of(branches: list[list[_Part]]) -> _Part:
    def cost(rest: _Cost) -> _Cost:
        total = None
        for parts in branches:
            branch = rest
            for part in reversed(parts):
                branch = part(branch)
            total = branch if total is None else _either(total, branch)
        assert total
        return total._replace(miss=total.miss + 2, most=total.most + 2)

    return cost


def _repeat(body: _Part, least: int, most: int, length: int) -> _Part:
    def cost(rest: _Cost) -> _Cost:
        if (least, most) == (0, 1):
            return _either(body(rest), rest)
        alone = body(_Cost(_PAST_THE_BODY, 0, 0))
        if alone.first & _PAST_THE_BODY:  # a turn can take nothing
            raise _NoBound
        again = _Cost(alone.first | rest.first, alone.miss + rest.miss + 1, UNBOUNDED)
        turn = body(again).most - UNBOUNDED + 1
        if turn >= UNBOUNDED:  # two paths lead to the next turn, so they double with each
            raise _NoBound
        if least < most:
            turn += rest.most if alone.first & rest.first else rest.miss
        steps = min(most, length + 1) * turn + alone.miss + rest.most
        return _Cost(alone.first, alone.miss, steps) if least else again._replace(most=steps)

    return cost
