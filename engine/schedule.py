"""The `schedule` trigger."""

from .model import Model


class Schedule(Model):
    def summary(self) -> str:
        raise NotImplementedError
