"""Cuts one page from a list."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from ..api.common import Page

T = TypeVar("T")


def one_page(page: Page, things: Iterable[T], cursor_of: Callable[[T], object]) -> tuple[list[T], str | None]:
    """Gives the page's things, and the next page's cursor if there is one."""
    found = list(islice(things, page.limit + 1))
    return found[: page.limit], str(cursor_of(found[-2])) if len(found) > page.limit else None
