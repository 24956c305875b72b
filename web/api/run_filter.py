"""The filter that lists of runs and bulk changes share."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import Field

from ...actors.host import Host
from ...actors.state.finding import Wanted
from ...actors.state.run_ids import first_id_at
from ...engine.data.errors import Refusal
from ...engine.data.units import parse_duration, parse_time
from ...engine.data.values import Json
from ...engine.reading.document import Document, InvalidDocument
from ...engine.reading.model import Model, read_model, reads_with, whole_number
from ...engine.steps.label import label_name, label_value
from ...storage.tables import dedupe
from ...storage.tables.labels import Label
from ..base.privacy import Sight
from ..base.views import when
from .common import describe_filter, flows_named

_MOST_LABELS, _MOST_CHARACTERS = 20, 500


def _read_labels(written: Json) -> tuple[Label, ...]:
    given = written if isinstance(written, list) else [written]
    if not 0 < len(given) <= _MOST_LABELS:
        raise ValueError(f"give from 1 to {_MOST_LABELS} labels")
    pairs = [one.partition(":") if isinstance(one, str) else ("", "", "") for one in given]
    if not all(value.strip() for _, _, value in pairs):
        raise ValueError("write a name and a value, such as order:4711")
    return tuple((label_name(name), label_value(value)) for name, _, value in pairs)


def _read_moment(written: Json) -> float:
    try:
        return parse_time(written).timestamp()
    except ValueError as error:
        if isinstance(written, str) and written[-1:].isalpha() and "-" not in written and written[0].isdigit():
            return time.time() - parse_duration(written)
        raise ValueError(f"{error}, or as a time ago such as 2h; in a URL, write + as %2B") from None


def _read_text(written: Json) -> str:
    if type(written) not in (str, int) or not 0 < len(text := str(written).strip()) <= _MOST_CHARACTERS:
        raise ValueError(f"give text of 1 to {_MOST_CHARACTERS} characters to search for")
    return text


class RunFilter(Model):
    flow: str | None = None
    status: str | None = None
    code: str | None = Field(None, description="The error's code.")
    version: Annotated[int, whole_number(1, 10**9)] | None = None
    label: Annotated[tuple[Label, ...], reads_with(_read_labels, list[str])] | None = Field(
        None, description="NAME:VALUE. A run must have all that are given."
    )
    since: Annotated[float, reads_with(_read_moment, str)] | None = Field(None, description="A time, or such as 2h.")
    until: Annotated[float, reads_with(_read_moment, str)] | None = Field(None, description="A time, or such as 2h.")
    q: Annotated[str, reads_with(_read_text, str)] | None = Field(None, description="Text to search for.")
    as_of: Annotated[float, reads_with(_read_moment, str)] | None = Field(
        None, description="When you looked. Leaves out the runs that have come, been sent back or ended since."
    )
    count: bool = Field(False, description="Gives the number of runs that match, and changes none.")

    @classmethod
    def expand(cls, written: Json) -> Json:
        for name in (
            ("version", "label", "since", "until", "q", "as_of", "at_most") if isinstance(written, dict) else ()
        ):
            if written.get(name, "") is None:  # a script's missing value must not widen a bulk change
                raise ValueError(f"{name}: it cannot be null; leave it out to match every run")
        return super().expand(written)

    def wanted(self, host: Host, sight: Sight, statuses: list[str]) -> Wanted:
        flows = frozenset(flows_named(host, self.flow))
        readable = frozenset(filter(sight.of_data, flows))
        return Wanted(
            flows,
            readable,
            tuple(statuses),
            every_flow=not self.flow,
            labels=tuple((name, value) for name, value in self.label or ()),
            since="" if self.since is None else _first_id(self.since),
            until=None if self.until is None else _first_id(self.until),
            version=self.version,
            code=self.code,
            text=self.q,
            identities=tuple(_identities(host, readable, self.q)) if self.q else (),
            as_of=self.as_of,
            stale=host.cluster.stale_flows(),
        )

    def described(self, **more: str | None) -> str:
        """For the audit log, whose readers may not all see data."""
        return describe_filter(
            flow=self.flow,
            status=self.status,
            code=self.code,
            version=str(self.version or ""),
            since=when(self.since),
            until=when(self.until),
            as_of=when(self.as_of),
            label=",".join(f"{name}:…" for name, _ in self.label or ()),
            q=self.q and "…",
            **more,
        )


class BulkFilter(RunFilter):
    at_most: Annotated[int, whole_number(0, 10**12)] | None = Field(
        None, description="The count that you saw. If more match, the answer is 412 and nothing is done."
    )
    follow: bool = Field(False, description="Adds `outcome`, the address that tells what becomes of the runs.")

    def wanted(self, host: Host, sight: Sight, statuses: list[str]) -> Wanted:
        return replace(super().wanted(host, sight, statuses), at_most=self.at_most)

    def check_narrowed(self) -> None:
        """For a change that cannot take everything unless `all` says so."""
        others = ("count", "as_of", "at_most", "follow")
        if not any(
            value is not None and value is not False and value != "" for name, value in self if name not in others
        ):
            raise Refusal(400, "bad_request", 'give a filter, such as a flow or a status, or {"all": true}')

    def following(self, host: Host) -> tuple[str | None, dict[str, Json]]:
        """The name under which the change is followed, and what the answer says of it."""
        name = host.run_ids.new(time.time()) if self.follow else None
        return name, {"outcome": f"/api/outcomes/{name}"} if name else {}


def _first_id(seconds: float) -> str:
    return first_id_at(seconds + 1e-5)  # a float may fall just short of the millisecond that was written


def _identities(host: Host, flows: frozenset[str], own_id: str) -> Iterator[tuple[str, str]]:
    for flow in flows:
        sources = [("event", name) for name in host.catalog.known[flow].flow.on.event]
        for kind, name in [("webhook", None), ("manual", None), ("run_flow", None), *sources]:
            yield flow, dedupe.identity(kind, name, own_id)


F = TypeVar("F", bound=RunFilter)


def read_filter(written: Mapping[str, Json], model: type[F]) -> F:
    try:
        return read_model(model, Document(dict(written), {}))
    except InvalidDocument as invalid:
        raise Refusal(400, "bad_request", "; ".join(problem.message for problem in invalid.problems)) from None


def filter_in(query: list[tuple[str, str]], model: type[F]) -> F:
    written: dict[str, Json] = {}
    for name, value in query:
        if name == "label":
            written.setdefault(name, []).append(value)
        elif name in written:
            raise Refusal(400, "bad_request", f"{name[:60]}: give it once; only 'label' may be repeated")
        elif name not in ("limit", "cursor", "host"):
            written[name] = value
    return read_filter(written, model)


def as_parameters(model: type[RunFilter] = RunFilter) -> dict[str, Any]:
    """Describes the filter, for OpenAPI, as a query."""
    fields = model.model_json_schema()["properties"]
    return {"parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]}


def hidden_from(wanted: Wanted) -> dict[str, Json]:
    """Says that some flows were not searched, whatever they hold."""
    return {"hidden": True} if wanted.reads_data and wanted.readable != wanted.flows else {}
