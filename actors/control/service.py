"""The commands that change a host, for the API and the CLI alike. A person's command is audited in the same commit."""

import asyncio
import time
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import islice, takewhile
from typing import Any

from ...engine.data.preconditions import Precondition
from ...engine.data.values import Json, dump_json
from ...engine.records.alert_rule import AlertRule
from ...storage.layout import Table
from ...storage.store import Tx
from ...storage.tables import dead_letters, runs
from ...storage.tables.tokens import Token
from ..base import clock
from ..state import finding, finding_letters, outcomes, tags
from ..state.context import HostContext
from ..state.messages import ProbeNow
from ..transitions import tokens
from ..transitions.intake import accept
from ..transitions.lifecycle import credit, failure_notices
from ..transitions.reporting import events, notifications
from ..transitions.runs import guard_actions, latest, recovery
from ..transitions.steps import approvals, devices, fetching, memory, signals
from ..transitions.steps import maps as map_changes
from ..writer.commit import Commit
from . import latest_retry
from .latest import Planner

_PAGE = 200  # in one commit, so that input is never kept waiting long
By = tuple[str, str]
"""A member's id, and how they asked."""
Tally = tuple[int, int]
"""How many were done, and how many were refused."""


class Commands:
    def __init__(self, host: HostContext) -> None:
        self._host = host

    async def retry(self, by: By, run: str, from_step: str | None, dry_run: bool) -> Any:
        if dry_run:
            return await self._commit(recovery.retry, run, from_step, True)
        return await self._change(by, "retry", run, recovery.retry, run, from_step)

    async def retry_all(self, by: By, target: str, wanted: finding.Wanted, follow: str | None = None) -> Tally:
        return await self._change_runs(by, "retry", target, wanted, follow, recovery.retry_matching, wanted.code)

    async def cancel_all(self, by: By, target: str, wanted: finding.Wanted, follow: str | None = None) -> Tally:
        return await self._change_runs(by, "cancel", target, wanted, follow, recovery.cancel, by[0])

    async def _change_runs(
        self, by: By, action: str, target: str, wanted: finding.Wanted, follow: str | None, *mending: Any
    ) -> Tally:
        matched = await asyncio.to_thread(wanted.chosen, finding.every(self._host.store, wanted))

        def still_so(tx: Tx, after: str | None) -> Iterator[str]:
            later = (runs.get(tx, matched[at]) for at in range(bisect(matched, after or ""), len(matched)))
            return (run.id for run in later if run and run.status in wanted.statuses)

        if follow:
            self._follow(follow, matched)
        return await self._change_all(by, action, target, still_so, _if_run_as_seen, wanted, *mending)

    def _follow(self, name: str, run_ids: list[str]) -> None:
        followed = self._host.flags.followed | {name: outcomes.Followed(clock.now(), run_ids)}
        self._host.flags.followed = dict(list(followed.items())[-outcomes.MOST_KEPT :])

    async def retry_latest(self, by: By, run: str, dry_run: bool) -> Any:
        (move,) = await asyncio.to_thread(Planner(self._host, clock.now()).moves, [run])
        if dry_run:
            return await self._commit(latest.retry, move, True)
        return await self._change(by, "retry", run, latest.retry, move, False, latest=True)

    async def retry_all_latest(self, by: By, target: str, wanted: finding.Wanted, dry_run: bool) -> dict[str, Json]:
        entry = _entry(by, "retry", target) | {"latest": True}

        def tally(results: list[Json]) -> Tally:
            left_alone = sum(isinstance(result, str) for result in results)
            return len(results) - left_alone, left_alone

        async def commit(moves: list[latest.Move]) -> Any:
            nonlocal entry
            if dry_run:
                return await self._commit(events.on_behalf, by[0], latest.retry_each, moves, True)
            entry, results = await self._commit(events.tallied, entry, tally, latest.retry_each, moves, False)
            return results

        host, name = self._host, self._host.run_ids.new(time.time())
        progress = host.flags.bulk[name] = {"action": "retry", "by": by[0], "done": 0, "total": 0}
        try:
            return await latest_retry.retry_all(host, wanted, commit, progress)
        finally:
            del host.flags.bulk[name]

    async def ended_by_stop(self, by: By, retry: bool) -> tuple[list[str], int]:
        """This host's, which nobody has retried since; and how many of them were retried now."""
        with self._host.store.reading() as tx:
            ended, stale = [run.decode() for run in tx.keys(Table.STOPPED)], self._host.cluster.stale_flows()
            ended = [one for one in ended if not stale or ((run := runs.get(tx, one)) and run.flow not in stale)]

        def later(_tx: Tx, after: str | None) -> Iterator[str]:
            return (run for run in ended if retry and run > (after or ""))

        return ended, (await self._change_all(by, "retry", "stopped", later, recovery.continue_stopped))[0]

    async def cancel(self, by: By, run: str, undo: bool = False) -> None:
        await self._change(by, "cancel_and_undo" if undo else "cancel", run, recovery.cancel, run, by[0], undo)

    async def signal(self, by: By, run: str, name: str, data: Json, wait: str | None, key: str | None) -> Any:
        return await self._change(by, "signal", run, signals.send, run, name, data, wait, key)

    async def decide(self, by: By, run: str, approval: str, choice: str, data: Json) -> None:
        await self._commit(approvals.decide, run, approval, *by, choice, data)

    async def change_letter(self, by: By, action: str, letter: str) -> Any:
        return await self._change(by, action, letter, _LETTER_ACTIONS[action], letter)

    async def change_letters(
        self, by: By, action: str, target: str, wanted: finding.Wanted, reasons: list[str], follow: str | None = None
    ) -> Tally:
        matched = await asyncio.to_thread(wanted.chosen, finding_letters.every(self._host.store, wanted, reasons))

        def still_kept(tx: Tx, after: str | None) -> Iterator[str]:
            later = (matched[at] for at in range(bisect(matched, after or ""), len(matched)))
            return (letter for letter in later if dead_letters.get(tx, letter))

        def their_runs() -> list[str]:
            with self._host.store.reading() as tx:
                return [letter.run for one in matched if (letter := dead_letters.get(tx, one))]

        if follow:
            self._follow(follow, await asyncio.to_thread(their_runs))
        mend = _LETTER_ACTIONS[action]
        return await self._change_all(by, action, target, still_kept, _if_letter_as_seen, wanted, mend)

    async def pause(self, by: By, flow: str) -> None:
        await self._commit(guard_actions.pause, flow, *by)

    async def resume(self, by: By, flow: str, saw: Precondition) -> None:
        await self._commit(_if_as_seen(saw, lambda tx: tags.pause(tx, flow), guard_actions.resume), flow, *by)

    async def purge_memory(self, by: By, flow: str, key: str | None) -> Any:
        entry, more = _entry(by, "purge", flow), True
        while more:
            entry, purged = await self._commit(events.tallied, entry, lambda done: (done, 0), memory.purge, flow, key)
            more = purged and key is None
        return entry["count"]

    async def probe(self, by: By, flow: str) -> None:
        await self._change(by, "probe", flow, _nothing)
        self._host.mail.tell_flow(flow, ProbeNow())

    async def mark_read(self, member: str, entry_id: int) -> None:
        await self._commit(notifications.mark_read, member, entry_id)

    async def set_cursor(self, by: By, flow: str, trigger: str, cursor: Json) -> None:
        await self._change(by, "cursor", flow, fetching.set_cursor, flow, trigger, cursor)

    async def save_entry(self, by: By, name: str, key: str, value: Json, saw: Precondition) -> Any:
        save = _if_as_seen(saw, lambda tx: tags.entry(tx, name, key), map_changes.save)
        return await self._change(by, "map", name, save, name, key, value, key=key)

    async def retry_blocked(self, by: By, name: str, key: str) -> Tally:
        def blocked(tx: Tx, after: str | None) -> Iterator[str]:
            return finding.true_blocked(tx, name, key, self._host.cluster.stale_flows(), after)

        return await self._change_all(by, "retry", f"map={name}", blocked, map_changes.retry_blocked)

    async def delete_entry(self, by: By, name: str, key: str, saw: Precondition) -> None:
        delete = _if_as_seen(saw, lambda tx: tags.entry(tx, name, key), map_changes.delete)
        await self._change(by, "unmap", name, delete, name, key, key=key)

    async def save_alert_rule(self, by: By, rule: AlertRule, saw: Precondition) -> None:
        await self._change(by, "alert_rule", None, _if_as_seen(saw, tags.alert_rule, failure_notices.save_rule), rule)

    async def set_credit(self, by: By, balance: int | None, more: int, saw: Precondition) -> None:
        with self._host.store.reading() as tx:  # a cluster keeps its balance outside any commit
            saw.check(*tags.balance(tx))
        shared = await self._host.cluster.set_credit(balance, more)
        transition = _nothing if shared else _if_as_seen(saw, tags.balance, credit.set_balance)
        await self._change(by, "credit", f"+{more}" if more else dump_json(balance), transition, balance, more)

    async def create_token(self, by: By, hashed: bytes, token: Token) -> None:
        await self._change(by, "create_token", token.member, tokens.create, hashed, token)

    async def revoke_tokens(self, by: By, named: str) -> Any:
        return await self._change(by, "revoke_token", named[:60], tokens.revoke, named)

    async def forget_host(self, by: By, name: str) -> None:
        await self._host.cluster.forget(name)
        await self._change(by, "forget_host", name, _nothing)

    async def drain_host(self, by: By, name: str, *, on: bool) -> dict[str, Json]:
        progress = await self._host.cluster.drain(name, on, by[0])
        await self._change(by, "drain" if on else "end_drain", name, _nothing)
        return progress

    async def confirm_command(self, device: str, number: int) -> None:
        await self._commit(devices.delivered, device, number)

    async def remember(self, scope: str, identity: str, seconds: float) -> None:
        """If the store refuses it now, it is still written once the store takes writes."""
        self._host.submit(accept.remember, scope, identity, "", seconds)
        await self._commit(accept.remember, scope, identity, "", seconds)

    def audit(self, by: By, action: str, target: str) -> None:
        self._host.submit(events.audit, *by, action, target)

    def count_oversize(self, flow: str) -> None:
        self._host.request(guard_actions.count_hits, flow, {"message_size": 1})

    def report_missing_secret(self, flow: str) -> None:
        self._host.request(guard_actions.not_starting, flow, "", "secret")

    async def _commit(self, transition: Callable[..., Any], *arguments: Any, alone: bool = False) -> Any:
        return await asyncio.wrap_future(self._host.command(transition, *arguments, alone=alone))

    async def _change(
        self, by: By, action: str, target: str | None, transition: Callable[..., Any], *arguments: Any, **facts: Json
    ) -> Any:
        entry = _entry(by, action, target) | facts
        return await self._commit(events.audited, entry, transition, *arguments, alone=hasattr(transition, "alone"))

    async def _change_all(
        self, by: By, action: str, target: str, find: Callable[[Tx, str | None], Iterator[str]], *mending: Any
    ) -> Tally:
        """Applies a transition, with its arguments, to each id that `find` gives after a cursor, oldest first."""
        host, (mend, *arguments) = self._host, mending
        newest = host.run_ids.new(time.time())  # what comes later was not asked for

        def wanted(after: str | None, most: int | None) -> Iterator[str]:
            with host.store.reading() as tx:
                yield from islice(takewhile(lambda found: found < newest, find(tx, after)), most)

        total = await asyncio.to_thread(lambda: sum(1 for _ in wanted(None, None)))
        progress = host.flags.bulk[newest] = {"action": action, "by": by[0], "done": 0, "total": total}
        done, refused, after, entry = 0, 0, None, _entry(by, action, target)
        try:
            while page := list(wanted(after, _PAGE)):
                each: tuple[Any, ...] = (recovery.each, mend, page, *arguments)
                entry, tally = await self._commit(events.tallied, entry, tuple, *each)
                done, refused, after = done + tally[0], refused + tally[1], page[-1]
                progress["done"] += len(page)
        finally:
            del host.flags.bulk[newest]
        return done, refused


