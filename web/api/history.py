"""What has happened: alerts, their report, and the audit log."""

import time

from fastapi import APIRouter, Request

from ...actors.state import tags
from ...engine.data.preconditions import etag_of
from ...engine.records.alert_rule import AlertRule
from ...engine.records.alerts import SEVERITIES
from ...storage.tables.replicated import alert_rule
from ..auth.callers import Caller
from ..base.preconditions import Saw, tagged
from ..base.replies import Reply
from ..base.report import whole_report
from .common import Hosts, LogPaging, TheHost, one_of, options, takes
from .logs import log_reply

router = APIRouter(prefix="/api", tags=["history"])


@router.get("/alerts")
def list_alerts(hosts: Hosts, page: LogPaging, flow: str | None = None, kind: str | None = None) -> Reply:
    return log_reply(hosts, page, "alerts", flow, one_of(kind, SEVERITIES, "kind"))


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
def get_report(hosts: Hosts) -> Reply:
    return hosts.reply(whole_report(hosts, time.time()))


@router.get("/audit")
def list_audit(hosts: Hosts, page: LogPaging) -> Reply:
    return log_reply(hosts, page, "audit")
