"""Plays one test on a stage of its own, and reads back what happened."""

import tempfile
from collections import deque
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..actors.ingress.offer import check_size, offer
from ..actors.state.catalog import Candidate, Deploy, load_version
from ..actors.state.messages import Arrival, settle
from ..actors.transitions.steps import maps, signals
from ..actors.writer.commit import Commit
from ..engine.data.errors import Refusal
from ..engine.data.values import Json, dump_json, unpack
from ..engine.execution.timeline import timeline
from ..engine.flows.flow import Flow
from ..engine.records.journal import unpack_records
from ..engine.records.runs import STATUSES, Run
from ..engine.settings.workspace import Settings
from ..storage.store import Tx
from ..storage.tables import counts, deadlines, guards, inputs, journals, logs, memory, runs
from .cases import Case, Later
from .script import Script, ScriptedWorld
from .stage import Stage
from .virtual_time import TICK_S, VirtualClock

_MOST_TURNS = 300_000


class _Restless(Exception):
    pass


@dataclass
class Outcome:
    """`seen` has the keys of a test's `expect`."""

    seen: dict[str, Json]
    faults: list[str]


def play(case: Case, flow: str, workspace: Path, change: Deploy) -> Outcome:
    script = Script(case)
    candidates = [
        _as_staged(candidate, stub=case.alone and candidate.flow.name != flow) for candidate in change.candidates
    ]
    settings = change.settings[0] if change.settings else Settings()
    with (
        tempfile.TemporaryDirectory(prefix="fuseway-test-") as data,
        VirtualClock(case.now).installed() as virtual,
        closing(Stage(Path(data), workspace, settings, virtual)) as stage,
    ):
        stage.start(replace(change, candidates=candidates), partial(ScriptedWorld, script))
        stage.request(_prepare, case, flow)
        performance = _Performance(stage, script, flow)
        try:
            performance.play()
        except Refusal as refusal:
            if case.expect.response and case.expect.response.status == refusal.status:
                error = {"code": refusal.code, "message": refusal.message, **refusal.facts}
                return Outcome({"response": {"status": refusal.status, "json": {"error": error}}}, script.unused())
            return Outcome({}, [f"the input was refused: {refusal.message}"])
        except _Restless:
            return Outcome({}, ["the flows do not come to rest; end the test at a time, such as 'for: 1h'"])
        with stage.host.store.reading() as tx:
            seen = _read_back(stage, tx, performance.first.result(0))
        seen["response"] = _response(script, stage.host.catalog.get(flow).flow, performance.first.result(0))
        return Outcome(seen | {"calls": script.calls, "messages": script.messages}, [*script.faults, *script.unused()])


def _response(script: Script, flow: Flow, run: str) -> Json:
    at, answer = script.responses.get(run, (0, None))
    in_time = not flow.on.webhook or at - script.case.now <= flow.on.webhook.timeout
    return answer if answer and in_time else {"status": 202, "headers": {}, "json": {"run": run}}


def _as_staged(candidate: Candidate, *, stub: bool) -> Candidate:
    if stub:
        return Candidate(load_version("steps: []", candidate.flow.name), "steps: []", candidate.file)
    return candidate._replace(flow=candidate.flow.model_copy(update={"record": "full"}))


def _prepare(commit: Commit, case: Case, flow: str) -> None:
    for key, value in case.memory.items():
        memory.put(commit.tx, flow, key, memory.Remembered(value, None))
    for name, entries in case.maps.items():
        for key, value in entries.items():
            maps.save(commit, name, key, value)


