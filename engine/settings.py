"""A workspace's settings: what `fuseway.yaml` may say."""

from typing import Annotated

from pydantic import Field

from .document import read_document
from .egress import Egress
from .limits import Limits
from .model import DAY_S, Model, OneOrMany, duration, read_model, size, whole_number
from .mqtt_settings import MqttSettings

_Delay = Annotated[float, duration(0, DAY_S)]
_Keep = Annotated[float, duration(0, 36500 * DAY_S)]


class EngineSettings(Model):
    lease: Annotated[float, duration(0.1, DAY_S)] = 300
    retry_delays: Annotated[list[_Delay], OneOrMany] = Field(default=[10, 60], min_length=1)
    solo_workers: Annotated[int, whole_number(1, 1024)] = 16
    grace: Annotated[float, duration(0, 3600)] = 20


class Retention(Model):
    completed: _Keep = 7 * DAY_S
    failed: _Keep = 30 * DAY_S
    readings: _Keep = 90 * DAY_S
    max_size: Annotated[int, size(2**20, 2**39)] = 10 * 2**30


class Settings(Model):
    limits: Limits = Field(default_factory=Limits)
    lock_limits: bool = False
    engine: EngineSettings = Field(default_factory=EngineSettings)
    retention: Retention = Field(default_factory=Retention)
    mqtt: MqttSettings | None = None
    egress: Egress = Field(default_factory=Egress)
    public_url: str | None = None

    def limits_of(self, own: Limits) -> Limits:
        """The workspace's limits, changed by those that a flow writes."""
        ignored = self.locked(own)
        return self.limits.model_copy(update={name: getattr(own, name) for name in own.model_fields_set - ignored})

    def locked(self, own: Limits) -> set[str]:
        return own.looser_than(self.limits) if self.lock_limits else set()


def load_settings(source: str) -> Settings:
    return read_model(Settings, read_document(source))
