"""The `mqtt` settings."""

from .model import Model


class MqttSettings(Model):
    url: str
