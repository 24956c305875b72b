"""`failures_in_a_row`"""

from dataclasses import dataclass


@dataclass
class FailureStreak:
    length: int = 0

    def trips(self, status: str, limit: int) -> bool:
        """Notes how a run ended. A cancelled or dropped one says nothing about the flow."""
        if status == "completed":
            self.length = 0
        elif status == "failed":
            self.length += 1
            if self.length >= limit:
                self.length = 0
                return True
        return False
