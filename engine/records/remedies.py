"""For each way in which things go wrong, what mends it: a sentence, and the command if there is one."""

from collections import Counter
from shlex import quote

from ..data.errors import Error
from .calls import counts_as_failure

Remedy = tuple[str, str | None]

LETTER_MEANINGS = {
    "repeatedly_failed": "It was delivered three times without finishing.",
    "retries_exhausted": "A call used all its attempts, and nothing caught the failure.",
    "expired": "It waited longer than the flow's max_age.",
    "redeployed": "Its version was replaced before it finished.",
    "backlog": "Too many messages were waiting.",
    "unreadable": "The stored input is damaged, so it cannot be replayed.",
    "rejected": "The host could not take it, or it does not fit the flow's input.",
}
LIFT_STOP: Remedy = ("When it is safe, lift the emergency stop", "fuseway resume --all --retry")
ADD_CREDIT: Remedy = ("Add credit, and paused runs go on by themselves", "fuseway credit add N")

_OF_PAUSE = {
    "runs_per_minute": "Break the loop, or raise runs_per_minute if the load is right; then resume it",
    "failures_in_a_row": "Mend the cause, then resume it",
    "crashes": "Read the host's log, then resume it",
}
_OF_UNLOADABLE: Remedy = ("Install what it lacks, or mend it; then deploy it, and it goes on", "fuseway deploy")
_RETRY_FLOW = "fuseway retry --flow {flow}"
_OF_ALERT: dict[str, list[Remedy]] = {
    "undo_failed": [("Mend the cause; Retry then goes on undoing", f"{_RETRY_FLOW} --code undo_failed")],
    "trigger_failing": [("Mend the cause; the trigger goes on asking, and misses nothing", None)],
    "not_connected": [
        (
            "Connect it again as the alert says; then retry the runs that failed",
            "fuseway retry --all --code not_connected",
        )
    ],
    "many_errors": [("Mend the cause, then retry the runs that failed", _RETRY_FLOW)],
    "circuit_open": [("Check that server; once it answers, retry the runs that failed", _RETRY_FLOW)],
    "effect_throttled": [("Look for a loop or a flapping sensor, or raise the limit", "fuseway runs --flow {flow}")],
    "step_not_starting": [("Mend the function, secret or subscription, then retry the runs", _RETRY_FLOW)],
    "dead_letters_almost_full": [("See their reasons, then replay or discard them", "fuseway dead-letters")],
    "root_not_paused": [("If it does harm, pause it; if the load is right, raise the limit", "fuseway pause {flow}")],
    "messages_dropped": [("Break the loop, send fewer, or raise the limit", None)],
    "credit_exhausted": [ADD_CREDIT],
    "broker_unreachable": [("Start the broker, or mend the network or the 'mqtt' settings", "fuseway status")],
    "broker_session_lost": [("Turn on the broker's persistence, and have devices send again what is missing", None)],
    "broker_session_short": [("Raise the broker's limit on session expiry, or keep outages shorter than it", None)],
    "broker_qos_0": [("Allow QoS 1 at the broker (max_qos in Mosquitto)", None)],
    "flow_silent": [("Check the sender, its credentials and the link to the broker", "fuseway status")],
    "store_almost_full": [("Raise max_size or shorten retention in fuseway.yaml, then deploy", "fuseway deploy")],
    "host_unreachable": [("See which host it is, then start it again or mend the network", "fuseway hosts")],
    "link_failing": [("Mend what the alert names at the NATS server; the host goes on by itself", "fuseway hosts")],
    "host_replaced": [("If the old data folder still exists, start the host on it again", "fuseway hosts")],
    "cannot_take_over": [("Give that host what it lacks, or start another host", "fuseway hosts")],
    "replication_unsafe": [("Change the NATS stream or server as the alert says", None)],
    "store_unwritable": [("Free some disk space, or mend the disk; the host goes on by itself", "fuseway status")],
    "worker_silent": [("Kill that process, and its runs go on at once in another", "fuseway status")],
    "out_of_descriptors": [("Raise the limit on open files (LimitNOFILE, ulimit -n), or lower concurrent_runs", None)],
}
_WORTH_RETRYING = {
    "http_status": "When the server will accept the call",
    "timeout": "When what the step waits for can finish within its timeout",
    "connection_failed": "When the server can be reached",
    "bad_reply": "The server took the call, so only if it is safe to send it again",
    "circuit_open": "When the server answers again",
    "action_failed": "When the function or what it needs is mended and deployed",
    "egress_denied": "When 'egress' in fuseway.yaml allows the host",
    "sql_conflict": "When the other transaction has ended ('retry' on the step waits for that)",
    "sql_constraint": "When the rows that it conflicts with or refers to are mended",
    "sql_syntax": "If a missing table or column has been added",
    "sql_data": "If the column has been changed to fit it",
    "sql_denied": "When the database's user has been granted that right",
    "too_many_rows": "If the query gives fewer rows by now",
    "email_refused": "When the mail server will take the login, the recipients and the message",
    "outbox_full": "When the mail server has taken the emails that wait",
    "file_not_found": "When the file is there",
    "file_exists": "When the file that is in the way is gone",
    "file_failed": "When the folder exists, has room, and lets the daemon use that path",
    "file_not_text": "When the file is saved in the step's charset",
    "program_failed": "When the program, or what it needs, is mended",
    "flow_not_found": "When that flow is deployed",
    "undo_failed": "To go on undoing, when the cause is mended",
    "run_timeout": "When what it waited for can come in time",
    "msg_too_big": "When message_size is raised, or the reply is smaller",
    "step_limit": "When steps_per_run is raised",
    "limit": "When the limit is raised or has room again",
    "credit_exhausted": "When there is credit",
    "cancelled": "To go on from where it was",
    "emergency_stop": "When the stop is lifted",
}
_BEYOND_RETRY = {
    "journal_too_big": "Retry would reach the same size, so split the work with run_flow, or fetch less",
    "journal_mismatch": "Retry cannot use this journal",
    "version_missing": "Retry needs the version that the run began on",
    "unreadable": "Retry cannot read what was stored",
}
_OR_IN_THE_FLOW = {
    "sql_syntax": "If the query is wrong, mend it",
    "sql_data": "If the value is wrong, mend it",
    "too_many_rows": "Or give it a LIMIT or a higher max_rows",
}
_NEW_RUN_REPEATS = "a new run repeats every call and effect that had finished, under new idempotency keys"
_MOST_KINDS = 5
_IN_THE_FLOW = ("missing_value", "invalid_value", "loop_limit", "failed_by_flow", "outside_folder")


