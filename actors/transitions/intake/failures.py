"""The trigger `failure`. Its runs are stored by the commit that holds the failure."""

from ....engine.data.errors import Error, generic
from ....engine.data.values import dump_json
from ....engine.records.runs import Run
from ...writer.commit import Commit
from ..reporting import events, tracing
from . import accept

_DROP_EVENTS_QUIET_S = 60
_SHORT_MESSAGE = 500


def announce(commit: Commit) -> None:
    for run, error in commit.failures:
        failed, handlers = commit.catalog.known[run.flow], commit.catalog.failure_handlers(run.flow)
        chain = [*run.chain, run.flow]
        if len(run.chain) >= failed.limits.hops:
            _note_dropped(commit, run, [*chain, handlers[0].record.name], failed.limits.hops)
            continue
        its_version = commit.catalog.version(commit.tx, run.flow, run.version)
        shown = generic(error) if failed.flow.sealed or (its_version and its_version.sealed) else error
        for handler in handlers:
            given = {"flow": run.flow, "id": run.id, "error": shown}
            if len(dump_json(given).encode()) > handler.limits.message_size:
                given["error"] = _short(shown)
            child = accept.deliver(commit, handler, given, "failure", {"name": run.flow})
            child.parent, child.chain = run.id, chain
            tracing.descends(commit, child, run)
            commit.cluster.route(commit, child)


def _short(error: Error) -> Error:
    kept = {name: error[name] for name in ("code", "step", "http_status", "attempts") if name in error}
    return kept | {"message": error["message"][:_SHORT_MESSAGE]}


def _note_dropped(commit: Commit, run: Run, chain: list[str], hops: int) -> None:
    why = f"a message may make {hops} hops (hops), and this one came by {' → '.join(chain)}"
    message = f"a failure started no flow: {why}"
    facts = {"guard": "hops", "chain": chain, "run": run.id}
    events.hit(commit, run.flow, "hops")
    events.event(commit, run.flow, "messages_dropped", message, quiet_s=_DROP_EVENTS_QUIET_S, **facts)
    events.alert(commit, "messages_dropped", run.flow, f"{run.flow}: {message}", subject="hops")
