"""Applies retention: by age, and by size when the store nears `max_size`."""

from collections.abc import Callable

from ..storage import endings
from . import clock
from .actor import Actor, Mailbox
from .hub import Hub
from .transitions import retention
from .writer import Job

_GATHER_S = 1  # between sweeps for age, so that one commit removes many runs


class Janitor(Actor[None]):
    """Rung when a run ends and nothing else is waiting to expire, and whenever the store has grown a little."""

    def __init__(self, mailbox: Mailbox[None], on_crash: Callable[[BaseException], None], hub: Hub) -> None:
        super().__init__(mailbox, on_crash)
        self._hub = hub
        self._sweeping = False
        self._rest_until = 0.0

    def handle(self, messages: list[None]) -> None:
        hub, now = self._hub, clock.now()
        self._sweeping = self._sweeping and not messages
        self.deadline = None
        if self._sweeping:
            return
        hub.store.forget_dead_readers()
        keep = hub.catalog.settings.retention
        hub.janitor_waits_for = set(endings.SHELVES)  # or a run that ends during the look would ring nobody
        with hub.store.reading() as tx:
            oldest = [ending for shelf in endings.SHELVES if (ending := endings.oldest(tx, shelf))]
            used = tx.used_bytes()
        hub.store_full = used >= keep.max_size
        hub.janitor_waits_for = set(endings.SHELVES) - {ending.shelf for ending in oldest}
        due = min((ending.at + getattr(keep, ending.shelf) for ending in oldest), default=None)
        crowded = used >= keep.max_size * retention.NEARLY_FULL
        if now < min(self._rest_until, now + _GATHER_S):
            self.deadline = self._rest_until
        elif crowded or (due is not None and due <= now):
            self._sweeping = True
            hub.writer.post(Job(retention.sweep, (), self._swept))
        else:
            self.deadline = due

    def _swept(self, more: bool | None, _error: Exception | None) -> None:
        self._rest_until = 0 if more else clock.now() + _GATHER_S
        self.mailbox.post(None)