class _Performance:
    def __init__(self, stage: Stage, script: Script, flow: str) -> None:
        self._stage, self._script, self._flow = stage, script, flow
        self._later = deque(sorted(script.case.later, key=lambda later: later.at))
        self._turns = 0
        self.first: Future[str] = Future()

    def play(self) -> None:
        case, clock = self._script.case, self._stage.clock
        self.first = self._send(self._flow, case.input, case.trigger)
        while True:
            pauses = self._settle()
            self.first.result(0)
            if self._later and self._later[0].at <= clock.elapsed:
                self._happen(self._later.popleft())
                continue
            if case.duration is not None:
                if clock.elapsed >= case.duration:
                    break
                pauses.append(case.duration - clock.elapsed)
            elif not (self._later or (pauses and self._has_work())):
                break
            pauses += [self._later[0].at - clock.elapsed] if self._later else []
            clock.advance(min(pauses) + 2 * TICK_S)
        if self._later:
            self._script.fault("'for' ends the test before all of 'later' has happened")

    def _settle(self) -> list[float]:
        """Does all that needs no time to pass. Gives the seconds until each thing that does."""
        while due := [player for timeout, player in self._stage.waiting() if timeout <= 0]:
            self._turns += len(due)
            if self._turns > _MOST_TURNS:
                raise _Restless
            for player in due:
                player.turn()
        return [timeout for timeout, _ in self._stage.waiting()]

    def _has_work(self) -> bool:
        """The input of a paused flow would only wait until it expired."""
        with self._stage.host.store.reading() as tx:
            return any(
                due.kind in ("wake", "timer", "timeout", "outage", "feed") for due in deadlines.every(tx)
            ) or any(
                number and (status == "running" or (status == "queued" and not guards.get_pause(tx, flow)))
                for (flow, status), number in counts.under(tx, "runs").items()
            )

    def _happen(self, later: Later) -> None:
        flow = later.flow or self._flow
        trigger = self._script.case.trigger if later.trigger is None and flow == self._flow else later.trigger or {}
        for _ in range(later.times):
            try:
                if later.signal:
                    self._stage.request(signals.send, self.first.result(0), later.signal, later.data)
                else:
                    self._send(flow, later.input, trigger)  # a guard may refuse it, as it would a sender's
            except Refusal as refusal:
                self._script.fault(f"what 'later' sends was refused: {refusal.message}")
            self._settle()

    def _send(self, flow: str, given: Json, trigger: dict[str, Json]) -> Future[str]:
        host = self._stage.host
        deployed = host.catalog.get(flow)
        raw = dump_json(given).encode()
        check_size(len(raw), deployed.limits.message_size, "it")
        kind, on = str(trigger.get("kind", "manual")), deployed.flow.on
        inbound = on.webhook if kind == "webhook" else on.device[0] if kind == "device" and on.device else None
        trigger = {"method": "POST"} | trigger if kind == "webhook" else trigger
        accepted: Future[str] = Future()
        arrival = Arrival(kind, given, trigger, self._stage.clock.wall, raw)
        offer(host, deployed, arrival, settle(accepted), inbound)
        return accepted


def _read_back(stage: Stage, tx: Tx, first: str) -> dict[str, Json]:
    flows, now = stage.host.catalog.flows, stage.clock.wall
    every = {run.id: run for found in runs.ids(tx, flows, STATUSES) if (run := runs.get(tx, found))}
    run = every[first]
    steps = timeline(flows[run.flow].flow, unpack_records(journals.get(tx, run)), run.status)
    skipped = {step.label: {"status": "skipped", "undone": False} for step in flows[run.flow].flow.all_steps()}
    return _facts_of(tx, run) | {
        "steps": skipped | {step["id"] or step["place"]: {"undone": False} | step for step in steps},
        "took": run.ended_at and run.ended_at - run.accepted_at,
        "continued": run.continued,
        "runs": [_facts_of(tx, other) for other in every.values()],
        "paused": [flow for flow in flows if guards.get_pause(tx, flow)],
        "alerts": sorted({alert["kind"] for alert in logs.ALERTS.newest(tx)}),
        "memory": {key: kept.value for key, kept in memory.entries(tx, run.flow) if kept.alive(now)},
    }


def _facts_of(tx: Tx, run: Run) -> dict[str, Json]:
    given = unpack(inputs.get(tx, run.id))[0] if run.input_kept else None
    return {"flow": run.flow, "status": run.status, "input": given, "output": run.output, "error": run.error}
