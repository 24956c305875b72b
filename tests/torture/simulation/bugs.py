"""Bugs to plant, which show that the simulation can fail."""

from types import SimpleNamespace
from unittest.mock import patch

from fuseway.actors.flow.actor import FlowActor
from fuseway.actors.pool.lease_queue import LeaseQueue
from fuseway.actors.transitions.runs import leases, recovery, undoing
from fuseway.actors.transitions.steps import dispatch
from fuseway.engine.execution.interpreter import Execution
from fuseway.engine.guards.scheduler import Scheduler
from fuseway.engine.records.runs import Ticket
from fuseway.storage.tables import journals


def _acknowledge_early():
    take = FlowActor._take

    def hasty(actor, offer, now):
        answer, offer.answer = offer.answer, lambda *_: None
        jobs = len(actor._jobs)
        take(actor, offer, now)
        if len(actor._jobs) > jobs:
            answer(offer.message.run, None)

    return patch.object(FlowActor, "_take", hasty)


def _journal_effects_late():
    return patch.object(dispatch, "journals", SimpleNamespace(append=lambda *_: None))


def _resume_without_last_part():
    def all_but_last(tx, run):
        return journals.get(tx, SimpleNamespace(id=run.id, journal_parts=run.journal_parts - bool(run.attempts_lost)))

    return patch.object(leases, "journals", SimpleNamespace(get=all_but_last, append=journals.append))


def _one_slot_too_many():
    return patch.object(Scheduler, "_has_slot", lambda self: len(self.running) <= self.rules.limits.concurrent_runs)


def _call_before_the_disk():
    async def only_check(execution):
        execution.world.checkpoint()

    return patch.object(Execution, "before_outside_effect", only_check)


def _free_the_key_at_once():
    add = LeaseQueue.add
    return patch.object(LeaseQueue, "add", lambda queue, lease: add(queue, lease._replace(key="")))


def _retry_at_the_back():
    return patch.object(Ticket, "arrival", property(lambda ticket: "z" * ticket.replayed + ticket.run))


def _unpaced_retries():
    return patch.object(Scheduler, "_may_start_bulk", lambda *_: True)


def _retry_the_discarded():
    return patch.object(recovery, "_check_retryable", lambda *_: None)


def _keep_undone_keys():
    return patch.object(undoing, "to_renew", lambda _: set())


BUGS = {
    "undone-key-kept": _keep_undone_keys,
    "call-before-disk": _call_before_the_disk,
    "key-freed-early": _free_the_key_at_once,
    "retry-at-the-back": _retry_at_the_back,
    "unpaced-retries": _unpaced_retries,
    "discard-not-final": _retry_the_discarded,
    "early-acknowledgement": _acknowledge_early,
    "effect-without-record": _journal_effects_late,
    "stale-journal": _resume_without_last_part,
    "extra-slot": _one_slot_too_many,
}
