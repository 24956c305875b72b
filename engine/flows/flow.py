"""A flow, as its file describes it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from ..data.json_schema import JsonSchema
from ..data.units import parse_rate
from ..expressions import Template
from ..reading.document import Path
from ..reading.model import DAY_S, AnyCase, Expression, Model, Name, duration, reads_with
from ..settings.cluster import Durability, HostName
from ..settings.limits import Limits, OnOutage, Overflow
from ..settings.members import MemberId
from ..settings.workspace import Settings
from ..steps.base import Step, Steps
from ..steps.label import Labels
from ..triggers.registry import Triggers
from .batch import Batch


class Flow(Model):
    name: Name = ""
    description: str = ""
    on: Triggers = Field(default_factory=Triggers)
    input: Annotated[JsonSchema, reads_with(JsonSchema, dict[str, Any])] | None = None
    steps: Steps
    limits: Limits = Field(default_factory=Limits)
    root: bool = False
    key: Expression | None = None
    labels: Labels | None = None
    batch: Batch | None = None
    rate: Annotated[float, reads_with(parse_rate, str)] | None = None
    """The seconds between two starts."""
    overflow: Overflow = "drop"
    on_outage: OnOutage = "fail"
    timeout: Annotated[float, duration(0.01, 36500 * DAY_S)] | None = None
    record: Annotated[Literal["full", "errors", "minimal"], AnyCase] = "full"
    expect_every: Annotated[float, duration(0.1, 366 * DAY_S)] | None = None
    sealed: bool = False
    host: HostName | None = None
    durability: Durability = "local"
    creator: MemberId | None = None
    on_failure: Annotated[Literal["inbox_and_email", "inbox", "email", "none"], AnyCase] = "inbox_and_email"
    # The loader fills these in.
    name_line: int = Field(1, exclude=True)
    names_itself: bool = Field(False, exclude=True)
    by_place: dict[str, Step] = Field({}, exclude=True)
    secrets: dict[str, int] = Field({}, exclude=True)
    """With the line on which each is first read."""
    config: dict[Any, int] = Field({}, exclude=True)
    """Likewise for the keys of `config`; an empty one stands for all."""
    needed_config: dict[str, int] = Field({}, exclude=True)
    """Likewise for those that are read with no default."""
    by_path: dict[Path, tuple[int, Template]] = Field({}, exclude=True)
    """Every template, with its line."""
    numbers: dict[Path, tuple[int, str]] = Field({}, exclude=True)
    """The line and the spelling of each number that loses it."""
    helpers: dict[str, int] = Field({}, exclude=True)
    """Likewise for the helpers that its expressions call."""
    runs_python: bool = Field(False, exclude=True)
    undoes: bool = Field(False, exclude=True)
    responds: bool = Field(False, exclude=True)
    """A webhook's sender waits for its `respond`."""
    needs_home: bool = Field(False, exclude=True)
    """In a cluster, all its runs must be on one host."""
    fingerprint: str = Field("", exclude=True)
    """Equal for two files that make the same version."""
    unloadable: str = Field("", exclude=True)
    """Why this only stands in for a stored flow."""

    def all_steps(self) -> Iterator[Step]:
        return iter(self.by_place.values())

    def is_replicated(self, settings: Settings) -> bool:
        return (self if "durability" in self.model_fields_set else settings).durability == "replicated"

    def config_in(self, config: dict[str, Any]) -> dict[str, Any]:
        return config if "" in self.config else {key: config[key] for key in self.config if key in config}

    def find(self, label: str) -> Step | None:
        """The step with this id, or at this place."""
        return next((step for step in self.all_steps() if step.id == label), self.by_place.get(label))
