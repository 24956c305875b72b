"""Tunes the interpreter of a process that is Fuseway's own."""

import gc
import os
import sys
from contextlib import suppress

# Runs make many short-lived objects and few cycles. At the default of 700, each batch would be walked several times.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def start_lean() -> None:
    """Call it before the imports."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    # httpx would load its own command line, and rich and pygments with it. It does without when this import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def tune_gc() -> None:
    """Call it once the process has started: what it holds by then is never walked again."""
    gc.collect(0)  # the older objects have been through this, and with many flows would take half a second
    gc.freeze()


def never_preempt() -> None:
    """A thread that is woken may no longer push aside its waker, whose interpreter lock it would only wait for."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
