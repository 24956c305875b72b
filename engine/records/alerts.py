"""The kinds of alert, pause and dead letter."""

from ..settings.limits import Limits

SEVERITIES = {
    "many_errors": "warning",
    "circuit_open": "warning",
    "effect_throttled": "warning",
    "step_not_starting": "warning",
    "dead_letters_almost_full": "warning",
    "flow_paused": "critical",
    "root_not_paused": "critical",
    "messages_dropped": "warning",
    "credit_exhausted": "critical",
    "undo_failed": "critical",
    "trigger_failing": "warning",
    "not_connected": "critical",
    "broker_unreachable": "critical",
    "broker_session_lost": "critical",
    "broker_session_short": "warning",
    "broker_qos_0": "warning",
    "flow_silent": "warning",
    "store_almost_full": "critical",
    "host_unreachable": "critical",
    "link_failing": "critical",
    "host_replaced": "critical",
    "cannot_take_over": "warning",
    "replication_unsafe": "warning",
    "store_unwritable": "critical",
    "worker_silent": "critical",
    "out_of_descriptors": "critical",
}
BROKER_FAULTS = tuple(kind for kind in SEVERITIES if kind.startswith("broker_"))
QUIET_S = 6 * 3600
"""For this long, the same condition adds to its alert's count and raises no other."""

GUARDS = tuple(name for name in Limits.model_fields if name != "breaker_pause")
CAUSES_OF_NOT_STARTING = ("function", "secret")
"""Keys of an error's `details`. A worker reports them as it does a guard's hit."""
PAUSE_REASONS = ("runs_per_minute", "failures_in_a_row", "crashes", "manual", "unloadable")
LETTER_REASONS = (
    "repeatedly_failed",
    "retries_exhausted",
    "expired",
    "redeployed",
    "backlog",
    "unreadable",
    "rejected",
)
