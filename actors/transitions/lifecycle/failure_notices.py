"""What follows a failed run, and the `notify` step."""

from ....engine.data.errors import Refusal, StepError, suggest, veiled
from ....engine.data.rows import from_row
from ....engine.data.values import Json
from ....engine.records.alert_rule import AlertRule, ErrorMinutes, told_of_failure
from ....engine.records.runs import Run
from ....storage.layout import Table, key
from ....storage.tables import dedupe, period_counts, replicated
from ....storage.tables.deadlines import Deadline
from ....storage.tables.replicated import alert_rule
from ...base.actor import log
from ...state.catalog import Deployed
from ...writer.commit import Commit
from ..reporting import events, notifications
from .step_request import Effect

EMAIL_EVERY_S = 3600
_ERROR_CHARACTERS = 200


def run_failed(commit: Commit, run: Run) -> None:
    assert run.error
    code, step = run.error["code"], run.error["step"] or ""
    commit.count(*period_counts.day(commit.now), "errors", run.flow, code, step[:200])
    commit.tx.put(Table.MARKS, key("example", run.flow, code, step[:200]), run.id.encode())
    commit.after(_log_failure, run.flow, run.id, code)
    _notice(commit, commit.catalog.known[run.flow], run)
    _watch_error_rate(commit, run.flow)
    if code == "undo_failed":
        message = f"{run.flow} could not undo the run {run.id}, so some of its effects stand; Retry goes on undoing"
        events.alert(commit, "undo_failed", run.flow, message)
    if commit.catalog.failure_handlers(run.flow):
        commit.failures.append((run, run.error))


def _log_failure(flow: str, run: str, code: str) -> None:
    log.warning("a run failed with %s", code, extra={"flow": flow, "run": run})


def _notice(commit: Commit, deployed: Deployed, run: Run) -> None:
    assert run.error
    flow = deployed.flow
    members = told_of_failure(deployed.creator, commit.catalog.settings.roster)
    url = notifications.link(commit, "runs", run.id)
    for member in members if flow.on_failure in ("inbox_and_email", "inbox") else ():
        error = run.error if member.sees_data(sealed=flow.sealed) else veiled(run.error)
        text = f"{flow.name} failed: {error['message'][:_ERROR_CHARACTERS]}"
        notifications.to_inbox(commit, member, "failure", flow.name, text, url)
    if flow.on_failure in ("inbox_and_email", "email") and commit.catalog.settings.smtp:
        hour = key("failure_email", flow.name)
        if abs(commit.now - commit.tx.load(Table.MARKS, hour, 0)) >= EMAIL_EVERY_S:
            commit.tx.save(Table.MARKS, hour, commit.now)
            text = f"A run of {flow.name} has failed:\n\n{url}\n\nNo other email about this flow is sent for an hour."
            notifications.by_email(commit, members, "failure", f"Fuseway: {flow.name} failed", text)


def _watch_error_rate(commit: Commit, flow: str) -> None:
    rule, mark = alert_rule(commit.tx), key("errors", flow)
    minutes = from_row(ErrorMinutes, commit.tx.load(Table.MARKS, mark, ())).counting(commit.now, rule)
    commit.tx.save(Table.MARKS, mark, minutes)
    if rule.covers("many_errors", flow) and minutes.are_many(rule):
        span = f"for {rule.minutes_in_a_row} minutes in a row" if rule.minutes_in_a_row > 1 else "just now"
        events.alert(
            commit, "many_errors", flow, f"{flow} has had {rule.errors_per_minute} or more failures a minute {span}"
        )
        _check_after_this_minute(commit, flow)


def _check_after_this_minute(commit: Commit, flow: str) -> None:
    commit.set_deadline(Deadline((commit.now // 60 + 1) * 60, "errors", (flow,)))


def check_error_rate(commit: Commit, flow: str) -> None:
    """`many_errors` ends with the first whole minute that has too few."""
    minutes = from_row(ErrorMinutes, commit.tx.load(Table.MARKS, key("errors", flow), ()))
    enough, ago = (
        minutes.errors >= alert_rule(commit.tx).errors_per_minute,
        commit.now // 60 - minutes.minute,
    )
    if (ago == 1 and enough) or (ago == 0 and (enough or minutes.bad_minutes)):
        _check_after_this_minute(commit, flow)
    else:
        events.end_alert(commit, "many_errors", flow)


def save_rule(commit: Commit, rule: AlertRule) -> None:
    roster = commit.catalog.settings.roster
    for recipient in rule.recipients:
        if recipient not in roster:
            raise Refusal(
                400, "bad_request", f"recipients: there is no member '{recipient}'{suggest(recipient, roster)}"
            )
    commit.tx.save(*replicated.ALERT_RULE, rule.model_dump())
    commit.cluster.share(commit, *replicated.ALERT_RULE)


def notify(effect: Effect, *, to: list[str] | None, text: str) -> Json:
    """With no `to`, tells those who would hear of a failure."""
    commit, run = effect.commit, effect.run
    roster = commit.catalog.settings.roster
    if unknown := next((member for member in to or () if member not in roster), None):
        raise StepError("invalid_value", f"there is no member '{unknown}'{suggest(unknown, roster)}")
    deployed = commit.catalog.known[run.flow]
    members = told_of_failure(deployed.creator, roster) if to is None else [roster[member] for member in to]
    told = [member for member in members if _is_news(commit, member.id, text, effect.limits.notification_window)]
    url = notifications.link(commit, "runs", run.id)
    for member in told:
        notifications.to_inbox(commit, member, "notify", run.flow, text, url)
    notifications.by_email(commit, told, "notify", f"Fuseway: a message from {run.flow}", f"{text}\n\n{url}", run.flow)
    if skipped := [member.id for member in members if member not in told]:
        events.hit(commit, run.flow, "notification_window", effect.step, len(skipped))
        message = f"{run.flow} sent a member the same notification again, so it was skipped (notification_window)"
        events.alert(commit, "effect_throttled", run.flow, message, subject="notify")
    return {"output": {"sent": [member.id for member in told], "skipped": skipped}}


def _is_news(commit: Commit, member: str, text: str, window_s: float) -> bool:
    identity = dedupe.digest(f"{member} {text}".encode())
    if dedupe.get(commit.tx, "", identity, commit.now):  # under no flow's name: the window is the person's
        return False
    dedupe.put(commit.tx, "", identity, dedupe.Seen("", commit.now + window_s))
    commit.set_deadline(Deadline(commit.now + window_s, "forget", ("", identity)))
    return True
