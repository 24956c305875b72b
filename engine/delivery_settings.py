"""The `smtp` and `chat` settings."""

from .model import Model


class SmtpSettings(Model):
    host: str


class ChatSettings(Model):
    url: str
