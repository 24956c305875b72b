"""What has happened: alerts, their report, and the audit log."""

import time

from fastapi import APIRouter, Request

from ...actors.state import tags
from ...engine.data.preconditions import etag_of
from ...engine.records.alert_rule import AlertRule
from ...engine.records.alerts import SEVERITIES
from ...storage.tables import logs
from ...storage.tables.replicated import alert_rule
from ..auth.callers import Caller
from ..base.preconditions import Saw, tagged
from ..base.replies import Reply
from ..base.report import report
from .common import Paging, Sees, TheHost, one_of, options, takes

router = APIRouter(prefix="/api", tags=["history"])


@router.get("/alerts")
def list_alerts(host: TheHost, page: Paging, flow: str | None = None, kind: str | None = None) -> Reply:
    kinds = one_of(kind, SEVERITIES, "kind")
    with host.store.reading() as tx:
        alerts = host.faults.newest_alerts(tx, page.number())
        return page.of_entries(
            alert for alert in alerts if alert["kind"] in kinds and flow in (None, "", alert["flow"])
        )


@router.get("/alert-rule")
async def get_alert_rule(host: TheHost) -> Reply:
    with host.store.reading() as tx:
        return Reply(alert_rule(tx).model_dump(), headers=tagged(tags.alert_rule(tx).etag))


@router.put("/alert-rule", openapi_extra=takes(AlertRule))
async def put_alert_rule(host: TheHost, caller: Caller, request: Request, saw: Saw) -> Reply:
    """Replaces the rule: a field that is left out takes its default."""
    rule = await options(request, AlertRule)
    await host.commands.save_alert_rule(caller.signature, rule, saw)
    return Reply(rule.model_dump(), headers=tagged(etag_of(rule.model_dump())))


@router.get("/report")
def get_report(host: TheHost, sight: Sees) -> Reply:
    with host.store.reading() as tx:
        return Reply(report(host, tx, sight, time.time()))


@router.get("/audit")
async def list_audit(host: TheHost, page: Paging, sight: Sees) -> Reply:
    with host.store.reading() as tx:
        return page.of_entries(map(sight.audit, logs.AUDIT.newest(tx, page.number())))
