"""Tells members: an entry in each one's inbox, and emails and chat messages through the outbox."""

from collections.abc import Iterable
from urllib.parse import quote

from ....engine.settings.members import Member
from ....storage.layout import Table
from ....storage.tables import logs, notification_outbox
from ....storage.tables.replicated import alert_rule
from ...state import explain
from ...writer.commit import Commit

MOST_DELIVERIES = 100_000
_CHAT = "#chat"  # among members' ids, none of which can start so


def link(commit: Commit, *path: str) -> str:
    base = commit.catalog.settings.public_url or commit.flags.url
    return "/".join((base.rstrip("/"), *(quote(part, safe="") for part in path)))


def to_inbox(commit: Commit, member: Member, purpose: str, flow: str | None, text: str, url: str, **facts: int) -> None:
    entry = {"at": commit.now, "to": member.id, "kind": purpose, "flow": flow, "text": text, "link": url}
    logs.inbox(member.id).append(commit.tx, entry | facts)


def mark_read(commit: Commit, member: str, entry_id: int) -> None:
    logs.mark_read(commit.tx, member, entry_id)


def by_email(commit: Commit, members: Iterable[Member], purpose: str, subject: str, text: str, flow: str = "") -> None:
    addresses = list(dict.fromkeys(member.email for member in members if member.email))
    if addresses and commit.catalog.settings.smtp:
        _send(commit, "email", purpose, addresses, subject, text, flow)


def to_address(commit: Commit, address: str, subject: str, text: str, flow: str) -> None:
    """A flow's effect, so it is held during the stop."""
    if commit.catalog.settings.smtp:
        _send(commit, "email", "notify", [address], subject, text, flow)


def _send(commit: Commit, channel: str, purpose: str, to: list[str], subject: str, text: str, flow: str = "") -> None:
    if purpose == "notify" and commit.tx.size(Table.NOTIFICATION_OUTBOX) >= MOST_DELIVERIES:
        return commit.count("deliveries", channel, "failed")
    delivery = notification_outbox.Delivery(commit.new_id(), channel, purpose, to, subject, text)
    notification_outbox.put(commit.tx, delivery._replace(flow=flow if flow in commit.cluster.logs else None))
    return commit.after(commit.mail.notifier.wake)


def of_alert(commit: Commit, alert: logs.Entry) -> list[str]:
    """Gives who was told."""
    settings, rule = commit.catalog.settings, alert_rule(commit.tx)
    kind, flow = alert["kind"], alert["flow"]
    told = [member.id for member in rule.audience(kind, flow, settings.roster)]
    told += [_CHAT] * bool(settings.chat and (kind == "root_not_paused" or rule.covers(kind, flow)))
    _tell(commit, told, alert, alert["severity"], alert["message"], explain.of_alert(alert).details())
    return told


def of_resolution(commit: Commit, alert: logs.Entry, told: list[str]) -> None:
    _tell(commit, told, alert, "resolved", f"Resolved: {alert['message']}", "")


def _tell(commit: Commit, told: list[str], alert: logs.Entry, state: str, message: str, details: str) -> None:
    settings, flow = commit.catalog.settings, alert["flow"]
    audience = [member for member in settings.roster.values() if member.id in told]
    url = link(commit, "flows", flow) if flow else link(commit, "alerts")
    for member in audience:
        to_inbox(commit, member, "resolved" if state == "resolved" else "alert", flow, message, url, alert=alert["id"])
    subject = f"Fuseway {state}: {alert['kind']}" + (f" in {flow}" if flow else "")
    text = "\n\n".join(filter(None, (message, details, url)))
    by_email(commit, audience, "alert", subject, text)
    if settings.chat and _CHAT in told:
        _send(commit, "chat", "alert", [], subject, text)
