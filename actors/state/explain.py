"""Explains a flow, run, dead letter or alert from the records: what happened, the evidence, and what mends it."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from shlex import quote
from typing import NamedTuple, Protocol

from ...engine.data.errors import Error, veiled
from ...engine.data.units import format_time
from ...engine.data.values import Json
from ...engine.execution.timeline import timeline
from ...engine.flows.wiring import Wiring, describe_cycle, route_of
from ...engine.records import remedies
from ...engine.records.journal import Record, place_of, unpack_records
from ...engine.records.remedies import Remedy
from ...engine.records.runs import Run
from ...storage import undelivered
from ...storage.checksums import Damaged
from ...storage.layout import Table
from ...storage.store import Tx
from ...storage.tables import (
    approvals,
    counts,
    dead_letters,
    feeds,
    guards,
    journals,
    runs,
)
from ...storage.tables.dead_letters import Letter
from ...storage.tables.logs import Entry
from ..base import clock
from .catalog import Catalog
from .flags import Flags
from .flow_evidence import Evidence

_MOST_MESSAGE = 300
_MOST_GENERATIONS = 100


class Explanation(NamedTuple):
    summary: str
    facts: list[str]
    remedies: list[Remedy]

    def details(self) -> str:
        """All but the summary, as plain text."""
        advice = [f"{what}:\n    {command}" if command else f"{what}." for what, command in self.remedies]
        return "\n\n".join("\n".join(lines) for lines in (self.facts, advice) if lines)


def of_alert(alert: Entry) -> Explanation:
    """Its evidence was gathered when it was raised, so it reads the same everywhere and later."""
    again = [f"It has happened {alert['count']} times, last at {format_time(alert['last_at'])}."] * (alert["count"] > 1)
    again += [f"It was resolved at {format_time(alert['resolved_at'])}."] if alert.get("resolved_at") else []
    return Explanation(alert["message"], alert["facts"] + again, list(map(tuple, alert["remedies"])))


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Sources(Protocol):
    catalog: Catalog
    flags: Flags


class Explainer:
    """`sees_data` says of a flow whether the reader may see its errors' text and its insides."""

    def __init__(self, sources: Sources, tx: Tx, sees_data: Callable[[str], bool] = lambda _flow: False) -> None:
        self._catalog, self._flags, self._tx, self._sees_data = sources.catalog, sources.flags, tx, sees_data
        self._evidence: dict[str, Evidence] = {}

    def evidence(self, flow: str) -> Evidence:
        if flow not in self._evidence:
            self._evidence[flow] = Evidence(self._catalog, self._tx, flow, lambda name: self._ended_by_stop[name])
        return self._evidence[flow]

    def evidence_for_alert(self, kind: str, flow: str | None, subject: str = "") -> Entry:
        facts: list[str] = []
        advised = remedies.of_alert(kind, flow)
        if kind == "messages_dropped" and subject == "store":
            advised = remedies.of_alert("store_almost_full", None)
        elif flow and kind == "messages_dropped" and subject in ("undelivered", "evicted"):
            advised = remedies.of_dropped(flow, self._catalog.known[flow].rules.overflow)
            advised += [remedies.retry_failed(flow)] * (
                subject == "evicted" and bool(counts.get(self._tx, "runs", flow, "failed"))
            )
        elif flow and kind == "circuit_open" and self._catalog.known[flow].waits_out_outages:
            advised = [remedies.of_outage(flow)]
        elif flow and kind == "flow_paused":
            _, facts, advised = self.flow(flow)
        elif flow and kind in ("many_errors", "circuit_open", "root_not_paused"):
            facts = self._commonest_error(flow) + (self._loop(flow) if kind == "root_not_paused" else [])
        elif flow and kind in ("messages_dropped", "effect_throttled"):
            facts = self._cycle(flow)
        return {"facts": facts, "remedies": advised}

    def flow(self, name: str) -> Explanation:
        tx, stop, evidence = self._tx, self._flags.stop, self.evidence(name)
        if pause := guards.get_pause(tx, name):
            since = format_time(pause.since)
            summary = (
                f"was paused by {pause.by} at {since}" if pause.by else f"paused itself at {since}: {pause.message}"
            )
            facts = self._loop(name) if pause.reason == "runs_per_minute" else self._commonest_error(name)
            advised = remedies.of_pause(name, pause.reason, self._catalog.known[name].rules.overflow)
        else:
            recent = Counter(status for _, status in evidence.recent)
            tally = ", ".join(f"{number} {status}" for status, number in recent.most_common())
            summary = f"is active; of its last {_counted(recent.total(), 'run')}: {tally}" if recent else "has no runs"
            facts, advised = self._commonest_error(name), []
            for alert in evidence.alerts:
                where = f"@{alert['host']}" if "host" in alert else ""
                facts += [f"Alert {alert['id']}{where}: {alert['message']}.", *alert["facts"]]
                # What is undelivered is advised on as it stands now, not as it stood then.
                advised += [
                    (advice, command) for advice, command in alert["remedies"] if " retry " not in (command or "")
                ]
        for kind, why in evidence.fetch_failures if self._sees_data(name) else ():
            facts.insert(0, f"Its {kind} trigger fails with: {why}")
        for event in evidence.skipped_labels if self._sees_data(name) else ():
            facts.append(f"In {_counted(event['count'], 'run')}, such as {event['run']}, {event['message']}.")
        if (undone := self.undelivered(name)).summary:
            summary, facts = f"has {undone.summary}, and {summary}", undone.facts + facts
            advised[bool(pause) : bool(pause)] = undone.remedies
        if stop:
            facts.insert(0, f"The emergency stop holds since {format_time(stop.since)}, by {stop.by} ({stop.how}).")
            advised.insert(0, remedies.LIFT_STOP)
        if waiting := evidence.count("queued"):
            facts.append(f"Waiting to start: {_counted(waiting, 'message')}.")
        if (gathered := evidence.figures).get("messages"):
            where = "an open batch" if gathered["batches"] == 1 else f"{gathered['batches']} open batches"
            facts.append(f"Gathering: {_counted(gathered['messages'], 'message')} in {where}.")
        if held := evidence.letters:
            facts.append(f"Dead letters: {', '.join(f'{number} {reason}' for reason, number in held.items())}.")
            advised += [remedies.of_letters(name)] * bool(held.keys() - {*undelivered.NEVER_STARTED, "unreadable"})
        each_once: dict[str, Remedy] = {}
        for remedy in advised:
            each_once.setdefault(remedy[1] or remedy[0], remedy)
        return Explanation(f"{name} {summary}", list(dict.fromkeys(facts)), list(each_once.values()))

    def undelivered(self, flow: str) -> Explanation:
        """What the flow accepted and has not done. The summary is empty if there is nothing."""
        evidence, deployed = self.evidence(flow), self._catalog.known[flow]
        undone = undelivered.Undelivered(*map(evidence.count, undelivered.Undelivered._fields))
        parts, facts, advised = [], list[str](), list[Remedy]()
        if undone.dropped:
            parts.append(f"{_counted(undone.dropped, 'undelivered message')} that never started")
            facts += [f"{undone.evicted} of them lost their dead letter, and can still be retried."] * bool(
                undone.evicted
            )
            overloaded = undone.dropped > evidence.letters.get("rejected", 0)
            advised += remedies.of_dropped(flow, deployed.rules.overflow if overloaded else None)
        if undone.failed > 0:
            parts.append(_counted(undone.failed, "failed run"))
            errors = [self._shown(flow, error) for error in self._errors(flow)]
            local = {step.label for step in deployed.flow.all_steps() if not step.has_breaker}
            mending = remedies.of_failures(errors, flow, local, waits_out_outages=deployed.waits_out_outages)
            outdated = any(has_newer for *_, has_newer in evidence.failures)
            advised += remedies.first(remedies.on_latest(flow), mending) if outdated else mending
            if not outdated and any(has_newer for _, has_newer in evidence.last_completed):
                advised.append(remedies.of_bad_deploy(flow))  # no run has completed since
        if stopped := evidence.count("stopped") * (not self._flags.stop):
            parts.append(f"{_counted(stopped, 'run')} that the emergency stop ended")
            advised.append(("Continue the runs that the stop ended", remedies.LIFT_STOP[1]))
        if undone.waiting_for_server:
            parts.append(f"{_counted(undone.waiting_for_server, 'run')} waiting for a server")
            advised.append(remedies.of_outage(flow))
        return Explanation(" and ".join(parts), facts, advised)

    def run(self, run: Run) -> Explanation:
        summary, facts, advised = self._latest_round(run)
        rounds = f"It has continued as new {_counted(run.continued, 'time')}, and keeps only its latest round."
        return Explanation(summary, facts + [rounds] * bool(run.continued), advised)

    def _latest_round(self, run: Run) -> Explanation:
        about = f"This run of {run.flow}"
        if run.status == "queued":
            return self._queued(run, about)
        if run.gathering and (rule := self._catalog.known[run.flow].flow.batch):
            held = f"{run.batch} of {_counted(rule.size, 'message')}"
            summary = f"{about} is gathering its batch: it has {held}, and closes by {format_time(run.wake_at or 0)}"
            stop = self._flags.stop
            return Explanation(
                summary, ["The emergency stop holds it."] * bool(stop), [remedies.LIFT_STOP] * bool(stop)
            )
        if run.status == "waiting":
            return self._waiting(run, about)
        if run.status == "paused":
            return Explanation(f"{about} is paused, because no credit is left", [], [remedies.ADD_CREDIT])
        if run.error is None:
            lost = [
                f"Its worker or host was lost {_counted(run.attempts_lost, 'time')}, and it went on from its journal."
            ]
            return Explanation(
                f"{about} {'is' if not run.ended else 'has'} {run.status}", lost * (run.attempts_lost > 0), []
            )
        if run.damaged and not run.letter:
            return Explanation(f"{about} is {run.status}, but {run.error['message']}", [], [])
        verb = "failed with" if run.status == "failed" else f"was {run.status} with"
        summary, facts, culprit = f"{about} {verb} {self._describe(run.flow, run.error)}", [], run
        for child in islice(self._failed_children(run), _MOST_GENERATIONS):
            facts.append(
                f"Its child {child.id} of {child.flow} ended with {self._describe(child.flow, child.error or {})}"
            )
            culprit = child
        error = self._shown(culprit.flow, culprit.error or {})
        facts += [f"{field['field']}: {field['why']}" for field in error.get("fields", [])[:5]]
        facts += [f"The call was tried {_counted(error['attempts'], 'time')}."] if "attempts" in error else []
        facts += [f"It came by {' → '.join([*run.chain, run.flow])}."] if run.chain else []
        failed = [other for _, other, *_ in self.evidence(culprit.flow).failures if other]
        if (alike := sum(_kind_of(other) == _kind_of(error) for other in failed)) > 1:
            facts.append(f"{alike} of the last {len(failed)} failures of {culprit.flow} are alike.")
        facts += self._undoing(run)
        if run.letter_fate == "discarded":
            return Explanation(summary, [*facts, "Its dead letter was discarded, so it will never run."], [])
        if run.letter_fate and run.status == "dropped" and run.error["code"] != "unreadable":
            facts.append("Its dead letter was evicted for room, but its input is kept.")
            return Explanation(summary, facts, [("Run it", f"fuseway retry {run.id}")])
        if culprit.letter_fate == "discarded":
            return Explanation(summary, [*facts, "That child's dead letter was discarded, so it will never run."], [])
        if letter := dead_letters.get(self._tx, run.letter):
            facts.append(f"It is kept as a dead letter ({letter.reason}). {remedies.LETTER_MEANINGS[letter.reason]}")
            advised = remedies.of_letter(letter.id, letter.reason)
        else:
            advised = [] if run.status == "dropped" else remedies.of_error(error, run.flow, run.id)
        if run.undone:  # Retry's usual promise, that nothing is repeated, does not hold
            advised = [remedies.of_undone(run.id) if one[1] == f"fuseway retry {run.id}" else one for one in advised]
        if (
            advised
            and self._catalog.has_newer(culprit)
            and error["code"] != "undo_failed"
            and remedies.can_go_on(error)
        ):
            advised = remedies.first(remedies.on_latest(run.flow, run.id), advised)
        if culprit is not run:
            advised = remedies.through_child(advised, run.id, culprit.id)
        return Explanation(summary, facts, advised)

    def _undoing(self, run: Run) -> list[str]:
        flow = self._catalog.version(self._tx, run.flow, run.version) if run.version else None
        if not (flow and flow.undoes and self._sees_data(run.flow)):
            return []
        steps: list[dict[str, Json]] = []
        with suppress(Damaged):
            steps = timeline(flow, unpack_records(journals.get(self._tx, run)), run.status)
        finished = [
            step for step in steps if step["status"] == "completed" and f"{step['place']}.undo" in flow.by_place
        ]
        facts = []
        for what, undone in (("Undone", True), ("Finished and not undone", False)):
            names = Counter(step["id"] or step["place"] for step in finished if step.get("undone", False) == undone)
            listed = ", ".join(name + f" ({times} times)" * (times > 1) for name, times in names.items())
            facts += [f"{what}: {listed}."] if names else []
        if run.error and run.error["code"] == "undo_failed":
            facts.append(f"It was being undone after {self._describe(run.flow, run.error['details']['cause'])}")
        return facts

    def letter(self, letter: Letter) -> Explanation:
        run = runs.get(self._tx, letter.run)
        assert run
        summary, facts, advised = self.run(run)
        if (alike := self.evidence(letter.flow).letters.get(letter.reason, 0)) > 1:
            command = f"fuseway dead-letters replay --flow {quote(letter.flow)} --reason {letter.reason}"
            advised.insert(1, (f"Or replay all {alike} with this reason", command))
        return Explanation(summary, facts, advised)

    def _queued(self, run: Run, about: str) -> Explanation:
        if self._flags.stop or guards.get_pause(self._tx, run.flow):
            summary, facts, advised = self.flow(run.flow)
            return Explanation(f"{about} is held", [f"{summary}.", *facts], advised)
        deployed, running = self._catalog.known[run.flow], counts.get(self._tx, "runs", run.flow, "running")
        if (holder := runs.holder_of_key(self._tx, run.flow, run.key)) not in (None, run.id):
            why = f"the run {holder} has the same key and has not ended"
        elif running >= deployed.limits.concurrent_runs and not deployed.flow.root:
            why = f"{running} are running, which is all that concurrent_runs allows"
        else:
            why = "its flow's 'rate' paces the starts" if deployed.flow.rate else "others are ahead of it"
        return Explanation(f"{about} waits to start, because {why}", [], [])

    def _waiting(self, run: Run, about: str) -> Explanation:
        facts, advised = [], list[Remedy]()
        flow, records = self._catalog.version(self._tx, run.flow, run.version), []
        with suppress(Damaged):
            records = unpack_records(journals.get(self._tx, run))
        for visit in timeline(flow, records, run.status) if flow and self._sees_data(run.flow) else ():
            step = flow.by_place.get(visit["place"]) if flow and visit["status"] == "waiting" else None
            if step and step.kind == "run_flow" and (feed := self._feed(run, records, step.place)):
                done = feed.completed + feed.failed + feed.skipped
                facts.append(f"The step {step.label} has done {done} of {feed.total} items; {feed.failed} failed.")
                if pause := guards.get_pause(self._tx, feed.flow):
                    facts.append(f"The rest wait, because {feed.flow} is paused: {pause.message}.")
                    advised.append(("When that is mended, resume it", f"fuseway resume {quote(feed.flow)}"))
            elif step and visit["error"]:
                facts.append(f"A call will be tried again after {self._describe(run.flow, visit['error'])}")
        for wait in self._catalog.waits(self._tx, run, clock.now()) if self._sees_data(run.flow) else ():
            facts.append(f"The step {wait.step} waits for the signal {wait.signal}.")
            advised.append(("Send the signal", f"fuseway signal {run.id} {quote(wait.signal)} --wait {wait.id}"))
        for asked in approvals.waiting(self._tx, run, clock.now()):
            if self._sees_data(run.flow):
                until = f", until {format_time(asked.deadline)}" if asked.deadline else ""
                facts.append(f"The step {asked.step} waits for a decision by {' or '.join(asked.tokens)}{until}.")
            else:
                facts.append("It waits for a person's decision.")
            advised.append(("Those who were asked decide by their emailed link, or in the console's inbox", None))
            advised.append(("If nobody will, cancel it", f"fuseway cancel {run.id}"))
        facts += ["It is being undone."] * bool(run.undoing)
        if run.outages:
            facts.append("It waits for a server to answer again (on_outage: wait).")
            advised.append(remedies.of_outage(run.flow))
        if left := sum(run.children_left.values()):
            facts.append(f"It waits for {_counted(left, 'child run')}.")
        facts += ["The engine failed on it, and will try again; the host's log has the cause."] * run.backing_off
        until = f" until {format_time(run.wake_at)}" if run.wake_at else ""
        return Explanation(f"{about} is waiting{until}", list(dict.fromkeys(facts)), list(dict.fromkeys(advised)))

    @cached_property
    def _ended_by_stop(self) -> Counter[str]:
        ended = (runs.get(self._tx, run.decode()) for run in self._tx.keys(Table.STOPPED))
        return Counter(run.flow for run in ended if run)

    def _feed(self, run: Run, records: list[Record], place: str) -> feeds.Feed | None:
        position = next(record.position for record in reversed(records) if place_of(record.position) == place)
        return feeds.get(self._tx, run.id, feeds.name_of(position))

    def _errors(self, flow: str) -> list[Error]:
        return [error for _, error, discarded, _ in self.evidence(flow).failures if error and not discarded]

    def _failed_children(self, run: Run) -> Iterator[Run]:
        while run.error and run.error["code"] == "child_failed" and self._sees_data(run.flow):
            if not ((child := runs.get(self._tx, run.error["details"]["run"])) and child.error):
                return
            yield (run := child)

    def _shown(self, flow: str, error: Error) -> Error:
        return error if self._sees_data(flow) else veiled(error)

    def _describe(self, flow: str, error: Error) -> str:
        code, step, status = _kind_of(error)
        known = self._catalog.known[flow].flow
        if (nameless := known.by_place.get(step or "")) and not known.sealed:
            step = f"{step} ({nameless.kind}, line {nameless.line})"
        where = f"{code}{f' {status}' if status else ''}{f' at the step {step}' if step else ''}"
        told = self._shown(flow, error)["message"] == error["message"]
        return f"{where}: {error['message'][:_MOST_MESSAGE]}" if told else f"{where}."

    def _commonest_error(self, flow: str) -> list[str]:
        if not (errors := self._errors(flow)):
            return []
        (kind, number), *others = Counter(map(_kind_of, errors)).most_common(4)
        rest = [f"Others: {', '.join(f'{times} {code}' for (code, *_), times in others)}."] if others else []
        error = next(error for error in errors if _kind_of(error) == kind)
        share = f"{number} of its last {len(errors)} failures were" if len(errors) > 1 else "Its last failure was"
        return [f"{share} {self._describe(flow, error)}", *rest]

    def _loop(self, flow: str) -> list[str]:
        sources = Counter(way for _, way in self.evidence(flow).ways)
        shares = [
            f"{number} of its last {sources.total()} runs came by {way}." for way, number in sources.most_common(2)
        ]
        if any(step.kind == "continue_as_new" for step in self._catalog.known[flow].flow.all_steps()):
            shares.append("Each round that continue_as_new begins counts as a run; a 'wait' before it slows them.")
        return shares + self._cycle(flow)

    def _cycle(self, flow: str) -> list[str]:
        known = self._catalog.flows
        if not (cycle := Wiring(deployed.flow for deployed in known.values()).cycle_through(flow)):
            return []
        sealed = any(known[wire.sender].flow.sealed for wire in cycle)
        return [f"The flows form a loop: {route_of(cycle) if sealed else describe_cycle(cycle)}."]


def _kind_of(error: Error) -> tuple[str, str | None, int | None]:
    return error["code"], error.get("step"), error.get("http_status")
