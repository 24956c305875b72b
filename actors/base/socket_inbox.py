"""An inbox that also wakes its actor for sockets, so that one thread serves both."""

import selectors
import socket
from collections import deque
from contextlib import suppress
from typing import Any

from .actor import Actor, Inbox

_IDLE_SLEEP_S = 5


class SocketInbox(Inbox):
    def __init__(self, actor: Actor[Any]) -> None:
        super().__init__(actor)
        self.selector = selectors.DefaultSelector()
        self._readable: deque[Any] = deque()
        self._waker, self._wakee = socket.socketpair()
        self._waker.setblocking(False)
        self._asleep = False
        self.selector.register(self._wakee, selectors.EVENT_READ)

    def put(self, envelope: Any, /) -> None:
        super().put(envelope)
        if self._asleep:
            with suppress(OSError):
                self._waker.send(b"!")

    def get(self) -> Any:
        if not self._actor.actor_stopped.is_set():
            self._asleep = True
            events = self.selector.select(self.begin_sleep() if self.empty() else 0)
            self._asleep = False
            self._readable.extend(key.data for key, mask in events if key.data and mask & selectors.EVENT_READ)
            if any(key.data is None for key, _ in events):
                self._wakee.recv(4096)
            if self.empty():
                self._actor.actor_ref.tell(None)
        return self._wakeups.get()

    def take_readable(self) -> list[Any]:
        """The `data` of each registered socket that could be read at the last wake."""
        return [self._readable.popleft() for _ in range(len(self._readable))]

    def readable_within(self, seconds: float) -> list[Any]:
        """Likewise, for an actor that waits in the middle of its turn."""
        return [key.data for key, mask in self.selector.select(seconds) if key.data and mask & selectors.EVENT_READ]

    def timeout_s(self) -> float:
        """Never for ever, so that a far deadline which another thread sets needs no wake."""
        return _IDLE_SLEEP_S if (timeout_s := super().timeout_s()) is None else timeout_s

    def close(self) -> None:
        self.selector.close()
        self._waker.close()
        self._wakee.close()
