"""Bugs to plant, which show that the simulation can fail."""

from types import SimpleNamespace
from unittest.mock import patch

from fuseway.actors.flow_actor import FlowActor
from fuseway.actors.transitions import effects, leases
from fuseway.engine.scheduler import Scheduler
from fuseway.storage import journals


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
    return patch.object(effects, "journals", SimpleNamespace(append=lambda *_: None))


def _resume_without_last_part():
    def all_but_last(tx, run):
        return journals.get(tx, SimpleNamespace(id=run.id, journal_parts=run.journal_parts - bool(run.attempts_lost)))

    return patch.object(leases, "journals", SimpleNamespace(get=all_but_last, append=journals.append))


def _one_slot_too_many():
    return patch.object(Scheduler, "_has_slot", lambda self: len(self.running) <= self.rules.limits.concurrent_runs)


BUGS = {
    "early-acknowledgement": _acknowledge_early,
    "effect-without-record": _journal_effects_late,
    "stale-journal": _resume_without_last_part,
    "extra-slot": _one_slot_too_many,
}
