"""Tunes the interpreter of a process that is Fuseway's own."""

import gc
import os
import sys
import time
from contextlib import suppress

# Runs make many short-lived objects and few cycles. At the default of 700, each batch would be walked several times.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_LOOK_S, _BUSY_SHARE = 0.1, 0.12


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
    _preempt(False)


class PreemptsUnlessBusy:
    """A busy thread that waits its turn finds more to do when it wakes. A quiet one must get past those that spin."""

    def __init__(self) -> None:
        self._looked_at = self._used_s = 0.0

    def look(self) -> None:
        """Call it often, on that thread."""
        if (elapsed_s := time.monotonic() - self._looked_at) > _LOOK_S:
            used_s = time.thread_time()
            _preempt(used_s - self._used_s < _BUSY_SHARE * elapsed_s)
            self._looked_at, self._used_s = self._looked_at + elapsed_s, used_s


def _preempt(may: bool) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == (os.SCHED_BATCH if may else os.SCHED_OTHER):
                os.sched_setscheduler(0, os.SCHED_OTHER if may else os.SCHED_BATCH, os.sched_param(0))
