"""A progress bar for work that the daemon does in bulk."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...engine.data.errors import Refusal
from ..terminal.output import Failure
from .api import Api

_LOOK_EVERY_S = 0.2


@contextmanager
def showing_progress(api: Api, title: str) -> Iterator[None]:
    """Only on a terminal, and only once the work has taken long enough to notice."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    over = threading.Event()
    watcher = threading.Thread(target=_watch, args=(api, title, over), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join(1)


def _watch(api: Api, title: str, over: threading.Event) -> None:
    if over.wait(_LOOK_EVERY_S):
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with suppress(Refusal, Failure), Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar, total = progress.add_task(title, total=None), 0
        while not over.is_set():
            if jobs := api.get("/status")["bulk"]:
                total = max(total, jobs[-1]["total"])  # a host that has done its part no longer lists it
                progress.update(bar, completed=total - jobs[-1]["total"] + jobs[-1]["done"], total=total)
            over.wait(_LOOK_EVERY_S)
