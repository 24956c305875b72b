"""A message becomes a queued run."""

from collections.abc import Callable

from ....engine.data.errors import Error, Refusal
from ....engine.data.values import Json
from ....engine.records.runs import Message, Run
from ....storage.tables import dedupe, inputs
from ....storage.tables.deadlines import Deadline
from ...state.catalog import Deployed
from ...state.flow_log import not_home
from ...state.messages import Arrival
from ...writer.commit import Commit
from ..lifecycle.run_status import end, problem
from ..reporting import events
from . import expect_every, labelling
from .compose import compose

_FORGET_EVERY_S = 10  # so that one commit forgets many
_PASSED_ON_S = 60  # for a request that is on its way when its host gives up


def accept(commit: Commit, message: Message, send: Callable[[Commit, Run, Message], None] | None = None) -> str:
    """Stores outside input. For a repeat, gives the first run.

    Its flow's actor has already queued it, unless `send` passes it on.
    """
    check_home(commit, commit.catalog.get(message.flow))  # it may have been removed since the route looked
    if first := _take_as_repeat(commit, message):
        return first.run
    run = _store(commit, message)
    if send:
        send(commit, run, message)
    else:
        commit.fresh_inputs[message.run] = message.packed
    return message.run


def _take_as_repeat(commit: Commit, message: Message) -> dedupe.Seen | None:
    identity = message.identity
    if identity and identity.may_repeat and (first := dedupe.get(commit.tx, message.flow, identity.digest, commit.now)):
        events.repeat(commit, message)
        return first
    return None


def check_home(commit: Commit, deployed: Deployed) -> None:
    if commit.cluster.awaits_home(deployed):
        raise not_home(deployed.record.name)


def passed_on(run: str) -> str:
    """The identity by which a home knows a message that another host passes on twice."""
    return f"passed on {run}"


def deliver(commit: Commit, deployed: Deployed, given: Json, kind: str, context: dict[str, Json]) -> Run:
    """Stores a message from inside the host. Its flow's actor hears of it after the commit."""
    message, refusal = compose(commit.new_id(), deployed, Arrival(kind, given, context, commit.now))
    run = _store(commit, message)
    run.inside = True
    if refusal:
        end(commit, run, "dropped", error=_error("rejected", refusal), letter="rejected")
    else:
        commit.move(run, "queued")
        if deployed.flow.batch:
            commit.to_gather[run.id] = None
    return run


def keep_refused(commit: Commit, message: Message, refusal: Refusal) -> str:
    """Keeps, as a dead letter, input whose sender cannot be asked to send it again."""
    check_home(commit, commit.catalog.known[message.flow])
    if first := _take_as_repeat(commit, message):  # which was not yet on disk when this one was refused
        return first.run
    if refusal.code == "msg_too_big":
        events.hit(commit, message.flow, "message_size")
    reason = "backlog" if refusal.status == 429 else "rejected"
    end(commit, _store(commit, message), "dropped", error=_error(reason, refusal), letter=reason)
    return message.run


def _error(reason: str, refusal: Refusal) -> Error:
    error = problem(reason, refusal.message.removesuffix("; send this again later"))
    return error | {"fields": refusal.facts["fields"]} if "fields" in refusal.facts else error


def _store(commit: Commit, message: Message) -> Run:
    run = message.new_run()
    commit.add(run)
    commit.count("accepted", run.flow)
    inputs.put(commit.tx, run.id, message.packed)
    if identity := message.identity:
        remember(commit, run.flow, identity.digest, run.id, identity.remember_s)
        run.known_for_s = identity.remember_s
    if message.order:
        remember(commit, run.flow, passed_on(run.id), run.id, commit.cluster.patience_s + _PASSED_ON_S)
    flow = commit.catalog.known[run.flow].flow
    if flow.labels:
        labelling.from_message(commit, run, message.packed)
    if flow.expect_every:
        expect_every.heard(commit, run.flow)
    return run


def remember(commit: Commit, flow: str, identity: str, run: str, seconds: float) -> None:
    until = commit.now + seconds
    dedupe.put(commit.tx, flow, identity, dedupe.Seen(run, until))
    commit.set_deadline(Deadline(until - until % _FORGET_EVERY_S + _FORGET_EVERY_S, "forget", (flow, identity)))


def forget(commit: Commit, flow: str, identity: str) -> None:
    if dedupe.get(commit.tx, flow, identity, commit.now) is None:
        dedupe.delete(commit.tx, flow, identity)