def _entry(by: By, action: str, target: str | None) -> dict[str, Json]:
    return {"by": by[0], "how": by[1], "action": action, "target": target}


def _if_as_seen(saw: Precondition, tag: Callable[[Tx], tags.Tagged], change: Callable[..., Any]) -> Callable[..., Any]:
    """The transition, with the check in its own commit."""

    @wraps(change)
    def checked(commit: Commit, *arguments: Any) -> Any:
        saw.check(*tag(commit.tx))
        return change(commit, *arguments)

    return checked


def _if_run_as_seen(commit: Commit, run_id: str, wanted: finding.Wanted, mend: Callable[..., Any], *rest: Any) -> Any:
    run = commit.known_run(run_id)
    return run.status in wanted.statuses and wanted.was_seen(run) and mend(commit, run_id, *rest)


def _if_letter_as_seen(commit: Commit, letter: str, wanted: finding.Wanted, mend: Callable[..., Any]) -> Any:
    run = commit.known_run(dead_letters.known_letter(commit.tx, letter).run)
    return wanted.was_seen(run) and mend(commit, letter)


def _nothing(*_arguments: Any) -> None: ...


_LETTER_ACTIONS: dict[str, Callable[..., Any]] = {"replay": recovery.replay, "discard": recovery.discard}
