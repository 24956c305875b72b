"""A replicated flow's runs go on with the text that they began on, though two hosts may number it differently."""

from dataclasses import replace

from ....engine.records.runs import Run
from ....storage.tables import flows
from ....storage.tables.flows import Version
from ...state.catalog import load_stored
from ...writer.commit import Commit


class LoggedVersions:
    def __init__(self, commit: Commit, flow: str, logged: dict[int, Version]) -> None:
        """Stores those that this host has missed. A later number than its latest is left for its next deploy."""
        self._commit, self._flow, self._logged = commit, flow, logged
        self._numbers: dict[int, int] = {}
        for number, version in logged.items():
            if number <= self._latest and not flows.get_version(commit.tx, flow, number):
                flows.put_version(commit.tx, flow, number, version)

    @property
    def _latest(self) -> int:
        return self._commit.catalog.known[self._flow].record.version

    def renumber(self, run: Run) -> None:
        if (theirs := run.version) is None or theirs not in self._logged:
            return
        version = self._logged[theirs]
        if theirs not in self._numbers:
            self._numbers[theirs] = self._find(theirs, version) or self._add(version)
        run.version = self._numbers[theirs]
        if run.version != theirs and (flow := self._commit.catalog.version(self._commit.tx, run.flow, run.version)):
            # The key of a step without an id comes from the number.
            names = {step.place: f"{theirs}:{step.place}" for step in flow.all_steps() if not step.id}
            run.names = names | (run.names or {})

    def _find(self, theirs: int, version: Version) -> int | None:
        for number in (min(theirs, self._latest), *range(self._latest, 0, -1)):
            if (ours := flows.get_version(self._commit.tx, self._flow, number)) and self._are_alike(ours, version):
                return number
        return None

    def _are_alike(self, one: Version, other: Version) -> bool:
        if one.source == other.source:
            return True
        first, second = (load_stored(version.source, self._flow) for version in (one, other))
        return not first.unloadable and first.fingerprint == second.fingerprint

    def _add(self, version: Version) -> int:
        """It gets the next number, and the deployed text the one after, since that must be the latest."""
        commit, flow, latest = self._commit, self._flow, self._latest
        catalog, deployed = commit.catalog, commit.catalog.known[flow]
        flows.put_version(commit.tx, flow, latest + 1, version)
        if current := flows.get_version(commit.tx, flow, latest):
            flows.put_version(commit.tx, flow, latest + 2, current)
        flows.put(commit.tx, record := replace(deployed.record, version=latest + 2))
        commit.publish(catalog.changed(catalog.settings, {flow: (record, deployed.source, deployed.flow)}))
        return latest + 1
