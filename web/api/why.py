"""Explanations."""

from fastapi import APIRouter

from ...actors import explaining
from ...actors.explaining import Explainer, Explanation
from ...actors.transitions import mending
from ...engine.errors import Refusal
from ...storage import logs
from ..replies import Reply
from ..views import stored_run
from .common import FlowName, Sees, TheHost

router = APIRouter(prefix="/api", tags=["explanations"])


def _reply(explanation: Explanation) -> Reply:
    remedies = [{"advice": advice, "command": command} for advice, command in explanation.remedies]
    return Reply(explanation._asdict() | {"remedies": remedies})


@router.get("/flows/{name}/why")
def why_flow(host: TheHost, name: FlowName, sight: Sees) -> Reply:
    host.hub.catalog.get(name)
    with host.hub.store.reading() as tx:
        return _reply(Explainer(host.hub, tx, sight.of_data).flow(name))


@router.get("/runs/{run}/why")
def why_run(host: TheHost, run: str, sight: Sees) -> Reply:
    with host.hub.store.reading() as tx:
        return _reply(Explainer(host.hub, tx, sight.of_data).run(stored_run(tx, run)))


@router.get("/dead-letters/{letter}/why")
def why_letter(host: TheHost, letter: str, sight: Sees) -> Reply:
    with host.hub.store.reading() as tx:
        return _reply(Explainer(host.hub, tx, sight.of_data).letter(mending.known_letter(tx, letter)))


@router.get("/alerts/{alert}/why")
async def why_alert(host: TheHost, alert: int) -> Reply:
    with host.hub.store.reading() as tx:
        if 0 < alert < 2**63 and (found := logs.ALERTS.get(tx, alert)):
            return _reply(explaining.of_alert(found))
    raise Refusal(404, "not_found", "there is no such alert")
