"""What is written down for people: guard hits, flow events, alerts and the audit log."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ....engine.data.values import Json
from ....engine.records.alerts import QUIET_S, SEVERITIES
from ....engine.records.runs import Message
from ....storage.tables import logs, period_counts
from ....storage.tables.period_counts import month_of
from ...base.actor import log
from ...state.explain import Explainer
from ...writer.commit import Commit
from . import audit_facts, notifications

T = TypeVar("T")
_NEVER_TWICE = ("dead_letters_almost_full",)  # within the quiet time, even if it ended in between
_MOST_RECURRENCES, _FLAPPING_S = 3, 3600  # past these, a condition that comes and goes only adds to its count

_MOST_STEP_BYTES = 300  # a step without an id is named by its place, which can be longer than a key


def hit(commit: Commit, flow: str, guard: str, step: str = "", times: int = 1) -> None:
    step = step.encode()[:_MOST_STEP_BYTES].decode(errors="ignore")
    commit.count("hits", flow, month_of(commit.now), guard, step, by=times)


def event(commit: Commit, flow: str, kind: str, message: str, *, quiet_s: float = 0, **facts: Json) -> None:
    """For `quiet_s`, a repeat about the same step and label only adds to the first one's count."""
    entry = {"at": commit.now, "kind": kind, "message": message, **facts}
    logs.events(flow).append_or_count(
        commit.tx, f"{kind} {facts.get('step', '')}{facts.get('label', '')}", entry, quiet_s
    )


def alert(
    commit: Commit,
    kind: str,
    flow: str | None,
    message: str,
    *,
    subject: str = "",
    quiet_s: float = QUIET_S,
    times: int = 1,
    severity: str | None = None,
) -> None:
    """A lasting condition is one alert with a count. `subject` tells two conditions of one kind and flow apart."""
    severity = severity or SEVERITIES[kind]
    entry: logs.Entry = {"at": commit.now, "kind": kind, "severity": severity, "flow": flow, "message": message}
    name = f"{kind} {flow} {subject}"
    if (before := logs.ALERTS.latest(commit.tx, name)) and not before.get("resolved_at"):
        entry["continues"] = before["id"]
    elif before:
        lately = abs(commit.now - before["at"]) < (quiet_s if kind in _NEVER_TWICE else min(quiet_s, _FLAPPING_S))
        entry["recurrences"] = before.get("recurrences", 0) + 1 if lately else 0
        if lately and (kind in _NEVER_TWICE or entry["recurrences"] > _MOST_RECURRENCES):
            logs.ALERTS.update(commit.tx, before | {"resolved_at": None})
        else:
            quiet_s = 0  # people were told that it was over, so this is news
    if raised := logs.ALERTS.append_or_count(commit.tx, name, entry, quiet_s, times):
        raised |= Explainer(commit, commit.tx).evidence_for_alert(kind, flow, subject)
        logs.ALERTS.update(commit.tx, raised | {"told": notifications.of_alert(commit, raised)})
        commit.count("alerts", kind)
        commit.count(*period_counts.day(commit.now), "alerts", kind)
        commit.after(partial(log.warning, extra={"flow": flow}), "alert %s: %s", kind, message)


def reword_alert(commit: Commit, kind: str, flow: str | None, subject: str, words: Callable[[int], str]) -> None:
    """A repeat only counts, so this is for a message with figures in it. `words` is given the count."""
    if latest := logs.ALERTS.latest(commit.tx, f"{kind} {flow} {subject}"):
        logs.ALERTS.update(commit.tx, latest | {"message": words(latest["count"])})


def end_alert(commit: Commit, kind: str, flow: str | None, subject: str = "") -> None:
    """The condition is over. Those who were told of it are told so, once."""
    latest = found = logs.ALERTS.latest(commit.tx, f"{kind} {flow} {subject}")
    if latest is None or latest.get("resolved_at"):
        return
    told: list[str] = []
    while found and not found.get("resolved_at"):
        told += found.get("told", ())
        logs.ALERTS.update(commit.tx, found | {"resolved_at": commit.now, "told": []})
        found = logs.ALERTS.get(commit.tx, found.get("continues", 0))
    commit.after(partial(log.info, extra={"flow": flow}), "resolved %s: %s", kind, latest["message"])
    notifications.of_resolution(commit, latest, told)


def audit(commit: Commit, by: str, how: str, action: str, target: str | None = None, **facts: Json) -> None:
    logs.AUDIT.append(commit.tx, {"at": commit.now, "by": by, "how": how, "action": action, "target": target, **facts})


def audited(commit: Commit, entry: dict[str, Json], transition: Callable[..., T], *arguments: Any) -> T:
    """Makes a change, and its entry in the audit log."""
    before = audit_facts.watched(commit.tx, entry["action"])
    result = on_behalf(commit, entry["by"], transition, *arguments)
    audit(commit, **entry, **audit_facts.changes(before, audit_facts.watched(commit.tx, entry["action"])))
    return result


def tallied(
    commit: Commit,
    entry: logs.Entry,
    tally: Callable[[T], tuple[int, int]],
    transition: Callable[..., T],
    *arguments: Any,
) -> tuple[logs.Entry, T]:
    """Makes one part of a bulk change, and adds what it did to the audit entry, which the next part is given."""
    result = on_behalf(commit, entry["by"], transition, *arguments)
    done, skipped = tally(result)
    entry = entry | {"count": entry.get("count", 0) + done}
    if skipped:
        entry["skipped"] = entry.get("skipped", 0) + skipped
    if "id" not in entry:
        return logs.AUDIT.append(commit.tx, {"at": commit.now} | entry), result
    logs.AUDIT.update(commit.tx, entry)
    return entry, result


def on_behalf(commit: Commit, member: str, transition: Callable[..., T], *arguments: Any) -> T:
    """Makes a change that runs' histories put down to this member."""
    commit.asked_by = member
    try:
        return transition(commit, *arguments)
    finally:
        commit.asked_by = None


def repeat(commit: Commit, message: Message) -> None:
    """Counts a message that was acknowledged and started no run."""
    commit.count("repeats", message.flow)
    if message.identity and message.identity.guard:
        hit(commit, message.flow, message.identity.guard)