def of_pause(flow: str, reason: str, overflow: str) -> list[Remedy]:
    if reason == "unloadable":
        return [_OF_UNLOADABLE]
    resume: Remedy = (_OF_PAUSE.get(reason, "Resume it"), f"fuseway resume {quote(flow)}")
    slow_down: Remedy = ("If it was a burst, 'overflow: wait' on the flow slows it in place of pausing it", None)
    return [resume, slow_down] if reason == "runs_per_minute" and overflow != "wait" else [resume]


def retry_failed(flow: str, when: str = "When the cause is mended") -> Remedy:
    return f"{when}, retry the runs that failed", _RETRY_FLOW.format(flow=quote(flow))


def on_latest(flow: str, run: str | None = None, when: str = "The flow has changed since") -> Remedy:
    """For one run, or with no `run` for the flow's failed ones."""
    command = f"fuseway retry {run}" if run else _RETRY_FLOW.format(flow=quote(flow))
    return (
        f"{when}; go on with the latest version, which repeats no finished effect unless it was undone",
        f"{command} --latest",
    )


def of_bad_deploy(flow: str) -> Remedy:
    return "If the last deploy is the cause, go back to the version before it", f"fuseway rollback {quote(flow)}"


def of_dropped(flow: str, overflow: str | None) -> list[Remedy]:
    """`overflow` is None if the messages were not dropped for overload."""
    deliver: Remedy = (
        "Deliver the messages that never started",
        f"fuseway retry --flow {quote(flow)} --status dropped",
    )
    prevent = (
        "Raise max_age if they expired, or else backlog"
        if overflow == "wait"
        else "Set 'overflow: wait' on the flow or in fuseway.yaml"
    )
    return [deliver, (f"{prevent}, so that messages wait their turn", None)] if overflow else [deliver]


def of_outage(flow: str) -> Remedy:
    return "Runs go on by themselves once their server answers; to try it now", f"fuseway resume {quote(flow)}"


def of_failures(errors: list[Error], flow: str, local_steps: set[str], *, waits_out_outages: bool) -> list[Remedy]:
    """For a flow's latest failures. One command takes them all, unless a Retry cannot work for some.

    `local_steps` call no server, so they have no outage to wait out.
    """
    kinds = {
        code: next(one for one in errors if one["code"] == code)
        for code, _ in Counter(one["code"] for one in errors).most_common(_MOST_KINDS)
    }
    if any(map(_needs_more_than_retry, errors)) or not errors:
        advised = [remedy for error in kinds.values() for remedy in of_error(error, flow)]
    else:
        advised = [retry_failed(flow, _WORTH_RETRYING.get(next(iter(kinds)), "When the cause is mended"))]
        advised += [_when_mended(code, flow, None) for code in kinds if code in _OR_IN_THE_FLOW]
    remote = (one for one in errors if one.get("step") not in local_steps)
    unwell = (one["code"] == "circuit_open" or counts_as_failure(one["code"], one.get("http_status")) for one in remote)
    if any(unwell) and not waits_out_outages:
        advised.append(("Set 'on_outage: wait' on the flow or in fuseway.yaml, so that runs wait for the server", None))
    return advised


def _when_mended(code: str, flow: str, run: str | None) -> Remedy:
    mend = _OR_IN_THE_FLOW.get(code, "A plain Retry would fail in the same way, so mend the flow")
    return on_latest(flow, run, f"{mend} and deploy it")


def _needs_more_than_retry(error: Error) -> bool:
    in_the_flow = error["code"] in _IN_THE_FLOW and "secret" not in error.get("details", ())
    return in_the_flow or error["code"] in _BEYOND_RETRY or "remedy" in error


def of_alert(kind: str, flow: str | None) -> list[Remedy]:
    if kind == "messages_dropped" and flow is None:
        return [("Have the devices publish at QoS 1", None)]
    name = quote(flow or "FLOW")
    return [(what, command and command.format(flow=name)) for what, command in _OF_ALERT.get(kind, [])]


def of_error(error: Error, flow: str, run: str | None = None) -> list[Remedy]:
    """For one run, or with no `run` for all of the flow's that failed so."""
    code = error["code"]
    if remedy := error.get("remedy"):
        command = f"fuseway maps set --retry -- {quote(remedy['map'])} {quote(remedy['key'])} VALUE"
        return [("Save the missing entry, and retry the runs that it blocked", command)]
    if code == "undo_failed":
        command = f"fuseway retry {run}" if run else f"{_RETRY_FLOW.format(flow=quote(flow))} --code {code}"
        return [("When the cause is mended, Retry goes on undoing; what is undone already is not repeated", command)]
    if code in _BEYOND_RETRY:
        return [
            (
                f"{_BEYOND_RETRY[code]}. See what it had done before you send the input again: {_NEW_RUN_REPEATS}",
                run and f"fuseway show {run}",
            )
        ]
    if _needs_more_than_retry(error):
        advice = f"If the input is wrong, mend the sender and send it again; but {_NEW_RUN_REPEATS}"
        return [_when_mended(code, flow, run), (advice, f"fuseway trigger {quote(flow)} --input JSON")]
    when = _WORTH_RETRYING.get(code, "When the cause is mended")
    otherwise = [_when_mended(code, flow, run)] * (code in _OR_IN_THE_FLOW)
    if run:
        return [(f"{when}, retry it; finished steps are not repeated", f"fuseway retry {run}"), *otherwise]
    return [(f"{when}, retry them", f"{_RETRY_FLOW.format(flow=quote(flow))} --code {code}"), *otherwise]


def can_go_on(error: Error) -> bool:
    return error["code"] not in _BEYOND_RETRY


def through_child(advised: list[Remedy], run: str, child: str) -> list[Remedy]:
    """A parent's Retry keeps its children on their versions, so it is the child that needs the latest."""
    own, both = f"fuseway retry {run} --latest", f"fuseway retry {child} --latest && fuseway retry {run}"
    return [(what, both if command == own else command) for what, command in advised]


def first(remedy: Remedy, others: list[Remedy]) -> list[Remedy]:
    return [remedy, *(other for other in others if other[1] != remedy[1])]


def of_undone(run: str) -> Remedy:
    advice = "When the cause is mended, Retry starts again at the first undone step; undone steps get new keys"
    return f"{advice}, and --dry-run lists what would happen again", f"fuseway retry {run}"


def of_letter(letter: str, reason: str) -> list[Remedy]:
    discard: Remedy = ("Discard it if it must never run", f"fuseway dead-letters discard {letter}")
    replay = ("When the cause is mended, replay it; work may happen again", f"fuseway dead-letters replay {letter}")
    return [discard] if reason == "unreadable" else [replay, discard]


def of_letters(flow: str) -> Remedy:
    return "When the cause is mended, replay its dead letters", f"fuseway dead-letters replay --flow {quote(flow)}"
