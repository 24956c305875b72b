"""What a person does to a run: cancel and Retry."""

from itertools import islice

from ...engine.errors import Refusal, suggest
from ...engine.journal import DONE, Record, pack_records, start_of_latest_visit, unpack_records, without_failure
from ...engine.runs import Run
from ...engine.timeline import describe_visit
from ...engine.values import Json
from ...storage import journals, runs
from ...storage.checksums import Damaged
from ..commit import Commit
from .lifecycle import interrupt, problem, requeue

RETRYABLE = ("failed", "cancelled")
PAGE = 200  # runs in one commit of a bulk change


def cancel(commit: Commit, run_id: str, by: str) -> None:
    run = commit.known_run(run_id)
    if run.ended:
        raise Refusal(409, "run_ended", f"the run has already ended as {run.status}")
    interrupt(commit, run, "cancelled", problem("cancelled", f"the run was cancelled by {by}"))


def retry(commit: Commit, run_id: str, from_step: str | None = None, dry_run: bool = False) -> list[Json]:
    """Gives the finished steps that will happen again."""
    run = commit.known_run(run_id)
    if run.status not in RETRYABLE:
        raise Refusal(409, "not_retryable", f"only a failed or cancelled run can be retried; this one is {run.status}")
    try:
        records = unpack_records(journals.get(commit.tx, run))
    except Damaged:
        raise Refusal(409, "not_retryable", "the run's journal is damaged, so what it did is not known") from None
    cut, again = _forgotten_from(commit, run, records, from_step) if from_step else (len(records), [])
    if not dry_run:
        journals.replace(commit.tx, run, pack_records(without_failure(records[:cut])))
        run.generation += bool(from_step)
        reopen(commit, run)
    return again


def reopen(commit: Commit, run: Run) -> None:
    run.attempts = run.attempts_lost = 0
    run.output = run.error = run.ended_at = None
    run.queued_at = commit.now
    requeue(commit, run)


def _forgotten_from(commit: Commit, run: Run, records: list[Record], label: str) -> tuple[int, list[Json]]:
    flow = commit.hub.catalog.version(commit.tx, run.flow, run.version)
    step = flow.find(label) if flow else None
    if step is None:
        advice = suggest(label, [step.label for step in flow.all_steps()] if flow else [])
        raise Refusal(400, "unknown_step", f"the run's version of the flow has no step '{label[:60]}'{advice}")
    cut = start_of_latest_visit(records, step.place)
    if cut is None:
        raise Refusal(409, "step_not_reached", f"the run did not reach the step '{label}'")
    begun_before = {record.position for record in records[:cut]}
    finished = (record for record in records[cut:] if record.mark == DONE and record.position not in begun_before)
    described = (describe_visit(flow, [record], "") for record in finished)
    return cut, [{key: entry[key] for key in ("id", "kind", "place", "turns")} for entry in described]


def retry_page(
    commit: Commit, flows: list[str], statuses: list[str], code: str | None, before: str | None, after: str | None
) -> tuple[int, str | None]:
    """Retries the next runs that match, oldest first. Gives their number, and where to go on."""
    commit.write()
    page = [run for run in islice(runs.ids(commit.tx, flows, statuses, after=after), PAGE) if run < (before or "g")]
    retried = 0
    for run in map(commit.known_run, page):
        if code is None or (run.error or {}).get("code") == code:
            try:
                retry(commit, run.id)
                retried += 1
            except Refusal as refusal:
                if refusal.code != "not_retryable":
                    raise
    return retried, page[-1] if len(page) == PAGE else None
