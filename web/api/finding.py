"""The runs or dead letters that a filter matches, on every host: a page of them, their count, or a change to all."""

import asyncio
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from ...actors.host import Host
from ...actors.state import finding, finding_letters
from ...engine.steps.label import shown
from ...storage.tables import labels, runs
from ..auth.callers import Who
from ..base.every_host import PATIENT_S, EveryHost, question
from ..base.merging import Row, added, added_rows, page_by_id
from ..base.privacy import Sight
from ..base.views import letter_view, listed_run
from .run_filter import BulkFilter, RunFilter, hidden_from

_LABELS_OF_A_LETTER = 5
_DONE = {"retry": "retried", "cancel": "cancelled", "replay": "replayed", "discard": "discarded"}


class Choice(NamedTuple):
    """A filter as it travels to the other hosts."""

    fields: dict[str, Any]
    statuses: list[str]
    reasons: list[str] | None
    """Set if dead letters are meant."""

    @classmethod
    def of(cls, asked: RunFilter, statuses: list[str], reasons: list[str] | None = None) -> "Choice":
        return cls({name: value for name, value in asked if name in BulkFilter.model_fields}, statuses, reasons)

    def wanted(self, host: Host, sight: Sight) -> finding.Wanted:
        return BulkFilter.model_construct(**self.fields).wanted(host, sight, self.statuses)


class Found(NamedTuple):
    rows: list[Row]
    next: str | None
    hidden: Row
    held: int
    """With `for_page`: how many there are of those flows and statuses, or reasons."""


@question
def matching_page(host: Host, sight: Sight, asked: Any, cursor: str | None, limit: int, for_page: bool) -> Row:
    choice, found = Choice(*asked), list[tuple[str, Row]]()
    wanted, reasons = choice.wanted(host, sight), choice.reasons
    with host.store.reading() as tx:
        if reasons is None:
            placed, more = finding.page_with_places(tx, wanted, cursor, limit)
            found = [(place, sight.run(listed_run(tx, run))) for place, run in placed.items()]
        else:
            letters, more = finding_letters.page(tx, wanted, reasons, cursor, limit)
            for letter in letters:
                run = runs.get(tx, letter.run) if for_page else None
                labelled = {"labels": shown(labels.of_run(tx, run, _LABELS_OF_A_LETTER))} if run else {}
                found.append((letter.id, sight.run(letter_view(letter) | labelled)))
        held = finding.held(tx, wanted.stale, letters=reasons is not None) if for_page else {}
    total = sum(held.get(name, 0) for name in product(wanted.flows, reasons or wanted.statuses)) if held else 0
    return {"found": found, "next": more, "hidden": hidden_from(wanted), "held": total}


def find(hosts: EveryHost, choice: Choice, cursor: str | None, limit: int, *, for_page: bool = False) -> Found:
    parts = hosts.ask(matching_page, choice, cursor, limit, for_page)
    hidden = added(part["hidden"] for part in parts.values()) or {}
    return Found(*page_by_id(parts, limit), hidden, sum(part["held"] for part in parts.values()))


@question
def matching_count(host: Host, sight: Sight, asked: Any) -> Row:
    wanted, reasons = (choice := Choice(*asked)).wanted(host, sight), choice.reasons
    count = finding.count(host.store, wanted) if reasons is None else finding_letters.count(host.store, wanted, reasons)
    return {"count": count} | hidden_from(wanted)


def _counts(hosts: EveryHost, choice: Choice) -> dict[str, Row]:
    return hosts.ask(matching_count, choice, timeout_s=PATIENT_S)


def count(hosts: EveryHost, choice: Choice) -> Row:
    return dict(added(_counts(hosts, choice).values()) or {"count": 0})


@question
async def change_matching(host: Host, sight: Sight, asked: Any, order: dict[str, Any]) -> Row:
    choice, commands, action = Choice(*asked), host.commands, order["action"]
    wanted, by = choice.wanted(host, sight), (sight.member.id, order["how"])
    if order["shares"] is not None:
        wanted = replace(wanted, at_most=order["shares"].get(host.cluster.name, 0))
    if order["latest"]:
        return await commands.retry_all_latest(by, order["target"], wanted, order["dry_run"]) | hidden_from(wanted)
    if choice.reasons is None:
        change = commands.retry_all if action == "retry" else commands.cancel_all
        done, skipped = await change(by, order["target"], wanted, order["follow"])
    else:
        done, skipped = await commands.change_letters(
            by, action, order["target"], wanted, choice.reasons, order["follow"]
        )
    tells_skipped = action == "replay" or (action == "retry" and skipped)
    return {_DONE[action]: done} | ({"skipped": skipped} if tells_skipped else {}) | hidden_from(wanted)


async def change_all(
    hosts: EveryHost,
    who: Who,
    action: str,
    asked: BulkFilter,
    choice: Choice,
    target: str,
    *,
    latest: bool = False,
    dry_run: bool = False,
) -> Row:
    """`at_most` is checked against the sum first. Then no host takes more than it had counted."""
    shares = None
    if asked.at_most is not None and hosts.clustered:
        shares = {name: part["count"] for name, part in (await asyncio.to_thread(_counts, hosts, choice)).items()}
        if (total := sum(shares.values())) > asked.at_most:
            raise finding.more_than_seen(total, asked.at_most)
    follow, outcome = asked.following(hosts.host)
    order = {"action": action, "how": who.how, "target": target, "follow": follow, "shares": shares}
    parts = await hosts.change(change_matching, choice, order | {"latest": latest, "dry_run": dry_run})
    answer = added(parts.values())
    for name in ("reasons", "plans") if latest else ():
        same = {field for group in answer[name] for field in group} - {"run", "count"}
        answer[name] = sorted(added_rows(answer[name], same, ["count"]), key=lambda group: -group["count"])
    return dict(answer) | outcome
