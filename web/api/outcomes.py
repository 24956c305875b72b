"""What became of a bulk change."""

from fastapi import APIRouter

from ...actors.host import Host
from ...actors.state.outcomes import MOST_KEPT, outcome
from ...engine.data.errors import Refusal
from ...engine.data.values import Json
from ..base.every_host import PATIENT_S, question
from ..base.merging import added
from ..base.privacy import Sight
from ..base.replies import Reply
from .common import Hosts

router = APIRouter(prefix="/api/outcomes", tags=["runs"])


@question
def outcome_of(host: Host, _sight: Sight, change: str) -> dict[str, Json] | None:
    followed = host.flags.followed.get(change)
    return outcome(host.store, followed) if followed else None


@router.get("/{change}")
def get_outcome(hosts: Hosts, change: str) -> Reply:
    """The present statuses of the runs that it took, and those of their flows that are paused."""
    if found := added(hosts.ask(outcome_of, change, timeout_s=PATIENT_S).values()):
        return hosts.reply(found | {"paused": sorted(set(found["paused"]))})
    raise Refusal(
        404, "not_found", f"only the outcomes of this host's last {MOST_KEPT} changes are kept, until a restart"
    )
