"""The `cluster` settings."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..data.values import Json
from ..reading.model import AnyCase, Model, OneOrMany, duration, reads_with, size, whole_number
from ..reading.secrets import Secret


def read_host_name(written: Json) -> str:
    """It stands in NATS subjects and stream names. As with machines' names, letter case means nothing."""
    if type(written) not in (str, int) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", str(written)):
        raise ValueError(f"{repr(written)[:70]} must be up to 63 letters (a to z), digits, - or _")
    return str(written).lower()


def _read_url(written: Json) -> str:
    """No error repeats the URL, which may hold a password."""
    if "@" in str(written):
        raise ValueError("give the user and password under 'credentials', not in the URL")
    found = re.fullmatch(
        r"(?:(nats|tls)://)?([\w.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?", str(written).strip().lower()
    )
    if not isinstance(written, str) or not found or not 0 < int(found[3] or 4222) < 65536:
        raise ValueError("expected nats://HOST:PORT or tls://HOST:PORT; for several, write a list")
    return f"{found[1] or 'nats'}://{found[2]}:{found[3] or 4222}"


HostName = Annotated[str, reads_with(read_host_name, str)]
Durability = Annotated[Literal["local", "replicated"], AnyCase]


class Credentials(Model):
    file: str | None = None
    user: Secret | None = None
    password: Secret | None = None
    token: Secret | None = None

    @classmethod
    def expand(cls, written: Json) -> Json:
        return {"file": written} if isinstance(written, str) else super().expand(written)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if {name for name, value in self if value} not in ({"file"}, {"token"}, {"user", "password"}):
            raise ValueError("give the path of a .creds file, or 'token', or 'user' and 'password'")
        return self


class ClusterSettings(Model):
    nats: Annotated[list[Annotated[str, reads_with(_read_url, str)]], OneOrMany] = Field(min_length=1)
    host: HostName | None = None
    workspace: HostName = "default"
    credentials: Credentials | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    replicas: Annotated[int, whole_number(1, 5)] | None = None
    max_bytes: Annotated[int, size(1024**2, 100 * 1024**4)] | None = None
    on_partition: Annotated[Literal["continue", "hold"], AnyCase] = "continue"
    unreachable_after: Annotated[float, duration(2, 3600)] = 15
    failover_after: Annotated[float, duration(2, 3600)] = 10

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("'key_file' needs 'cert_file'")
        return self
