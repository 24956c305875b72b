"""A run is leased to a worker, reports from it, and is taken back."""

from functools import partial
from typing import Any

from ....engine.data.values import pack, unpack
from ....engine.records.alerts import CAUSES_OF_NOT_STARTING
from ....engine.records.runs import MAX_ATTEMPTS, Run
from ....storage.checksums import Damaged
from ....storage.layout import Table
from ....storage.tables import flows, inputs, journals, runs
from ...base.actor import log
from ...state.messages import Halt, Lease
from ...writer.commit import Commit
from ..intake import batching
from ..lifecycle import credit
from ..lifecycle.run_status import end, interrupt, park, problem, requeue, start_timing, time_out
from ..reporting import events, run_history, tracing
from . import continuing, guard_actions, outage_waits

Progress = tuple[bytes, int, list[list[str]]]
"""New records, the credit that they cost, and the guards that were hit, each with its step."""


def start(commit: Commit, run_id: str, token: int | None = None) -> None:
    """`token` is that of the ticket which the flow's actor chose."""
    run = commit.run(run_id)
    if run is None or run.status != "queued" or (token is not None and run.token > token):
        return None  # its actor hears why from the transition that changed it
    if commit.flags.stop:  # it came after the actor's decision
        return commit.move(run, "queued")
    if run.damaged:
        return end(commit, run, "dropped", error=run.error, letter="rejected")
    if run.timeout_at and run.timeout_at <= commit.now:
        time_out(commit, run.id)
        if not run.undoing:
            return None
    if commit.cluster.send_home(commit, run):
        return None
    deployed = commit.catalog.known[run.flow]
    is_new = run.version is None or run.between_rounds
    if is_new and deployed.record.removed:
        return reject(commit, run)
    parked_with = _suspended_with(commit, run) if commit.flags.suspended else None
    try:
        packed_input = b"" if parked_with else commit.fresh_inputs.get(run.id) or inputs.get(commit.tx, run.id)
    except Damaged:
        status = "dropped" if run.version is None else "failed"
        return end(commit, run, status, error=problem("unreadable", "the stored input is damaged"), letter="unreadable")
    try:
        journal = journals.get(commit.tx, run) if run.journal_parts and not parked_with else b""
    except Damaged:
        return end(commit, run, "failed", error=problem("journal_mismatch", "the run's journal is damaged"))
    if run.version is None and bool(run.batch) != bool(deployed.flow.batch):  # it came, or came back, across a deploy
        return batching.refit(commit, run)
    changes_version = run.between_rounds and run.version != deployed.record.version
    if changes_version and (why := continuing.why_unfit(deployed.flow, packed_input)):
        return end(commit, run, "dropped", error=problem("rejected", why), letter="rejected")
    since = run.queued_at if run.batch else run.accepted_at
    if run.patient and run.version is None and commit.now - since > deployed.limits.max_age:
        packed_input = _mark_late(commit, run, packed_input)
    if deployed.flow.config and (is_new or (run.fetches and not run.started_at)):
        packed_input = _pin_config(commit, run, packed_input, deployed.flow.config_in(deployed.settings.config))
    run.version = (not is_new and run.version) or deployed.record.version
    source = deployed.source
    if run.version != deployed.record.version or not source:
        version = flows.get_version(commit.tx, run.flow, run.version)
        if version is None:
            error = problem("version_missing", f"version {run.version} of the flow is not in the store")
            return end(commit, run, "failed", error=error)
        source = version.source
    if not (run.timeout_at or run.fetches) and (run.replayed or not run.started_at):
        _begin_timeout(commit, run)
    run.token += 1
    run.notified = run.backing_off = run.replayed = run.after_outage = run.between_rounds = False
    runs.hold_key(commit.tx, run)
    run.attempts = run.attempts_lost + 1
    run.started_at = run.started_at or commit.now
    commit.move(run, "running")
    trace = tracing.started(commit, run)
    state: tuple[Any, ...] = (
        packed_input,
        journal,
        run.generation,
        len(run.chain),
        run.seed,
        run.attempts > 1,
        run.undoing,
        run.renewed,
        run.names,
        trace,
    )
    if parked_with:
        state = (parked_with, run.generation, run.journal_bytes)
    key, solo = f"{run.flow} {run.key}" if run.key else "", run.attempts == MAX_ATTEMPTS
    how = (deployed.limits, deployed.waits_out_outages, key, solo, state, commit.cluster.logs.get(run.flow))
    lease = Lease(run.id, run.token, run.flow, run.version, source, *how, bool(parked_with))
    return commit.after(commit.mail.pool.deliver if commit.quiet else commit.mail.pool.post, lease)


