"""Printing. All text passes through here, so that a user's data is never markup or a terminal's command."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

Part = str | tuple[str, str]
"""Text, or text and its Rich style."""

_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {
    word: style
    for style, words in {
        "green": "completed active up resolved",
        "red": "failed dropped stopped error critical unreachable",
        "yellow": "caught paused cancelled warning down",
        "cyan": "running waiting queued",
    }.items()
    for word in words.split()
}


class Failure(Exception):
    """A command cannot do its job: the message is printed and the exit code is 1."""


@cache
def _console(err: bool) -> "Console":
    from rich.console import Console

    # soft_wrap leaves wrapping to the terminal, so that an id can be copied in one piece.
    return Console(file=sys.stderr if err else sys.stdout, soft_wrap=True, markup=False, emoji=False, highlight=False)


def visible(text: str) -> str:
    """Spells out control characters, line breaks, and the marks that reorder text."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def _styled(part: Part) -> tuple[str, str]:
    text, style = part if isinstance(part, tuple) else (part, "")
    return visible(text), style


def say(*parts: Part, err: bool = False) -> None:
    """Prints one line, never wrapped."""
    stream = sys.stderr if err else sys.stdout
    if stream and not stream.isatty() and "FORCE_COLOR" not in os.environ:  # Rich takes a tenth of a second to load
        print("".join(_styled(part)[0] for part in parts).rstrip(), file=stream, flush=True)
        return
    from rich.text import Text

    line = Text.assemble(*map(_styled, parts))
    line.rstrip()
    _console(err).print(line)


def note(text: str) -> None:
    """A remark for people, kept out of what a pipe receives."""
    say((text, "dim"), err=True)


def complain(message: str) -> None:
    first, *rest = message.split("\n")
    say(("error: ", "bold red"), first, err=True)
    for line in rest:
        say("  ", line, err=True)


def print_json(body: Any) -> None:
    print(json.dumps(body, indent=2))


def print_answer(body: Any, as_json: bool, *line: Part) -> None:
    """`body` for a script, or `line` for a person."""
    if as_json:
        print_json(body)
    else:
        say(*line)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Part]], whole: bool = False) -> None:
    """One line a row. Unless `whole`, the last column is cut to fit a terminal, so ids belong in the others."""
    from rich.cells import cell_len

    table = [[(heading, "bold") for heading in headings], *([_styled(cell) for cell in row] for row in rows)]
    widths = [max(cell_len(row[column][0]) for row in table) + 2 for column in range(len(headings) - 1)]
    for *cells, (last, last_style) in table:
        padded = [
            (text + " " * (width - cell_len(text)), style) for (text, style), width in zip(cells, widths, strict=True)
        ]
        say(*padded, (last if whole else cut(last, room(sum(widths))), last_style))


def print_page(
    page: dict[str, Any],
    headings: Sequence[str],
    row: Callable[[Any], Sequence[Part]],
    empty: str,
    as_json: bool,
    *,
    things: str = "entries",
    whole: bool = True,
) -> None:
    """A whole list, or the first page of one that has the newest first."""
    if as_json:
        print_json(page)
    elif not page["items"]:
        note(empty)
    else:
        print_table(headings, map(row, page["items"]), whole)
        if page["next"] is not None:
            note(f"Raise --limit to see older {things}.")


def print_fields(fields: Iterable[tuple[str, Part | None]]) -> None:
    """Aligned labels and values; a value of None is left out."""
    shown = [(label, value) for label, value in fields if value is not None]
    width = max((len(label) for label, _ in shown), default=0) + 2
    for label, value in shown:
        say((label.ljust(width), "dim"), value)


def room(used: int) -> int:
    """How many characters of a long value to show after `used` columns."""
    return max(_console(False).width - used, 30) if _console(False).is_terminal else 120


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def state(word: str) -> tuple[str, str]:
    """A status in its colour."""
    return word, _STYLES.get(word, "")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def local_time(moment: str | None) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S") if moment else ""


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms" if seconds >= 0.001 else "<1ms"
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days}d{hours}h" if days else f"{hours}h{minutes}m" if hours else f"{minutes}m{seconds}s"
