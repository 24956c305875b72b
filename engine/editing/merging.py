"""Brings two people's changes of one text together."""

from difflib import SequenceMatcher
from itertools import pairwise

Change = tuple[int, int, tuple[str, ...]]


def merged(base: str, theirs: str, mine: str) -> str | None:
    """Gives None if the changes overlap or touch, since then only a person can say what is meant."""
    lines = base.split("\n")
    changes = sorted(_changes(lines, theirs) | _changes(lines, mine))
    if any(later[0] <= earlier[1] for earlier, later in pairwise(changes)):
        return None
    for start, end, new in reversed(changes):
        lines[start:end] = new
    return "\n".join(lines)


def _changes(old: list[str], text: str) -> set[Change]:
    new = text.split("\n")
    blocks = SequenceMatcher(None, old, new).get_opcodes()
    return {(start, end, tuple(new[first:last])) for tag, start, end, first, last in blocks if tag != "equal"}