def _suspended_with(commit: Commit, run: Run) -> int | None:
    """The token with which a worker keeps the run, if it has since only been parked and queued. Each adds one."""
    token, _ = commit.flags.suspended.get(run.id, (0, None))
    untouched = run.token <= token + 2 and not (run.replayed or run.undoing or run.attempts_lost)
    return token if token and untouched else None


def _begin_timeout(commit: Commit, run: Run) -> None:
    if (flow := commit.catalog.version(commit.tx, run.flow, run.version)) and flow.timeout:
        run.timeout_at = commit.now + flow.timeout
        start_timing(commit, run)


def _pin_config(commit: Commit, run: Run, packed_input: bytes, config: dict[str, Any]) -> bytes:
    """A run keeps the values that it began with, so a call that is repeated keeps its body."""
    given, trigger = unpack(packed_input)
    config = config | trigger.get("config", {}) if commit.flags.offline else config  # a flow test may give its own
    inputs.put(commit.tx, run.id, pinned := pack((given, trigger | {"config": config})))
    return pinned


def _mark_late(commit: Commit, run: Run, packed_input: bytes) -> bytes:
    given, trigger = unpack(packed_input)
    inputs.put(commit.tx, run.id, late := pack((given, trigger | {"late": True})))
    events.hit(commit, run.flow, "max_age")
    return late


def reject(commit: Commit, run: Run) -> None:
    end(
        commit,
        run,
        "dropped",
        error=problem("rejected", "the flow was removed before this message could start"),
        letter="rejected",
    )


def _held(commit: Commit, run_id: str, token: int) -> Run | None:
    run = commit.run(run_id)
    if run and run.damaged and run.status == "running":
        requeue(commit, run)  # to be ended when it would start
    return run if run and run.token == token else None


def report(commit: Commit, run_id: str, token: int, progress: Progress, outcome: list[Any] | None = None) -> bool:
    """Stores what a worker sent. Gives whether the run may go on."""
    run = _held(commit, run_id, token)
    if run is None:
        return False
    journaled, cost, hits = progress
    journals.append(commit.tx, run, journaled)
    commit.save(run)
    credit.spend(commit, run, cost)
    for guard, step in hits:
        if guard in CAUSES_OF_NOT_STARTING:
            guard_actions.not_starting(commit, run.flow, step, guard)
        else:
            events.hit(commit, run.flow, guard, step)
    if run.status != "running":
        tracing.advanced(commit, run)
        return False
    if outcome:
        _conclude(commit, run, *outcome)
    return True


