"""What became of a bulk change."""

from fastapi import APIRouter

from ...actors.state.outcomes import MOST_KEPT, outcome
from ...engine.data.errors import Refusal
from ..base.replies import Reply
from .common import TheHost

router = APIRouter(prefix="/api/outcomes", tags=["runs"])


@router.get("/{change}")
def get_outcome(host: TheHost, change: str) -> Reply:
    """The present statuses of the runs that it took, and those of their flows that are paused."""
    if followed := host.flags.followed.get(change):
        return Reply(outcome(host.store, followed))
    raise Refusal(
        404, "not_found", f"only the outcomes of this host's last {MOST_KEPT} changes are kept, until a restart"
    )
