"""How many workers the machine has cores for."""

import os
import time

_LOOK_S, _CALM_S = 0.25, 1
_BUSY_SHARE = 0.35


class Cores:
    """A busy host needs a core to itself: every run passes through it, so a worker that takes its turn slows all."""

    def __init__(self) -> None:
        self._count = os.cpu_count() or 1
        self._looked_at = self._used_s = self._busy_at = 0.0

    def for_workers(self, now: float) -> int:
        if (elapsed_s := now - self._looked_at) > _LOOK_S:
            used_s = time.process_time()
            # After a rest, nothing is known of the load that now begins.
            if elapsed_s > _CALM_S or used_s - self._used_s > _BUSY_SHARE * elapsed_s:
                self._busy_at = now
            self._looked_at, self._used_s = now, used_s
        return max(self._count - (self._looked_at - self._busy_at < _CALM_S), 1)
