"""`backlog`: how many messages wait on the whole host."""


class Backlog:
    """Each flow's actor writes only its own entry, so no lock is needed."""

    def __init__(self) -> None:
        self._waiting: dict[str, int] = {}

    def report(self, flow: str, waiting: int) -> None:
        if waiting:
            self._waiting[flow] = waiting
        else:
            self._waiting.pop(flow, None)

    def besides(self, flow: str) -> int:
        return sum(list(self._waiting.values())) - self._waiting.get(flow, 0)