def _conclude(
    commit: Commit, run: Run, status: str, output: Any, error: Any, wake_at: float | None, probes: Any
) -> None:
    if status in ("waiting", "paused"):
        if run.journal_bytes != run.parked_bytes:  # it has come further, so earlier crashes say nothing about it
            run.attempts_lost, run.parked_bytes = 0, run.journal_bytes
        run.after_outage = probes is not None and bool(commit.catalog.known[run.flow].flow.rate)
        if probes and not run.notified:
            outage_waits.hold(commit, run, probes)
    if status == "halted" and commit.flags.stop:
        end_by_stop(commit, run)
    elif status == "undone":
        run.undoing, run.undone = None, True
        ending = "cancelled" if error["code"] == "cancelled" else "failed"
        end(commit, run, ending, error=error, letter="retries_exhausted" if "attempts" in error else None)
    elif run.undoing and (
        status in ("completed", "continued") or (status == "failed" and error["code"] != "undo_failed")
    ):
        requeue(commit, run)  # it ended before it heard that it is to be undone
    elif status == "halted" or (status in ("waiting", "paused") and run.notified):
        requeue(commit, run)
    elif status == "continued":
        continuing.next_round(commit, run, output)
    elif status == "paused":
        park(commit, run, wake_at, "paused")
        credit.wake_if_any(commit)  # it may have been added since the run asked
    elif status == "waiting":
        park(commit, run, wake_at)
    elif status == "engine_error":
        commit.after(partial(log.error, extra={"flow": run.flow, "run": run.id}), "engine error: %s", error["details"])
        _engine_error(commit, run, error["message"])
    else:
        exhausted = error and "attempts" in error
        end(commit, run, status, output=output, error=error, letter="retries_exhausted" if exhausted else None)


def end_by_stop(commit: Commit, run: Run) -> None:
    if run.fetches:  # it may have delivered some of its items, so it goes on later
        return requeue(commit, run)
    interrupt(commit, run, problem("emergency_stop", "the run was ended by the emergency stop"))
    return commit.tx.put(Table.STOPPED, run.id.encode())


def engine_error(commit: Commit, run_id: str, token: int, cause: str) -> None:
    """The host itself failed on this run's report."""
    if (run := _held(commit, run_id, token)) and run.status == "running":
        commit.after(commit.mail.pool.post, Halt(run.id, token))
        _engine_error(commit, run, cause)


def _engine_error(commit: Commit, run: Run, cause: str) -> None:
    run.attempts_lost += 1
    if run.attempts_lost >= MAX_ATTEMPTS:
        run.token += 1
        message = f"the engine failed {MAX_ATTEMPTS} times on this run: {cause}"
        end(commit, run, "failed", error=problem("engine_error", message), letter="repeatedly_failed")
    else:
        run_history.note(commit, run, "taken_over", cause="engine_error")
        run.backing_off = True
        delays = commit.catalog.settings.engine.retry_delays
        park(commit, run, commit.now + delays[min(run.attempts_lost, len(delays)) - 1])


def give_back(commit: Commit, run_id: str, token: int) -> None:
    """The host ended the worker on purpose, so the run goes on at no attempt."""
    if not commit.flags.stop and (run := _held(commit, run_id, token)) and run.status == "running":
        run_history.note(commit, run, "taken_over", cause="restart")
    report(commit, run_id, token, (b"", 0, []), ["halted", None, None, None, None])


def take_over(commit: Commit, run_id: str, token: int, cause: str = "worker_lost") -> None:
    """The run's worker died."""
    if (run := _held(commit, run_id, token)) and run.status == "running":
        run_history.note(commit, run, "taken_over", cause=cause)
        run.attempts_lost += 1
        if run.attempts_lost < MAX_ATTEMPTS:
            requeue(commit, run)
        else:
            run.token += 1
            message = f"the run died {MAX_ATTEMPTS} times without completing; it is not retried again"
            end(commit, run, "failed", error=problem("run_died", message), letter="repeatedly_failed")


def running(commit: Commit, flow: str | None = None) -> list[Run]:
    commit.write()
    ids = list(runs.ids(commit.tx, [flow] if flow else commit.catalog.known, ["running"]))
    return list(filter(None, map(commit.run, ids)))


def take_over_all(commit: Commit) -> None:
    """The last host on this store was killed, and its workers with it."""
    for run in running(commit):
        take_over(commit, run.id, run.token, "restart")
    credit.forget_reservations(commit)


def give_back_all(commit: Commit) -> None:
    for run in running(commit):
        give_back(commit, run.id, run.token)
