"""A page of the alerts, the audit log, an inbox or a flow's events, from every host."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...actors.host import Host
from ...storage.store import Tx
from ...storage.tables import logs
from ..base.every_host import EveryHost, question
from ..base.merging import Row, page_by_time, read_numbers
from ..base.privacy import Sight
from ..base.replies import Reply
from ..base.views import entry_view
from .common import Page


def _alerts(host: Host, tx: Tx, _sight: Sight, before: int | None, flow: str | None, kinds: list[str]) -> Iterator[Row]:
    alerts = host.faults.newest_alerts(tx, before)
    return (alert for alert in alerts if alert["kind"] in kinds and flow in (None, "", alert["flow"]))


def _audit(_host: Host, tx: Tx, sight: Sight, before: int | None) -> Iterator[Row]:
    return map(sight.audit, logs.AUDIT.newest(tx, before))


def _inbox(_host: Host, tx: Tx, sight: Sight, before: int | None) -> Iterator[Row]:
    return map(sight.inbox, logs.inbox(sight.member.id).newest(tx, before))


def _events(_host: Host, tx: Tx, sight: Sight, before: int | None, flow: str) -> Iterator[Row]:
    return (sight.event(flow, event) for event in logs.events(flow).newest(tx, before))


_LOGS: dict[str, Any] = {"alerts": _alerts, "audit": _audit, "inbox": _inbox, "events": _events}


@question
def log_entries(host: Host, sight: Sight, log: str, before: dict[str, int], most: int, *which: Any) -> list[Row]:
    with host.store.reading() as tx:
        return list(islice(_LOGS[log](host, tx, sight, before.get(host.cluster.name), *which), most))


def log_page(hosts: EveryHost, page: Page, log: str, *which: Any) -> tuple[list[Row], str | None]:
    before = read_numbers(page.cursor, hosts.own)
    found, more = page_by_time(hosts.ask(log_entries, log, before, page.limit + 1, *which), before, page.limit)
    return list(map(entry_view, found)), more


def log_reply(hosts: EveryHost, page: Page, log: str, *which: Any) -> Reply:
    found, more = log_page(hosts, page, log, *which)
    return hosts.reply({"items": found, "next": more})
