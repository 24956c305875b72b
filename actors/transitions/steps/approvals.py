"""The `approval` step: asking, reminding and deciding. A decision is in the approval's row, where no signal reaches."""

from ....engine.data.errors import Refusal, StepError
from ....engine.data.units import format_time
from ....engine.data.values import Json
from ....engine.steps.approval import out_of_reach
from ....storage.layout import Table
from ....storage.tables import approvals
from ....storage.tables.approvals import Approval
from ...writer.commit import Commit
from ..lifecycle.run_status import notify_waiter
from ..lifecycle.step_request import Effect
from ..reporting import events, notifications


def ask(effect: Effect, *, to: list[str], **question: Json) -> Json:
    """The result goes into the journal, which members can read, so it holds no token."""
    commit, run = effect.commit, effect.run
    for why in out_of_reach(to, commit.catalog.settings):
        raise StepError("invalid_value", why)
    if commit.tx.size(Table.NOTIFICATION_OUTBOX) + len(to) > notifications.MOST_DELIVERIES:
        raise StepError("outbox_full", "too many emails wait for the mail server, so nobody was asked")
    own = commit.new_id()[:16]
    tokens = {person: approvals.new_token(run.id, own) for person in to}
    approval = Approval(run.id, own, effect.step, commit.now, tokens, **question)
    approvals.put(commit.tx, approval)
    _tell(commit, run.flow, approval, "")
    return {"id": own, "deadline": approval.deadline, "reminders": approval.reminders}


def take(effect: Effect, *, approval: str) -> Json:
    """None while nobody has decided and time is left. Reminders that fell due during an outage are sent as one."""
    commit, run = effect.commit, effect.run
    asked = approvals.get(commit.tx, run.id, approval)
    assert asked
    if asked.output:
        return asked.output
    if asked.deadline is not None and commit.now >= asked.deadline:
        approvals.put(commit.tx, asked._replace(output=approvals.output(), closed_at=asked.deadline))
        return approvals.output()
    if asked.reminders and asked.reminders[0] <= commit.now:
        approvals.put(commit.tx, asked._replace(reminders=[at for at in asked.reminders if at > commit.now]))
        _tell(commit, run.flow, asked, "Reminder: ")
    return None


def decide(commit: Commit, run_id: str, approval: str, by: str, how: str, choice: str, data: Json) -> None:
    run, asked = commit.known_run(run_id), approvals.get(commit.tx, run_id, approval)
    if not asked or approvals.status(commit.tx, run, asked, commit.now) != "waiting":
        raise Refusal(409, "approval_over", "this approval is no longer open")
    approvals.put(commit.tx, asked._replace(output=approvals.output(choice, by, data), closed_at=commit.now))
    events.audit(commit, by, how, "approval", run.id, flow=run.flow, step=asked.step, choice=choice)
    notify_waiter(commit, run)


def _tell(commit: Commit, flow: str, approval: Approval, lead: str) -> None:
    roster = commit.catalog.settings.roster
    subject = f"{lead}{flow} asks for your decision"  # a subject may be logged, so it holds no data
    until = f" It is open until {format_time(approval.deadline)}." if approval.deadline else ""
    for person, token in approval.tokens.items():
        if member := roster.get(person):
            url = notifications.link(commit, "runs", approval.run, "approvals", approval.id)
            notifications.to_inbox(commit, member, "approval", flow, lead + approval.text, url)
        if address := person if "@" in person else member and member.email:
            url = notifications.link(commit, "approvals", token)
            text = f"{approval.text}\n\nDecide here:\n{url}\n\nThis link decides in your name, so do not pass it on."
            notifications.to_address(commit, address, subject, text + until, flow)
