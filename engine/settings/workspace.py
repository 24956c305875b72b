"""A workspace's settings: what `fuseway.yaml` may say."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from ..data.errors import suggest
from ..data.values import Json, as_text
from ..reading.document import Document, InvalidDocument, Problem, read_document
from ..reading.model import (
    DAY_S,
    Misplaced,
    Model,
    Name,
    OneOrMany,
    duration,
    read_model,
    reads_with,
    size,
    whole_number,
)
from .cluster import ClusterSettings, Durability
from .connections import Connection
from .delivery import ChatSettings, SmtpSettings
from .egress import Egress
from .limits import Limits, OnOutage, Overflow
from .members import May, Member
from .mqtt import MqttSettings
from .tracing import TracingSettings

_Delay = Annotated[float, duration(0, DAY_S)]
_Keep = Annotated[float, duration(0, 36500 * DAY_S)]
_Argument = Annotated[str, reads_with(as_text, str | float)]


class EngineSettings(Model):
    lease: Annotated[float, duration(0.1, DAY_S)] = 300
    retry_delays: Annotated[list[_Delay], OneOrMany] = Field(default=[10, 60], min_length=1)
    solo_workers: Annotated[int, whole_number(1, 1024)] = 16
    grace: Annotated[float, duration(0, 3600)] = 20


class Retention(Model):
    completed: _Keep = 7 * DAY_S
    failed: _Keep = 30 * DAY_S
    readings: _Keep = 90 * DAY_S
    identities: _Keep = 4 * DAY_S
    max_size: Annotated[int, size(2**20, 2**39)] = 10 * 2**30


class Settings(Model):
    limits: Limits = Field(default_factory=Limits)
    lock_limits: bool = False
    overflow: Overflow = "drop"
    on_outage: OnOutage = "fail"
    durability: Durability = "local"
    engine: EngineSettings = Field(default_factory=EngineSettings)
    retention: Retention = Field(default_factory=Retention)
    mqtt: MqttSettings | None = None
    egress: Egress = Field(default_factory=Egress)
    members: list[Member] = Field(default=[])
    smtp: SmtpSettings | None = None
    chat: ChatSettings | None = None
    public_url: str | None = None
    cluster: ClusterSettings | None = None
    tracing: TracingSettings | None = Field(
        default=None, description="Sends a span for each run and step to an OpenTelemetry collector."
    )
    ignore: Annotated[list[Annotated[str, Field(pattern=r"[^./]")]], OneOrMany] = Field(
        default=[], description="Lists files and folders that hold no flows, such as `compose.yaml` or `charts/*`."
    )
    config: dict[str, Any] = Field(default={}, description="Holds values that expressions read as `config.NAME`.")
    connections: dict[Name, Connection] = Field(
        default={}, description="Names the servers and databases that steps use."
    )
    folders: dict[Name, str] = Field(
        default={}, description="Names the folders that steps may use. A relative path starts at the workspace."
    )
    programs: dict[Name, Annotated[list[_Argument], OneOrMany, Field(min_length=1)]] = Field(
        default={}, description="Names the programs that the step `program` may run, each with its first arguments."
    )
    environments: dict[Name, dict[str, Any] | None] = Field(
        default={}, description="Holds settings that `--env NAME` merges over these. A null there removes a key."
    )
    environment: str = Field(default="", exclude=True)
    written: Any = Field(default=None, exclude=True)
    """As they were read, with their environment merged in."""

    @field_validator("members")
    @classmethod
    def _each_once(cls, members: list[Member]) -> list[Member]:
        ids = [member.id for member in members]
        if len(set(ids)) < len(ids):
            again = next(index for index, member in enumerate(ids) if member in ids[:index])
            raise Misplaced(f"the member '{ids[again]}' is listed twice", again)
        return members

    @field_validator("public_url")
    @classmethod
    def _is_url(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s?#<>]+", url, re.IGNORECASE):
            raise ValueError("write it like https://flows.example.com")
        return url

    @model_validator(mode="after")
    def _can_replicate(self) -> Self:
        if self.durability == "replicated" and not self.cluster:
            raise Misplaced("'durability: replicated' needs the setting 'cluster'", "durability")
        return self

    @cached_property
    def owner(self) -> Member:
        """Whom the owner token stands for: the first owner that is listed, else one called `owner`."""
        return next((member for member in self.members if member.role == "owner"), Member(id="owner", role="owner"))

    @cached_property
    def roster(self) -> dict[str, Member]:
        """By id. If no member is an owner or admin, `owner` is one too, so that notices reach someone."""
        roster = {member.id: member for member in self.members}
        return roster if any(member.may(May.ADMINISTER) for member in self.members) else {"owner": self.owner} | roster

    def lacks(self, group: str, name: str, *kinds: str) -> Iterator[str]:
        """Says so if `connections`, `folders` or `programs` has no such entry, or a connection of another kind."""
        if name not in (known := getattr(self, group)):
            yield f"the settings have no '{name}' under '{group}'{suggest(name, known)}"
        elif kinds and known[name].kind not in ("", *kinds):
            yield f"the connection '{name}' is for {known[name].kind}, which this step cannot use"

    def limits_of(self, own: Limits) -> Limits:
        """The workspace's limits, changed by those that a flow writes."""
        ignored = self.locked(own)
        return self.limits.model_copy(update={name: getattr(own, name) for name in own.model_fields_set - ignored})

    def locked(self, own: Limits) -> set[str]:
        return own.looser_than(self.limits) if self.lock_limits else set()


def load_settings(source: str, environment: str = "") -> Settings:
    """Every environment is checked, so that a mistake in one shows before it is used."""
    document = read_document(source)
    chosen = base = read_model(Settings, document)
    base.written = document.value
    if environment and environment not in base.environments:
        advice = suggest(environment, base.environments) or f"; they have {', '.join(base.environments) or 'none'}"
        raise InvalidDocument(Problem(1, f"the settings have no environment '{environment[:60]}'{advice}"))
    for name, changes in base.environments.items():
        own = {path[2:]: line for path, line in document.lines.items() if path[:2] == ("environments", name)}
        written = _merged(document.value | {"environments": {}}, changes or {})
        settings = read_model(Settings, Document(written, document.lines | own))
        settings.written, settings.environment = written, name
        chosen = settings if name == environment else chosen
    return chosen


def _merged(base: Json, changes: Json) -> Json:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    merged = base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if changes.get(key, "kept") is not None}
