"""What needs a person now. It is read from counters and flags, so its cost does not grow with the runs."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...actors.host import Host
from ...actors.state import finding, tags
from ...engine.data.rows import from_row
from ...engine.data.values import unpack
from ...engine.guards.breaker import Breaker
from ...engine.settings.members import May, Member
from ...storage import undelivered
from ...storage.layout import Table, parts
from ...storage.store import Tx
from ...storage.tables import approvals, counts, guards, maps, runs
from ..base.every_host import EveryHost, question
from ..base.merging import added, added_rows
from ..base.privacy import Sight
from ..base.views import when
from .missing_keys import missing_keys
from .polls import polls

Need = dict[str, Any]
_FEW_RUNS = 1000
_NOT_RETRIED = ("redeployed", "unreadable")  # dead letters that no count of failed or dropped runs stands for
_KINDS = (
    *("credit", "stopped", "paused", "breaker", "connection", "poll"),
    *("decision", "unmapped", "dropped", "failed", "letters", "approval"),
)
_SAME = ("flow", "name", "step", "server", "map", "key", "id", "schedule")
_ADDED = ("count", "discarded", "runs", "more")
_BY_FLOW = ("dropped", "failed", "letters")  # a host sends all of these, or a sum could lack its part


def needs(hosts: EveryHost, most: int) -> tuple[dict[str, list[Need]], set[str]]:
    """By kind, the most pressing first, and the flows with failed runs. A kind has over `most` if some are left out."""
    found = added(hosts.ask(needs_here, most).values())
    for kind in _KINDS if hosts.clustered else ():
        same = (*_SAME, *{"letters": ["reason"], "decision": ["run"], "approval": ["run"]}.get(kind, ()))
        found[kind] = added_rows(found[kind], same, _ADDED)
        if kind in _BY_FLOW:
            found[kind].sort(key=lambda need: -need["count"])
    return {kind: found[kind] for kind in _KINDS if found[kind]}, set(found["failing"])


@question
def needs_here(host: Host, sight: Sight, most: int) -> dict[str, list[Any]]:
    with host.store.reading() as tx:
        return _needs(host, tx, sight, sight.member, most)


def _needs(host: Host, tx: Tx, sight: Sight, member: Member, most: int) -> dict[str, list[Any]]:
    held = finding.held(tx, stale := host.cluster.stale_flows())
    connections = (host.connections.view(name) for name in host.catalog.settings.connections)
    kinds = {
        "credit": _credit(held),
        "stopped": _ended_by_stop(host, tx, held),
        "paused": _paused(host, tx, held),
        "breaker": _breakers(host, tx, sight),
        "connection": (one for one in connections if one["state"] == "not_connected"),
        "poll": (one for one in polls(host, tx, sight) if one["failing"]),
        "decision": _approvals(tx, sight, member.id, own=True),
        "unmapped": _unmapped(tx, sight, stale) if member.may(May.MANAGE) else iter(()),
        "dropped": _undelivered(tx, held, "dropped"),
        "failed": _undelivered(tx, held, "failed"),
        "letters": _letters(tx),
        "approval": _approvals(tx, sight, member.id, own=False),
    }
    listed: dict[str, list[Any]] = {"failing": [flow for flow, status in held if status == "failed"]}
    for kind, found in kinds.items():
        true = (one for one in found if kind == "paused" or one.get("flow") not in stale)
        listed[kind] = list(islice(true, None if host.cluster.name and kind in _BY_FLOW else most + 1))
    return listed


def _credit(held: dict[tuple[str, ...], int]) -> Iterator[Need]:
    if paused := sum(number for (_, status), number in held.items() if status == "paused"):
        yield {"count": paused}


def _ended_by_stop(host: Host, tx: Tx, held: dict[tuple[str, ...], int]) -> Iterator[Need]:
    """Counted by the filter that the button posts. While the stop holds, its banner offers to continue them."""
    cancelled = sum(number for (_, status), number in held.items() if status == "cancelled")
    # The table has only the latest stop's runs. An earlier one's are searched for while that is cheap.
    if (tx.size(Table.STOPPED) or 0 < cancelled <= _FEW_RUNS) and not host.flags.stop:
        flows = frozenset(host.catalog.known)
        wanted = finding.Wanted(
            flows, flows, ("cancelled",), every_flow=True, code="emergency_stop", stale=host.cluster.stale_flows()
        )
        found, more = finding.page(tx, wanted, None, finding.BUDGET)
        if found or more:
            yield {"count": len(found), "more": bool(more)}


def _paused(host: Host, tx: Tx, held: dict[tuple[str, ...], int]) -> Iterator[Need]:
    for flow in sorted(guards.paused_flows(tx) & host.catalog.flows.keys()):
        if pause := guards.get_pause(tx, flow):
            more = {"flow": flow, "since": when(pause.since), "count": held.get((flow, "queued"), 0)}
            yield pause._asdict() | more | {"tag": tags.pause(tx, flow).etag}


def _breakers(host: Host, tx: Tx, sight: Sight) -> Iterator[Need]:
    for flow, states in sorted(host.flags.breakers.copy().items()):
        if flow not in host.catalog.flows or not any(states.values()):
            continue
        saved = guards.get_state(tx, flow, "breakers") or {}
        for name in filter(states.get, states):
            step, _, server = name.partition(" ")
            probe_at = from_row(Breaker, saved.get(name, ())).probe_at
            yield {
                "flow": flow,
                "step": step if sight.of_definition(flow) else None,
                "server": server if sight.of_data(flow) else None,
                "probe_at": when(probe_at) if probe_at > time.time() else None,
                "count": counts.get(tx, "in_outage", flow),
            }


def _unmapped(tx: Tx, sight: Sight, stale: frozenset[str]) -> Iterator[Need]:
    """For those who may add an entry. Once it is saved, a Retry mends its runs."""
    for name in maps.blocking_names(tx):
        yield from (one | {"map": name} for one in missing_keys(tx, sight, name, stale) if not one["saved"])


def _undelivered(tx: Tx, held: dict[tuple[str, ...], int], status: str) -> Iterator[Need]:
    """`count` is that of the list, which also has the runs that a person gave up."""
    for count, flow in sorted((-number, flow) for (flow, its), number in held.items() if its == status):
        if getattr(undelivered.of_flow(tx, flow), status) > 0:
            yield {"flow": flow, "count": -count, "discarded": counts.get(tx, "discarded", flow, status)}


def _letters(tx: Tx) -> Iterator[Need]:
    for (flow, reason), count in counts.under(tx, "letters").items():
        if reason in _NOT_RETRIED:
            yield {"flow": flow, "reason": reason, "count": count}


def _approvals(tx: Tx, sight: Sight, member: str, *, own: bool) -> Iterator[Need]:
    for stored, people in tx.scan(Table.UNDECIDED):
        run_id, approval = parts(stored)
        if (member in unpack(people)) != own or not (run := runs.get(tx, run_id)):
            continue
        for asked in approvals.waiting(tx, run, time.time()):
            if asked.id == approval:
                seen = {"text": asked.text, "to": list(asked.tokens)} if own or sight.of_data(run.flow) else {}
                yield {"flow": run.flow, "run": run.id, "id": asked.id, "at": when(asked.at)} | seen
