"""`max_age`"""

from collections.abc import Iterable

_MOST_SPANS = 32


class AgeClock:
    """Measures how long a message has waited, less the spans in which its flow was paused or paced."""

    def __init__(self, spans: Iterable[list[float]] = (), excused_since: float | None = None) -> None:
        self._spans = [list(span) for span in spans]
        self.excused_since = excused_since

    def excuse(self, excused: bool, now: float) -> bool:
        """Starts or ends such a span. Gives whether that changed anything."""
        if excused == (self.excused_since is not None):
            return False
        if self.excused_since is not None:
            self._spans.append([self.excused_since, now])
            if len(self._spans) > _MOST_SPANS:  # merging errs towards running a message
                self._spans[:2] = [[self._spans[0][0], self._spans[1][1]]]
        self.excused_since = now if excused else None
        return True

    def age(self, queued_at: float, now: float) -> float:
        until = now if self.excused_since is None else max(self.excused_since, queued_at)
        return until - queued_at - sum(max(0, end - max(start, queued_at)) for start, end in self._spans)

    def saved(self) -> tuple[list[list[float]], float | None]:
        return self._spans, self.excused_since
