"""Replays one run in its own version and in the new one, and says whether the two are the same."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from ...data.values import Json, pack, unpack
from ...flows.flow import Flow
from ...flows.input_check import misfit
from ...records.journal import DONE, unpack_records
from ...runtime.world import Outcome, RunStart
from ...settings.limits import Limits
from .differences import Finding, name, of_effects, of_outcomes
from .matching import counterparts, side_by_side
from .world import Journal, RecordedWorld, Replay


class Recording(NamedTuple):
    id: str
    version: int
    packed_input: bytes
    journal: bytes
    hops: int
    generation: int
    seed: str
    started_at: float
    error_code: str | None
    renewed: dict[str, int] | None = None
    names: dict[str, str] | None = None


class Comparison:
    """The new text beside one recorded version."""

    def __init__(
        self, old: Flow, new: Flow, limits: tuple[Limits, Limits], config: dict[str, Json], secrets: Collection[str]
    ) -> None:
        self._old, self._new, self._secrets = old, new, secrets
        self._old_limits, self._new_limits = limits
        self._unchanged = old.fingerprint == new.fingerprint and self._old_limits == self._new_limits
        self._was = counterparts(old, new)
        self._unordered = {id(flow.by_place[place]) for flow in (old, new) for place in side_by_side(flow)}
        pinned = old.config_in(config).keys() - (new.needed_config.keys() - old.needed_config.keys())
        self._config = {key: value for key, value in new.config_in(config).items() if key not in pinned}
        self.reached: set[str] = set()
        """The places of the new steps that some run came to."""

    async def judge(self, recording: Recording) -> tuple[str, list[Finding]]:
        given, trigger = unpack(recording.packed_input)
        journal = {record[:3]: record for record in unpack_records(recording.journal)}
        run = RunStart(
            recording.id, recording.version, given, trigger, recording.hops, recording.generation, recording.seed
        )
        run.renewed = recording.renewed
        run.names = recording.names or {}
        # Requests are not journaled, so the run's own version has to show them.
        before = RecordedWorld(journal, recording.started_at, self._secrets, None)
        baseline = Replay(self._old, self._old_limits, run, before, self._old.by_place)
        old = await baseline.execute()
        if self._unchanged:  # a second replay would repeat the first, however well that fits the recording
            self.reached |= baseline.places
            return "same", []
        if doubt := self._doubt(recording, journal, before, old):
            return "unknown", [doubt]
        if refused := self._refusal(given, trigger):
            return "different", [refused]
        if self._config:
            run = replace(run, trigger=trigger | {"config": self._config | trigger.get("config", {})})
        after = RecordedWorld(journal, recording.started_at, self._secrets, before.effects)
        replay = Replay(self._new, self._new_limits, run, after, self._was)
        new = await replay.execute()
        self.reached |= replay.places
        found = list(of_effects(before.effects, after.effects, self._unordered, whole=not after.unrecorded))
        if step := after.unrecorded:
            gap = Finding("unrecorded", f"it would reach {name(step)}, which has no recording", step.label)
            return "different" if found else "unknown", [*found, gap]
        doubtful = any(one.kind == "request" for one in found)
        ending = [one._replace(doubtful=doubtful) for one in self._of_outcomes(old, new)]
        if any(one.kind == "fails" for one in ending):  # which says why the later steps do not happen
            found = [one for one in found if one.kind != "left_out"]
        return "different" if found or ending else "same", found + ending

    def _of_outcomes(self, old: Outcome, new: Outcome) -> list[Finding]:
        failed = self._new.find(new.error["step"]) if new.error else None
        was = self._was.get(failed.place) if failed else None
        return list(of_outcomes(old, new, failed, same_step=bool(was and old.error and was.label == old.error["step"])))

    def _doubt(self, recording: Recording, journal: Journal, world: RecordedWorld, old: Outcome) -> Finding | None:
        if bool(self._old.batch) != bool(self._new.batch):
            return Finding("batch", "its input has another shape, since only one of the versions has `batch`")
        for ending in world.endings:
            kept = journal.get(ending[:3])
            if not kept or (
                ending.mark == DONE and ending.value is not kept.value and pack(ending.value) != pack(kept.value)
            ):
                step = world.steps[ending.position][0]
                return Finding("unrepeatable", f"its own version does not repeat it at {name(step)}", step.label)
        if world.unrecorded or (old.error and old.error["code"]) != recording.error_code:
            return Finding(
                "unrepeatable", f"its own version does not repeat its end ({recording.error_code or 'completed'})"
            )
        return None

    def _refusal(self, given: Json, trigger: dict[str, Json]) -> Finding | None:
        batch = trigger.get("batch")
        for one, its in zip(given, batch["triggers"], strict=True) if batch else [(given, trigger)]:
            kind = its.get("kind", "")
            if (refusal := misfit(self._new, kind, one)) and not misfit(self._old, kind, one):
                return Finding("refused", f"it would be refused: {refusal.message}")
        return None
