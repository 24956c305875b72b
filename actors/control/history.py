"""Finds a flow's earlier texts, and the one that a rollback goes to."""

from collections.abc import Iterator

from ...engine.data.errors import Refusal
from ...storage.store import Tx
from ...storage.tables import flows
from ...storage.tables.flows import Version
from ..state.catalog import Deployed, load_stored

Place = tuple[int, int]
"""A version, and a revision of it. Both count from 1."""


def known_revisions(tx: Tx, record: flows.FlowRecord, version: int) -> list[Version]:
    if not 0 < version <= record.version:
        raise Refusal(404, "not_found", f"{record.name} has no version {version}; its latest is {record.version}")
    if found := flows.revisions(tx, record.name, version):
        return found
    message = f"this host never had version {version} of {record.name}; ask the host where it was deployed"
    raise Refusal(404, "not_found", message)


def text_at(tx: Tx, record: flows.FlowRecord, version: int, revision: int | None) -> tuple[Place, Version]:
    """With no revision, the version's last."""
    texts = known_revisions(tx, record, version)
    if revision and revision > len(texts):
        message = f"version {version} of {record.name} has no revision {revision}; its latest is {len(texts)}"
        raise Refusal(404, "not_found", message)
    revision = revision or len(texts)
    return (version, revision), texts[revision - 1]


def text_before(tx: Tx, deployed: Deployed) -> tuple[Place, Version]:
    """The last that differs in more than comments."""
    name, now = deployed.record.name, deployed.flow
    for place, text in _lineage(tx, deployed.record):
        then = load_stored(text.source, name)
        if (then.fingerprint, deployed.settings.limits_of(then.limits)) != (now.fingerprint, deployed.limits):
            return place, text
    advice = "; name one with --to" * (deployed.record.version > 1)
    raise Refusal(409, "no_earlier_version", f"{name} has no earlier version to go back to{advice}")


def _lineage(tx: Tx, record: flows.FlowRecord) -> Iterator[tuple[Place, Version]]:
    """Newest first. What a rollback undid is left out, or a second rollback would bring the bad text back."""
    restored: Place | None = None
    for version in range(record.version, 0, -1):
        if restored and version > restored[0]:
            continue
        for revision, text in reversed(list(enumerate(known_revisions(tx, record, version), 1))):
            if not restored or (version, revision) <= restored:
                yield (version, revision), text
                restored = (text.restores[0], text.restores[1]) if text.restores else None
