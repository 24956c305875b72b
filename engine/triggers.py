"""What may stand under a flow's `on`."""

import re
from typing import Annotated, Self

from pydantic import Field, model_validator

from .expressions import Template, compile_text
from .model import Model, Name, OneOrMany, reads_with
from .values import Json


def read_secret(written: Json) -> Template:
    if not isinstance(written, str) or not written.strip():
        raise ValueError('expected text such as "{{ secrets.NAME }}"')
    # Without its braces the reference would itself become the password.
    return compile_text("{{ " + written + " }}" if re.fullmatch(r"secrets\.\w+", written) else written)


Secret = Annotated[Template, reads_with(read_secret, str)]


class Auth(Model):
    """With no scheme, this is `auth: none`: open on purpose."""

    bearer: Secret | None = None

    @classmethod
    def expand(cls, written: Json) -> Json:
        if written == {}:
            raise ValueError("name a scheme, such as bearer, or write 'auth: none'")
        return {} if isinstance(written, str) and written.lower() == "none" else written

    @model_validator(mode="after")
    def _one_scheme(self) -> Self:
        if len(self.model_fields_set) > 1:
            raise ValueError("name only one scheme")
        if self.model_fields_set and self.scheme is None:
            raise ValueError("the scheme needs a secret")
        return self

    @property
    def scheme(self) -> tuple[str, Template] | None:
        return next(((name, secret) for name in self.model_fields_set if (secret := getattr(self, name))), None)


class Webhook(Model):
    auth: Auth | None = None


class Triggers(Model):
    webhook: Webhook | None = None
    event: Annotated[list[Name], OneOrMany] = Field(default=[])

    @classmethod
    def expand(cls, written: Json) -> Json:
        merged = {}
        for trigger in written if isinstance(written, list) else [written or {}]:
            trigger = {trigger: None} if isinstance(trigger, str) else trigger
            if not isinstance(trigger, dict):
                return trigger
            for kind, options in trigger.items():
                if kind in merged:
                    raise ValueError(f"'{kind}' is listed twice")
                merged[kind] = {} if options is None else options
        return merged

    def summaries(self) -> list[str]:
        return (["webhook"] if self.webhook else []) + [f"event {name}" for name in self.event]
