"""Bugs to plant, which show that the simulation can fail."""

from types import SimpleNamespace
from unittest.mock import patch

from fuseway.actors.flow.actor import FlowActor
from fuseway.actors.mqtt.ingress import Intake
from fuseway.actors.pool.lease_queue import LeaseQueue
from fuseway.actors.transitions.intake import ticks
from fuseway.actors.transitions.runs import continuing, leases, recovery, retention, undoing
from fuseway.actors.transitions.steps import dispatch, fetching
from fuseway.engine.execution.interpreter import Execution
from fuseway.engine.guards.scheduler import Scheduler
from fuseway.engine.records.runs import Ticket
from fuseway.storage.layout import Table
from fuseway.storage.tables import approvals, batches, dead_letters, journals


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


def _function_before_the_disk():
    return patch.object(Execution, "must_await_disk", False)


def _free_the_key_at_once():
    add = LeaseQueue.add
    return patch.object(LeaseQueue, "add", lambda queue, lease: add(queue, lease._replace(key="")))


def _retry_at_the_back():
    return patch.object(Ticket, "arrival", property(lambda ticket: "z" * ticket.replayed + ticket.run))


def _unpaced_retries():
    return patch.object(Scheduler, "_may_start_bulk", lambda *_: True)


def _retry_the_discarded():
    check = recovery._check_retryable
    return patch.object(recovery, "_check_retryable", lambda commit, run: run.letter_fate or check(commit, run))


def _keep_undone_keys():
    return patch.object(undoing, "to_renew", lambda _: set())


def _take_every_decision():
    return patch.object(approvals, "status", lambda _tx, run, *_: "withdrawn" if run.ended else "waiting")


def _batch_newest_first():
    messages = batches.messages
    return patch.object(batches, "messages", lambda tx, run: messages(tx, run)[::-1])


def _acknowledge_readings_early():
    advance = Intake.advance

    def hasty(intake):
        packets, at = advance(intake)
        while intake._waiting and intake._waiting[0].done:
            packets.append(intake._waiting.popleft().publication.packet[0])
        return packets, at

    return patch.object(Intake, "advance", hasty)


def _forget_the_pace():
    saved = Scheduler.saved
    return patch.object(Scheduler, "saved", lambda scheduler: saved(scheduler)._replace(last_start=0))


def _forget_polled_items():
    return patch.object(fetching, "_known", lambda *_: None)


def _remove_retried_runs():
    return patch.object(retention, "_is_retained", lambda tx, run, _: not dead_letters.get(tx, run.letter))


def _skip_in_silence():
    return patch.object(ticks, "_skip", lambda *_: None)


def _forget_signals_with_the_round():
    return patch.object(continuing, "_OF_A_ROUND", (*continuing._OF_A_ROUND, Table.SIGNALS))


BUGS = {
    "signals-forgotten": _forget_signals_with_the_round,
    "second-decision": _take_every_decision,
    "batch-reversed": _batch_newest_first,
    "reading-acknowledged-early": _acknowledge_readings_early,
    "pace-forgotten": _forget_the_pace,
    "item-forgotten": _forget_polled_items,
    "retried-run-removed": _remove_retried_runs,
    "silent-skip": _skip_in_silence,
    "undone-key-kept": _keep_undone_keys,
    "call-before-disk": _call_before_the_disk,
    "function-before-disk": _function_before_the_disk,
    "key-freed-early": _free_the_key_at_once,
    "retry-at-the-back": _retry_at_the_back,
    "unpaced-retries": _unpaced_retries,
    "discard-not-final": _retry_the_discarded,
    "early-acknowledgement": _acknowledge_early,
    "effect-without-record": _journal_effects_late,
    "stale-journal": _resume_without_last_part,
    "extra-slot": _one_slot_too_many,
}
