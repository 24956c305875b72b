"""Plans `retry --latest` for stored runs. It blocks, so it is kept away from the writer."""

import asyncio
from collections.abc import Iterable
from copy import copy

from ...engine.data.errors import Refusal
from ...engine.data.values import pack, unpack
from ...engine.execution.latest.names import Matching
from ...engine.execution.latest.plan import left_alone, plan
from ...engine.flows.input_check import misfit
from ...engine.records.journal import pack_records, unpack_records
from ...engine.records.runs import RETRYABLE, Run
from ...engine.runtime.world import RunStart
from ...storage.checksums import Damaged
from ...storage.store import Tx
from ...storage.tables import inputs, journals, runs
from ..state.context import HostContext
from ..transitions.runs import undoing
from ..transitions.runs.latest import Move, state_of

_MOST_BYTES = 8 * 2**20


class Planner:
    def __init__(self, host: HostContext, now: float) -> None:
        self._host, self._now = host, now
        self._matchings: dict[tuple[str, int, int], Matching] = {}

    def moves(self, ids: Iterable[str]) -> list[Move]:
        """For the first of these runs, and as many more as fit in one commit."""
        moves, size = [], 0
        with asyncio.Runner() as runner:
            for run_id in ids:
                with self._host.store.reading() as tx:
                    run = runs.get(tx, run_id)
                    try:
                        move = self._move(runner, tx, run) if run else Move(run_id)
                    except Refusal as refusal:
                        move = Move(run_id, refusal=refusal.message)
                    except Damaged:
                        move = Move(run_id, refusal="its input or journal is damaged, so what it did is not known")
                moves.append(move._replace(flow=run.flow if run else ""))
                if (size := size + len(move.journal) + len(move.packed_input)) > _MOST_BYTES:
                    break
        return moves

    def _move(self, runner: asyncio.Runner, tx: Tx, run: Run) -> Move:
        catalog = self._host.catalog
        deployed = catalog.flows.get(run.flow)
        if deployed is None or deployed.flow.unloadable:
            raise left_alone(f"the flow '{run.flow}' is gone or cannot be loaded; deploy it again first")
        new, version = deployed.flow, deployed.record.version
        is_plain = run.version == version and not run.undone  # after an undo, a plain Retry would repeat more
        if run.status not in RETRYABLE or run.version is None or run.damaged or is_plain:
            return Move(run.id, state_of(run), version)  # a plain Retry does it, or says why not
        old = catalog.version(tx, run.flow, run.version)
        if old is None or old.unloadable:
            raise left_alone(f"its version {run.version} cannot be loaded, so what it did is not known")
        if bool(old.batch) != bool(new.batch):
            raise left_alone("its input has another shape, since only one of the versions has `batch`")
        given, trigger = unpack(inputs.get(tx, run.id))
        if not run.batch and misfit(new, trigger["kind"], given) and not misfit(old, trigger["kind"], given):
            raise left_alone(f"its input does not fit the `input` of version {version}")
        there = trigger
        if new.config:  # the values that it began with stay, so a call that is repeated keeps its body
            there = trigger | {"config": new.config_in(deployed.settings.config) | trigger.get("config", {})}
        if (pair := (run.flow, run.version, version)) not in self._matchings:
            self._matchings[pair] = Matching(old, new)
        matching, records = self._matchings[pair], unpack_records(journals.get(tx, run))
        undone, renewed, restarted = list[str](), set[str](), copy(run)
        if old.undoes:
            records, undone, renewed = undoing.without_undone(old, run, records)
            undoing.renew(restarted, renewed)
        how = len(run.chain), run.generation, run.seed or self._host.store.seed
        start = RunStart(run.id, run.version, given, trigger, *how, records, names=run.names or {})
        start.renewed = restarted.renewed
        planned = runner.run(plan(matching, deployed.limits, start, version, there, self._now, undone))
        sends = {record.position: matching.moved(record.position) for record in records if record.kind == "run_flow"}
        packed = pack_records(planned.records), pack((given, there)) if there != trigger else b""
        return Move(run.id, state_of(run), version, planned.names, *packed, sends, planned.view, renewed=renewed)
