"""One flow's queue: in order of arrival, and one run at a time for each `key`."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import count

from ..records.runs import Ticket

RESUMING, FRESH, FROM_INSIDE, RETRIED, REPLAYED = LANES = range(5)
"""Only a root flow has FROM_INSIDE, so that slowing its inside messages delays no device. The last two hold bulk
work, started before or not, which takes turns with new input."""

StoredHolder = Callable[[str], str | None]
"""Gives the run that holds a key, as of the last commit."""


class FlowQueue:
    def __init__(self, stored_holder: StoredHolder) -> None:
        self._stored_holder = stored_holder
        self.waiting = 0
        """The messages that have never started."""
        self._entries: dict[str, tuple[int, int, Ticket]] = {}  # order, lane, ticket
        self._lanes: list[list[tuple[int, str]]] = [[] for _ in LANES]
        self._order = count()
        self.arrivals: OrderedDict[str, Ticket] = OrderedDict()
        """Waiting messages that can expire or be pushed out, oldest first."""
        self.replays: OrderedDict[str, Ticket] = OrderedDict()
        """Those that a person sent back. A stop can expire them again, but a full queue does not undo the replay."""
        self._holders: dict[str, str] = {}
        """By key, the run that has started and not ended. A parked one is here only if others queued behind it."""
        self._held_keys: dict[str, str] = {}
        self._lines: dict[str, list[tuple[str, str]]] = {}
        """By key, a heap of the other runs. One that is retried gets back its place in the order of arrival."""

    def __contains__(self, run: str) -> bool:
        return run in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def tickets(self) -> Iterator[Ticket]:
        return (ticket for _, _, ticket in self._entries.values())

    def _hold_key(self, key: str, run: str) -> None:
        self._holders[key], self._held_keys[run] = run, key

    def is_taken(self, key: str | None) -> bool:
        return bool(key and (self._holder_of(key) is not None or self._stored_holder(key) is not None))

    def _holder_of(self, key: str) -> str | None:
        """The run that has the key, or that will get it next. With None, only the store knows."""
        successor = self._next_in_line(key)
        return self._holders.get(key, successor)

    def _next_in_line(self, key: str) -> str | None:
        line = self._lines.get(key, [])
        while line and not ((entry := self._entries.get(line[0][1])) and entry[2].key == key):
            heapq.heappop(line)
        if not line:
            self._lines.pop(key, None)
        return line[0][1] if line else None

    def add(self, ticket: Ticket, lane: int) -> None:
        run, key = ticket.run, ticket.key
        self.remove(run)
        if key and self._holder_of(key) is None and (holder := self._stored_holder(key)) is not None:
            self._release_key(holder)
            self._hold_key(key, holder)  # if it ends, or has just ended, `forget` is still to come
        self._entries[run] = (next(self._order), lane, ticket)
        if not ticket.started:
            self.waiting += ticket.messages
            if not (ticket.patient or ticket.awaited):
                (self.replays if ticket.replayed else self.arrivals)[run] = ticket
        if key and (self._holders.get(key) != run or ticket.replayed or not ticket.started):
            heapq.heappush(self._lines.setdefault(key, []), (ticket.arrival, run))
            self._release_key(run)
        if not key or self._holder_of(key) == run:
            self._make_ready(run)

    def _make_ready(self, run: str) -> None:
        order, lane, _ = self._entries[run]
        heapq.heappush(self._lanes[lane], (order, run))

    def head(self, lane: int) -> Ticket | None:
        ready = self._lanes[lane]
        while ready:
            order, run = ready[0]
            entry = self._entries.get(run)
            if entry and entry[0] == order and (not entry[2].key or self._holder_of(entry[2].key) == run):
                return entry[2]
            heapq.heappop(ready)
        return None

    def start(self, ticket: Ticket) -> None:
        if ticket.key:
            self._hold_key(ticket.key, ticket.run)
        self.remove(ticket.run)

    def remove(self, run: str) -> None:
        """Takes a run out of the queue. One that has started keeps its key."""
        if (entry := self._entries.pop(run, None)) is None:
            return
        _, lane, ticket = entry
        self.head(lane)  # clears what was removed from the front, even while nothing starts
        if not ticket.started:
            self.waiting -= ticket.messages
            (self.replays if ticket.replayed else self.arrivals).pop(run, None)
        if ticket.key:
            self._pass_on(ticket.key)

    def park(self, run: str) -> None:
        """It keeps its key. The store remembers that, so that parked runs take no memory."""
        self.remove(run)
        if (key := self._held_keys.get(run)) is not None and self._next_in_line(key) is None:
            self._release_key(run)

    def forget(self, run: str) -> None:
        """The run has ended, so its key passes to the next in line."""
        self.remove(run)
        self._release_key(run)

    def _release_key(self, run: str) -> None:
        if (key := self._held_keys.pop(run, None)) is not None:
            del self._holders[key]
            self._pass_on(key)

    def _pass_on(self, key: str) -> None:
        if (successor := self._holder_of(key)) is not None and key not in self._holders:
            self._make_ready(successor)
