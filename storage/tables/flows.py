"""Deployed flows, and every version of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...engine.data.rows import as_row, from_row
from ...engine.data.values import unpack
from ..layout import Table, number, prefix
from ..store import Tx


@dataclass(frozen=True)
class FlowRecord:
    """Stored by position. It outlives the flow's removal, so that a version number is never used twice."""

    name: str
    version: int
    fingerprint: str
    file: str | None
    """Its file in the workspace; None if it was deployed through the API."""
    creator: str
    removed: bool = False
    replaces_up_to: int = 0
    """Tells other hosts of `deploy --replace`: they end their runs of versions before this one."""
    held_back: str = ""
    """After a rollback, the digest of its file's text, which only someone's deploy may bring back."""
    replicated: bool = False
    """Decided at the deploy, so that hosts with different settings agree."""


class Version(NamedTuple):
    source: str
    deployed_at: float
    deployed_by: str
    runs_python: bool
    message: str | None = None
    commit: str | None = None
    """Git's."""
    restores: tuple[int, int] | None = None
    """The version and revision that a rollback took the text from."""


def put(tx: Tx, record: FlowRecord) -> None:
    tx.save(Table.FLOWS, record.name.encode(), as_row(record))


def every(tx: Tx) -> list[FlowRecord]:
    return [from_row(FlowRecord, unpack(row)) for _, row in tx.scan(Table.FLOWS)]


def put_version(tx: Tx, flow: str, version_number: int, version: Version) -> None:
    """A text that this takes the place of is kept."""
    key = prefix(flow) + number(version_number)
    if (old := get_version(tx, flow, version_number)) and old.source != version.source:
        last = next(tx.scan(Table.EARLIER_TEXTS, key, backwards=True), (b"",))[0]
        tx.save(Table.EARLIER_TEXTS, key + number(int.from_bytes(last) + 1), old)
    tx.save(Table.VERSIONS, key, version)


def get_version(tx: Tx, flow: str, version_number: int) -> Version | None:
    row = tx.load(Table.VERSIONS, prefix(flow) + number(version_number))
    return row and from_row(Version, row)


def revisions(tx: Tx, flow: str, version_number: int) -> list[Version]:
    """Every text that a version has had, oldest first."""
    earlier = tx.scan(Table.EARLIER_TEXTS, prefix(flow) + number(version_number))
    latest = get_version(tx, flow, version_number)
    return [*(from_row(Version, unpack(row)) for _, row in earlier), latest] if latest else []


def versions(tx: Tx, flow: str, before: int | None = None) -> Iterator[tuple[int, list[Version]]]:
    """Newest first, each with its revisions."""
    rows = tx.scan(Table.VERSIONS, prefix(flow), after=None if before is None else number(before), backwards=True)
    return ((found := int.from_bytes(stored), revisions(tx, flow, found)) for stored, _ in rows)
