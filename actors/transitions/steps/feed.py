"""`run_flow` with `concurrency`: the host starts the next child whenever one ends, while their parent is parked."""

import heapq
from collections.abc import Iterator
from itertools import groupby, islice
from operator import attrgetter

from ....engine.data.errors import StepError
from ....engine.data.values import Json
from ....engine.expressions import Template
from ....engine.records.runs import Run
from ....engine.records.undoing import in_undo
from ....storage.tables import dedupe, feeds, remote_children, runs
from ....storage.tables.deadlines import AT_ONCE, Deadline
from ....storage.tables.feeds import Feed
from ...state.catalog import Deployed
from ...writer.commit import Commit
from ..intake import accept
from ..intake.compose import identity_for
from ..lifecycle.run_status import notify_waiter
from ..lifecycle.step_request import Effect
from ..reporting import tracing
from ..runs import recovery
from . import emit

_MOST_ITEMS = 250  # in one commit


def begin(
    effect: Effect,
    *,
    flow: str,
    chunks: list[bytes],
    total: int,
    largest: int,
    concurrency: int,
    wait: bool,
    device: str | None,
) -> Json:
    commit, run, receiver = effect.commit, effect.run, emit.child_flow(effect, flow)
    name = receiver.record.name
    emit.check_sizes(effect, receiver, [largest])
    if total and len(run.chain) >= effect.limits.hops:
        emit.note_overflow(effect, "hops", total, [name], refuse=True)
    feed = Feed(run.id, effect.position, name, total, concurrency, wait, device, commit.new_id())
    feeds.put_items(commit.tx, feed, chunks)
    feeds.put(commit.tx, feed)
    return {"sent": total, "dropped": 0, "fed": True}


def advance(commit: Commit, run_id: str, name: str) -> None:
    """A parent that was cancelled feeds no more, until it is retried."""
    parent, feed = commit.run(run_id), feeds.get(commit.tx, run_id, name)
    if not (parent and feed) or parent.ended or (parent.undoing and not in_undo(feed.position)):
        return
    if receiver := commit.catalog.flows.get(feed.flow):
        if feed.retry_after is not None:
            _retry_some(commit, parent, feed, feed.retry_after)
        for _ in range(_MOST_ITEMS):
            if feed.taken == feed.total or feed.retry_after is not None or not feed.has_room:
                break
            _start_next(commit, parent, feed, receiver)
        feeds.put(commit.tx, feed)
    if not (feed.running or (feed.has_more and receiver)):
        notify_waiter(commit, parent)
    elif receiver and feed.has_more and feed.has_room:
        commit.set_deadline(Deadline(commit.now, "feed", (run_id, name)))


def _start_next(commit: Commit, parent: Run, feed: Feed, receiver: Deployed) -> None:
    item, own_id = feeds.take_item(commit.tx, feed)
    # A webhook's `identity` names the same things, so an import skips what the webhook has brought, and the reverse.
    webhook = receiver.flow.on.webhook
    kinds = ("run_flow", "webhook") if webhook and isinstance(webhook.identity, Template) else ("run_flow",)
    identities = [identity_for(receiver, kind, None, own_id) for kind in kinds if own_id]
    # An identity must be lost or kept with the feed that wrote it, or a failover would skip an item that never ran.
    apart = commit.cluster.are_apart(commit, parent.flow, feed.flow)
    theirs = [(feed.flow, identity.digest) for identity in identities]
    places = [(parent.flow, dedupe.identity("fed", *place)) for place in theirs] if apart else theirs
    if any(dedupe.get(commit.tx, *place, commit.now) for place in {*theirs, *places}):
        feed.skipped += 1
        commit.count("repeats", feed.flow)
        return
    context = {"name": parent.flow} | ({"device": feed.device} if feed.device else {})
    child = accept.deliver(commit, receiver, item, "run_flow", context)
    child.parent, child.chain = parent.id, [*parent.chain, parent.flow]
    tracing.descends(commit, child, parent, feed.position)
    child.awaited_at, child.item = feed.position, feed.taken - 1
    if child.ended:
        feed.failed += 1
        commit.cluster.route(commit, child)
        return
    for place, identity in zip(places, identities, strict=True):
        accept.remember(commit, *place, child.id, identity.remember_s)
    feed.running.append(child.id)
    commit.cluster.route(commit, child)


def _retry_some(commit: Commit, parent: Run, feed: Feed, after: str) -> None:
    for child in list(islice(_children(commit, feed, after), _MOST_ITEMS + 1)):
        if not feed.has_room:
            return
        feed.retry_after = child.id
        if child.id not in feed.running and recovery.retry_child(commit, parent, child.id):
            feed.running.append(child.id)
            feed.failed -= 1
    if next(_children(commit, feed, feed.retry_after or after), None) is None:
        feed.retry_after = None


def _children(commit: Commit, feed: Feed, after: str) -> Iterator[Run]:
    """In the order of their items. One that is here is preferred to what was heard of it, unless they are apart."""
    commit.write()
    tx, by_id = commit.tx, attrgetter("id")
    here = filter(None, (runs.get(tx, child) for child in runs.children(tx, feed.run, after)))
    sources = [here, remote_children.children(tx, feed.run, after)]
    if commit.cluster.are_apart(commit, commit.known_run(feed.run).flow, feed.flow):
        sources.reverse()
    every = (next(copies) for _, copies in groupby(heapq.merge(*sources, key=by_id), by_id))
    return (child for child in every if child.awaited_at == feed.position)


def result(effect: Effect) -> Json:
    """None until every child has ended."""
    commit = effect.commit
    feed = feeds.get(commit.tx, effect.run.id, feeds.name_of(effect.position))
    assert feed
    if feed.has_more and not feed.running:
        emit.child_flow(effect, feed.flow)
    if feed.running or feed.has_more:
        commit.set_deadline(Deadline(AT_ONCE, "feed", (feed.run, feed.name)))
        return None
    if not feed.wait:
        return {"completed": feed.completed, "failed": feed.failed, "skipped": feed.skipped}
    outputs: list[Json] = [None] * feed.total
    missing = feed.total - feed.skipped
    for child in _children(commit, feed, feed.began):
        missing -= 1
        if child.status != "completed":
            raise emit.child_failure(effect, child.id, child)
        outputs[child.item or 0] = child.output
    if missing:
        raise StepError("child_failed", "the record of a child run is damaged", details={"run": ""})
    return emit.kept_outputs(outputs)
