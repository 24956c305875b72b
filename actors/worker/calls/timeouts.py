"""Timeouts for many short calls. They share one timer, since setting and cancelling its own is a tenth of a call."""

import asyncio
import math


class Timeouts:
    def __init__(self) -> None:
        self.open: set[Timeout] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = math.inf

    def ring_by(self, due: float) -> None:
        if due < self._rings_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._rings_at = asyncio.get_running_loop().call_at(due, self._ring), due

    def _ring(self) -> None:
        now, self._rings_at = max(self._rings_at, asyncio.get_running_loop().time()), math.inf
        for timeout in [timeout for timeout in self.open if timeout.due <= now]:
            self.open.remove(timeout)
            timeout.expired = timeout.task.cancel()
        self.ring_by(min((timeout.due for timeout in self.open), default=math.inf))


class Timeout:
    """Raises TimeoutError from its block, as `asyncio.timeout` does."""

    __slots__ = ("_cancelling", "_timeouts", "due", "expired", "task")

    def __init__(self, timeouts: Timeouts, seconds: float) -> None:
        task = asyncio.current_task()
        assert task
        self._timeouts, self.task, self._cancelling, self.expired = timeouts, task, task.cancelling(), False
        self.move(task.get_loop().time() + seconds)

    def move(self, due: float) -> None:
        self.due = due
        self._timeouts.ring_by(due)

    def __enter__(self) -> "Timeout":
        self._timeouts.open.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timeouts.open.discard(self)
        if self.expired and self.task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError
