"""What the guards decide, and what a person decides about a pause."""

from ....engine.data.errors import Refusal
from ....engine.flows.flow import Flow
from ....engine.guards.reasons import why_dropped, why_tripped
from ....storage.layout import Table
from ....storage.tables import guards
from ....storage.tables.guards import Pause
from ...state.messages import Paused, ProbeNow, Resumed
from ...writer.commit import Commit
from ..intake import ticks
from ..lifecycle.run_status import end, problem
from ..reporting import events


def save_state(commit: Commit, flow: str, part: str, packed: bytes) -> None:
    guards.put_state(commit.tx, flow, part, packed)


def count_hits(commit: Commit, flow: str, hits: dict[str, int], step: str = "") -> None:
    for guard, times in hits.items():
        events.hit(commit, flow, guard, step, times)


def drop(commit: Commit, run_id: str, guard: str) -> None:
    run = commit.run(run_id)
    if run and run.status == "queued" and run.version is None:
        reason = "expired" if guard == "max_age" else "backlog"
        why = why_dropped(guard, commit.catalog.known[run.flow].limits)
        events.hit(commit, run.flow, guard)
        if run.tick and guard == "max_age":
            ticks.expire(commit, run, why)
        else:
            end(commit, run, "dropped", error=problem(reason, why), letter=reason)


def trip(commit: Commit, flow: str, guard: str, times: int) -> None:
    deployed = commit.catalog.known[flow]
    why = why_tripped(guard, deployed.limits, waits=deployed.rules.overflow == "wait" and not deployed.flow.root)
    if deployed.flow.root:
        events.alert(commit, "root_not_paused", flow, f"{flow} is a root flow, so it goes on, but {why}", times=times)
    else:
        pause_itself(commit, flow, guard, why)


def pause_itself(commit: Commit, flow: str, reason: str, why: str) -> None:
    if _pause(commit, flow, Pause(reason, why, commit.now, None)):
        events.alert(commit, "flow_paused", flow, f"{flow} paused itself: {why}", quiet_s=0)


def follow_loading(commit: Commit, flow: Flow) -> None:
    """A flow that cannot be loaded is paused for as long as that lasts."""
    if flow.unloadable:
        pause_itself(commit, flow.name, "unloadable", f"it cannot be loaded: {flow.unloadable}")
    elif (pause := guards.get_pause(commit.tx, flow.name)) and pause.reason == "unloadable":
        guards.delete_pause(commit.tx, flow.name)
        commit.cluster.share(commit, Table.PAUSES, flow.name.encode())
        _resumed(commit, flow.name, "resumed, since it loads again")


def pause(commit: Commit, flow: str, by: str, how: str) -> None:
    commit.catalog.get(flow)
    if _pause(commit, flow, Pause("manual", f"paused by {by}", commit.now, by)):
        events.audit(commit, by, how, "pause", flow)


def _pause(commit: Commit, flow: str, pause: Pause) -> bool:
    # Told even if it is paused already: a resume may have crossed the actor's own decision.
    commit.after(commit.mail.tell_flow, flow, Paused(pause.since))
    if guards.get_pause(commit.tx, flow):
        return False
    guards.put_pause(commit.tx, flow, pause)
    commit.cluster.share(commit, Table.PAUSES, flow.encode())
    events.event(commit, flow, "paused", pause.message, reason=pause.reason)
    return True


def resume(commit: Commit, flow: str, by: str, how: str) -> None:
    if why := commit.catalog.get(flow).flow.unloadable:
        raise Refusal(409, "unloadable", f"{flow} cannot be loaded; it goes on once it is deployed again: {why}")
    refuse_under_stop(commit, "resume a flow")
    commit.after(commit.mail.tell_flow, flow, ProbeNow())
    if guards.delete_pause(commit.tx, flow):
        commit.cluster.share(commit, Table.PAUSES, flow.encode())
        events.audit(commit, by, how, "resume", flow)
        _resumed(commit, flow, f"resumed by {by}")


def _resumed(commit: Commit, flow: str, message: str) -> None:
    commit.after(commit.mail.tell_flow, flow, Resumed())
    events.event(commit, flow, "resumed", message)
    events.end_alert(commit, "flow_paused", flow)
    ticks.resume(commit, flow)


def follow_pause(commit: Commit, flow: str, pause: Pause | None) -> None:
    """Another host paused or resumed the flow. One that is yet to arrive finds its pause in the store."""
    was_paused, known = guards.delete_pause(commit.tx, flow), flow in commit.catalog.known
    if pause:
        guards.put_pause(commit.tx, flow, pause)
    if known and pause and not was_paused:
        commit.after(commit.mail.tell_flow, flow, Paused(pause.since))
        events.event(commit, flow, "paused", f"on another host: {pause.message}", reason=pause.reason)
    elif known and was_paused and not pause:
        commit.after(commit.mail.tell_flow, flow, ProbeNow())
        _resumed(commit, flow, "resumed on another host")


def refuse_under_stop(commit: Commit, action: str) -> None:
    if commit.flags.stop:
        raise Refusal(
            409, "emergency_stop", f"the emergency stop holds; lift it (fuseway resume --all) before you {action}"
        )


def breaker_changed(commit: Commit, flow: str, step: str, server: str, failures: int) -> None:
    if failures:
        calls = f"{failures} calls in a row" if failures > 1 else "a call"
        message = f"{calls} from the step {step} to one server failed, so its calls are held back"
        events.hit(commit, flow, "breaker_failures", step)
        events.event(commit, flow, "circuit_open", message, step=step, server=server)
        events.alert(commit, "circuit_open", flow, f"{flow}: {message}", subject=step)
    else:
        events.event(
            commit, flow, "circuit_closed", f"the server answers the step {step} again", step=step, server=server
        )
        if not any(
            is_open and name.split()[0] == step for name, is_open in commit.flags.breakers.get(flow, {}).items()
        ):
            events.end_alert(commit, "circuit_open", flow, step)


def not_starting(commit: Commit, flow: str, step: str, cause: str) -> None:
    what = f"the step {step}" if step else "a trigger"
    why = "its function cannot be loaded" if cause == "function" else "a secret that it needs is not set or not usable"
    events.alert(commit, "step_not_starting", flow, f"{what} of {flow} cannot start: {why}", subject=step)
