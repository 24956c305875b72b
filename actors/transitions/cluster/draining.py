"""A draining host passes on its unfinished runs of flows that have no home."""

from ....engine.records.runs import Run
from ....storage.store import Tx
from ....storage.tables import envelopes, remote_children, runs, schedules
from ...state.catalog import Deployed
from ...state.messages import transition
from ...writer.commit import Commit
from . import outbox, run_transfer


def why_it_stays(tx: Tx, deployed: Deployed, run: Run) -> str | None:
    """Others would still look for these runs here."""
    children = {child.id: child for child in remote_children.children(tx, run.id)}
    children |= {child.id: child for child in (runs.get(tx, one) for one in runs.children(tx, run.id)) if child}
    if any(child.awaited_at and child.status != "completed" for child in children.values()):
        return "a run waits for another run, whose answer comes to this host"
    for name, schedule in schedules.by_id(deployed.flow.on.schedule).items():
        if schedule.overlap == "skip" and (ticking := schedules.get(tx, run.flow, name)) and ticking.run == run.id:
            return "a run of its schedule is unfinished, and the next must not overlap it"
    return None


@transition(alone=True)
def pass_on(commit: Commit, flow: str, run_ids: list[str], hosts: list[str]) -> None:
    """Deals the runs out to the hosts. One that has started to execute meanwhile stays for now."""
    deployed = commit.catalog.known[flow]
    for turn, run in enumerate(map(commit.run, run_ids)):
        if not run or run.ended or run.status == "running" or why_it_stays(commit.tx, deployed, run):
            continue
        destination = envelopes.to_host(hosts[turn % len(hosts)])
        outbox.post(commit, destination, "run", flow, run_transfer.export_run(commit, run))
