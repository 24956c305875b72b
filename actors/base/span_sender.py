"""Takes spans to the collector. Nothing waits for it: what does not fit in its queues is dropped, and counted."""

import threading
from collections import deque
from typing import TYPE_CHECKING

from ...engine.execution.spans import Span, Stretch, spans_of
from .actor import log

if TYPE_CHECKING:
    from .otlp import Collector

MOST_SPANS, _SPANS_A_REQUEST = 20_000, 512
_MOST_UNREAD_BYTES, _BYTES_A_STRETCH = 32 * 2**20, 500
_GATHER_S, _LAST_CHANCE_S = 0.2, 2


class SpanSender:
    """One thread reads journals and another sends, so a slow collector keeps no run's data in memory."""

    def __init__(self) -> None:
        self.sent = self.dropped = 0
        self.waiting = 0
        """Spans that are queued or on their way."""
        self.problem: str | None = None
        self._url = ""
        self._unread: deque[Stretch] = deque()
        self._unread_bytes = 0
        self._spans: deque[Span] = deque()
        self._changed, self._closing = threading.Condition(), threading.Event()
        self._collector: Collector | None = None

    def offer(self, url: str, stretch: Stretch) -> None:
        with self._changed:
            if not self._url:
                for work in (self._read, self._send):
                    threading.Thread(target=work, name="tracing", daemon=True).start()
            self._url = url
            if self._unread_bytes > _MOST_UNREAD_BYTES:
                return self._drop(1, "runs end faster than their spans can be made")
            self._unread_bytes += len(stretch.journal) + _BYTES_A_STRETCH
            self._unread.append(stretch)
            if len(self._unread) == 1:
                self._changed.notify_all()
        return None

    def view(self) -> dict[str, int | str | None]:
        with self._changed:
            return {"sent": self.sent, "dropped": self.dropped, "waiting": self.waiting, "problem": self.problem}

    def close(self) -> None:
        self._closing.set()
        with self._changed:
            if not self._changed.wait_for(lambda: not (self._unread_bytes or self.waiting), _LAST_CHANCE_S):
                log.warning("%d spans were not sent before the host ended", self.waiting + len(self._unread))

    def _drop(self, number: int, why: str) -> None:
        if not self.problem:
            log.warning("spans are being dropped: %s", why)
        self.dropped, self.problem = self.dropped + number, why

    def _read(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unread)
            self._closing.wait(_GATHER_S)  # each wake costs the writer more than a span does
            while self._unread:
                self._queue(self._unread.popleft())
            with self._changed:
                self._changed.notify_all()

    def _queue(self, stretch: Stretch) -> None:
        try:
            spans = list(spans_of(stretch))
        except Exception as error:  # a function can write anything to its journal
            spans = []
            with self._changed:
                self._drop(1, f"the journal of the run {stretch.run} cannot be read ({type(error).__name__})")
        with self._changed:
            self._unread_bytes -= len(stretch.journal) + _BYTES_A_STRETCH
            kept = spans[max(len(spans) + self.waiting - MOST_SPANS, 0) :]  # the run's own is the last
            if len(kept) < len(spans):
                self._drop(len(spans) - len(kept), self.problem or f"more than {MOST_SPANS} wait for the collector")
            self._spans += kept
            self.waiting += len(kept)
            if self.waiting >= _SPANS_A_REQUEST > self.waiting - len(kept):
                self._changed.notify_all()

    def _send(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._spans)
                batch = [self._spans.popleft() for _ in range(min(len(self._spans), _SPANS_A_REQUEST))]
            problem = self._export(batch)
            with self._changed:
                self.waiting -= len(batch)
                if problem:
                    self._drop(len(batch), problem)
                else:
                    self.sent += len(batch)
                    self.problem = self.problem if self.waiting else None
                self._changed.notify_all()

    def _export(self, batch: list[Span]) -> str | None:
        try:
            if not self._collector or self._collector.url != self._url:
                from .otlp import Collector

                self._collector = Collector(self._url)
            return self._collector.send(batch)
        except Exception as error:  # such as the extra being missing
            return f"{type(error).__name__}: {error}"
