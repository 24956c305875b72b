"""Finds the dead letters whose runs a filter matches, newest first, a bounded part of the store at a time."""

from collections.abc import Iterator

from ...storage.store import Store, Tx
from ...storage.tables import dead_letters
from ...storage.tables.dead_letters import Letter, known_letter
from . import finding

_PAGE = 1000


def page(
    tx: Tx, wanted: finding.Wanted, reasons: list[str], cursor: str | None, limit: int
) -> tuple[list[Letter], str | None]:
    """Gives the next page's cursor too. A page is short, or empty, if the budget ends first."""
    search, found, reached = finding.Search(tx, wanted), list[Letter](), None
    for letter_id in dead_letters.ids(tx, search.flows, reasons, after=cursor, backwards=True):
        if search.matches((letter := known_letter(tx, letter_id)).run):
            if len(found) == limit:
                return found, reached
            found.append(letter)
        reached = letter_id
        if search.spent >= finding.BUDGET:
            return found, reached
    return found, None


def every(store: Store, wanted: finding.Wanted, reasons: list[str]) -> Iterator[str]:
    cursor = None
    while True:
        with store.reading() as tx:
            found, cursor = page(tx, wanted, reasons, cursor, _PAGE)
        yield from (letter.id for letter in found)
        if cursor is None:
            return


def count(store: Store, wanted: finding.Wanted, reasons: list[str]) -> int:
    return sum(1 for _ in every(store, wanted, reasons))
