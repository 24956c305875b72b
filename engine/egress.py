"""Where outgoing calls may go."""

from pydantic import Field

from .model import Model


class Egress(Model):
    allow: list[str] | None = Field(default=None)
