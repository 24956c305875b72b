"""Flows are deployed and removed, and the settings change."""

from dataclasses import replace

from ...engine.flows.flow import Flow
from ...engine.records.runs import UNFINISHED
from ...storage.layout import Table
from ...storage.tables import batches, flows, runs, tokens
from ...storage.tables.flows import FlowRecord, Version
from ..state.catalog import Catalog, Deploy
from ..state.messages import transition
from ..writer.commit import Commit
from .intake import batching, expect_every, ticks
from .lifecycle.run_status import interrupt, problem
from .reporting import events
from .runs import guard_actions, leases
from .steps import named_timers, statuses

Adopted = tuple[FlowRecord, Version, Flow]


@transition(alone=True)
def deploy(commit: Commit, change: Deploy) -> dict[str, int]:
    """Gives the new versions, by flow."""
    catalog = commit.catalog
    entries: dict[str, tuple[FlowRecord, str, Flow]] = {}
    new_versions, settings = {}, change.settings[0] if change.settings else catalog.settings
    for flow, source, file in change.candidates:
        old = catalog.known.get(flow.name)
        record = old.record if old else FlowRecord(flow.name, 0, "", file, change.by)
        text = Version(source, commit.now, change.by, flow.runs_python, change.message, change.commit, change.restores)
        if makes_version(record, flow):
            record = replace(record, version=record.version + 1, fingerprint=flow.fingerprint, removed=False)
            new_versions[flow.name] = record.version
            _keep(commit, change, record, text, "deploy")
        elif old and old.source != source:
            _keep(commit, change, record, text, "edit")
        if change.replace:
            record = commit.cluster.replacing(record)
        record = replace(record, replicated=commit.cluster.wants_log(flow, settings))
        entries[flow.name] = (replace(record, file=file, held_back=change.held_back), source, flow)
        _arm(commit, flow)
        if change.replace and old and not (flow.root or old.flow.root):
            _end_older_runs(commit, flow.name, record.version)
    for name in change.removals:
        gone = catalog.get(name)
        entries[name] = (replace(gone.record, removed=True), gone.source, gone.flow)
        events.audit(commit, change.by, change.how, "remove", name)
        _disarm(commit, name)
    if settings.durability != catalog.settings.durability and not change.proposal:  # for those that have no file
        for name, one in catalog.flows.items():
            record = replace(one.record, replicated=commit.cluster.wants_log(one.flow, settings))
            entries.setdefault(name, (record, one.source, one.flow))
    for name, (record, source, _) in entries.items():
        if not (old := catalog.known.get(name)) or (old.record, old.source) != (record, source):
            flows.put(commit.tx, record)
            commit.cluster.share(commit, Table.FLOWS, name.encode(), proposal=change.proposal)
    if change.settings and commit.tx.load(Table.META, b"settings") != change.settings[1]:
        events.audit(commit, change.by, change.how, "settings")
        for hashed, token in () if change.proposal else tokens.every(commit.tx).items():
            if token.member not in change.settings[0].roster:  # or it would work for the next person with this id
                tokens.delete(commit.tx, hashed)
                commit.cluster.share(commit, Table.TOKENS, hashed)
        commit.tx.save(Table.META, b"settings", change.settings[1])
    if change.code is not None:
        commit.tx.save(Table.META, b"code", change.code)
    _publish(commit, catalog.changed(settings, entries))
    return new_versions


def makes_version(record: FlowRecord, flow: Flow) -> bool:
    return record.removed or record.fingerprint != flow.fingerprint


def _keep(commit: Commit, change: Deploy, record: FlowRecord, text: Version, action: str) -> None:
    flows.put_version(commit.tx, record.name, record.version, text)
    action = "rollback" if text.restores else action
    events.audit(commit, change.by, change.how, action, record.name, version=record.version)
    if action != "edit":
        _announce(commit, record, text)


def _announce(commit: Commit, record: FlowRecord, text: Version) -> None:
    why = f", as a rollback to version {text.restores[0]}" if text.restores else ""
    events.event(commit, record.name, "deployed", f"version {record.version} was deployed by {text.deployed_by}{why}")


@transition(alone=True)
def adopt(commit: Commit, adopted: list[Adopted]) -> None:
    """Takes flows that were deployed or removed on other hosts."""
    catalog, entries = commit.catalog, {}
    for record, version, flow in adopted:
        name, old = record.name, catalog.known.get(record.name)
        is_new = not old or old.record.fingerprint != record.fingerprint
        if old:  # a number that runs here were pinned to keeps its meaning
            record = replace(record, version=max(record.version, old.record.version + is_new))
        flows.put_version(commit.tx, name, record.version, version)
        flows.put(commit.tx, record)
        entries[name] = (record, version.source, flow)
        if record.removed:
            _disarm(commit, name)
            continue
        _arm(commit, flow)
        if is_new:
            _announce(commit, record, version)
        if old and record.replaces_up_to > old.record.replaces_up_to and not (flow.root or old.flow.root):
            _end_older_runs(commit, name, record.replaces_up_to)
    _publish(commit, catalog.changed(catalog.settings, entries))


def _arm(commit: Commit, flow: Flow) -> None:
    if flow.unloadable:
        return
    ticks.arm(commit, flow.name, flow.on.ticking)
    expect_every.arm(commit, flow.name, flow.expect_every)
    statuses.keep_only(commit, flow.name, {step.label for step in flow.all_steps() if step.kind == "status"})


def _disarm(commit: Commit, flow: str) -> None:
    ticks.arm(commit, flow, [])
    expect_every.arm(commit, flow, None)
    statuses.keep_only(commit, flow, set())
    named_timers.disarm(commit, flow)
    for ticket in runs.tickets(commit.tx, flow):
        if not ticket.started:
            leases.reject(commit, commit.known_run(ticket.run))
    for batch in batches.open_ones(commit.tx, flow):
        leases.reject(commit, commit.known_run(batch))


def _end_older_runs(commit: Commit, flow: str, current: int) -> None:
    for run in map(commit.known_run, list(runs.ids(commit.tx, [flow], UNFINISHED))):
        if run.version is not None and run.version < current and not (run.fetches or run.between_rounds):
            message = f"version {run.version} was replaced by version {current} before the run finished"
            interrupt(commit, run, problem("redeployed", message), letter="redeployed")


def _publish(commit: Commit, catalog: Catalog) -> None:
    before = commit.catalog
    commit.publish(catalog)
    batching.follow_deploy(commit, before)
    for deployed in catalog.flows.values():
        guard_actions.follow_loading(commit, deployed.flow)
