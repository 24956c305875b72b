"""Deploys the workspace folder, or one flow from the API, and rolls back. Its methods block, one caller at a time."""

import difflib
import hashlib
import os
import threading
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from ...engine.data.errors import Refusal
from ...engine.data.preconditions import Precondition
from ...engine.flows.loader import Site, load_flow
from ...engine.reading.document import InvalidDocument, Problem, decode
from ...engine.settings.workspace import Settings
from ...storage.layout import Table
from ..base import extras
from ..base.actor import log
from ..state.catalog import Candidate, Catalog, Deploy
from ..state.context import HostContext
from ..transitions.deploy import deploy, makes_version
from . import code, git, history
from .flow_file import FlowFile
from .warnings import find_warnings
from .workspace import SETTINGS_FILES, Reading, flow_files, read_flows, read_settings, read_text

_UNASKED = ("start", "--watch")
"""Deploys that nobody asked for, which leave a rollback standing."""
_MOST_DIFF_LINES = 2000  # difflib's time grows faster than the text


class Wish(NamedTuple):
    """What goes with a deploy that someone asks for."""

    replace: bool = False
    dry_run: bool = False
    message: str | None = None
    commit: str | None = None


_PLAIN, _ANY = Wish(), Precondition()


class Deployer:
    def __init__(self, host: HostContext, folder: Path, beyond_loopback: bool) -> None:
        self.folder = folder
        """As it was given. The host's workspace is where its symbolic links led at the last deploy."""
        self.beyond_loopback = beyond_loopback
        self.problems: list[Problem] = []
        """Those of the folder, when it was last read. The flows' warnings are not among them."""
        self.files: dict[str, str | None] = {}
        """The folder's files then, by flow."""
        self._host = host
        self._lock = threading.Lock()
        self._warnings: tuple[Catalog | None, list[Problem]] = (None, [])
        self._warnings_lock = threading.Lock()

    def deploy_folder(self, by: str | None = None, how: str = "start", wish: Wish = _PLAIN) -> dict[str, Any]:
        with self._lock:
            catalog, reading = self._host.catalog, Reading()
            files = {name: deployed.record.file for name, deployed in catalog.flows.items()}
            try:
                folder = Path(os.path.realpath(self.folder))  # once, so that all files are of one release
                settings = read_settings(folder, reading)
                site = self._site(settings[0] if settings else catalog.settings)
                read_flows(folder, flow_files(folder, site.settings), site, reading, catalog.flows.values())
            except OSError as error:
                message = f"{error.filename} cannot be read ({error.strerror}), so nothing was deployed"
                raise Refusal(409, "workspace_unreadable", message) from None
            present = [candidate.flow.name for candidate in reading.candidates]
            broken = {problem.file for problem in reading.problems if problem.severity == "error"}
            gone = sorted(name for name in files.keys() - present if files[name] and files[name] not in broken)
            taken = [one for one in reading.candidates if not (how in _UNASKED and _is_held_back(one, catalog))]
            change = Deploy(by or site.settings.owner.id, taken, gone, settings, how, wish.replace)
            change.message, change.commit = wish.message, wish.commit or git.commit_of(folder)
            if how == "start":
                change = self._host.cluster.first_deploy(change, reading.problems)
            if site.settings.cluster != self._host.cluster.settings:
                message = "a change to 'cluster' takes effect at the next start"
                reading.problems.append(Problem(1, message, SETTINGS_FILES[0], "warning"))
            try:
                extras.require_for(site.settings)
            except Refusal as missing:
                reading.problems.append(Problem(1, missing.message, SETTINGS_FILES[0]))
            for candidate in reading.candidates:
                reading.problems += extras.require_for_flow(candidate.flow, candidate.file)
            versions, more = self._foresee(change, folder, wish.dry_run)
            if wish.dry_run:
                after = {one.record.name: one.flow for one in catalog.flows.values() if one.record.name not in gone}
                problems = reading.problems + find_warnings(taken, after.values(), site, folder)
            else:
                versions = self._commit_from(folder, change)
                self.problems = reading.problems
                self.files = files | {candidate.flow.name: candidate.file for candidate in reading.candidates}
                problems = reading.problems + self.warnings()
                _log(problems)
        return {
            "deployed": [{"name": name, "version": version} for name, version in versions.items()],
            "unchanged": [name for name in present if name not in versions],
            "removed": change.removals,
            "problems": [asdict(problem) for problem in problems],
        } | more

    def _site(self, settings: Settings) -> Site:
        return Site(settings, self.beyond_loopback, joined=bool(self._host.cluster.settings))

    def _commit_from(self, folder: Path, change: Deploy) -> dict[str, int]:
        before, self._host.workspace = self._host.workspace, folder  # first, since the commit tells the workers
        try:
            return self.commit(change)
        except Exception:
            self._host.workspace = before
            raise

    def _foresee(self, change: Deploy, folder: Path, dry_run: bool) -> tuple[dict[str, int], dict[str, Any]]:
        """The versions that it would make, and whatever else it changes. Notes the code in `change`."""
        catalog, versions, edited, diffs = self._host.catalog, {}, [], {}
        for flow, source, _ in change.candidates:
            old = catalog.known.get(flow.name)
            if not old or makes_version(old.record, flow):
                versions[flow.name] = old.record.version + 1 if old else 1
            elif old.source != source:
                edited.append(flow.name)
            if dry_run and old and old.source != source:
                diffs[flow.name] = diff(old.source, source)
        with self._host.store.reading() as tx:
            code_was, settings_were = tx.load(Table.META, b"code"), tx.load(Table.META, b"settings")
        changed_code = []
        if any(one.flow.runs_python for one in change.candidates) or any(
            one.flow.runs_python for one in catalog.flows.values()
        ):
            change.code = now = code.digests(folder)
            was = now if code_was is None else code_was
            changed_code = sorted(file for file in was.keys() | now.keys() if was.get(file) != now.get(file))
        more = {
            "ends_rollback": [one.flow.name for one in change.candidates if _is_held_back(one, catalog)],
            "edited": edited,
            "code_changed": changed_code,
            "settings_changed": bool(change.settings and change.settings[1] != settings_were),
            "diffs": diffs,
            "dry_run": dry_run,
        }
        return versions, {name: fact for name, fact in more.items() if fact}

    def read_flow(self, name: str, body: bytes) -> Candidate:
        """Raises InvalidDocument."""
        source = decode(body)
        flow = load_flow(source, name, self._site(self._host.catalog.settings))
        if flow.name != name:
            raise InvalidDocument(Problem(flow.name_line, f"the flow is named '{flow.name}', not '{name}'"))
        return Candidate(flow, source, None)

    def accept(self, name: str, body: bytes, context: str = "") -> Candidate:
        try:
            candidate = self.read_flow(name, body)
            if missing := extras.require_for_flow(candidate.flow, None):
                raise InvalidDocument(*missing)
        except InvalidDocument as invalid:
            problems = [asdict(problem) for problem in invalid.problems]
            raise Refusal(400, "invalid_flow", f"{context}{invalid}", problems=problems) from None
        return candidate

    def _check_seen(self, name: str, saw: Precondition) -> None:
        deployed = self._host.catalog.flows.get(name)
        saw.check(deployed.etag if deployed else None, f"the flow {name}")

    def file_of(self, name: str) -> FlowFile:
        """The file that a deploy would write."""
        return FlowFile(self.folder, self._host.workspace, name, self.files.get(name), self._host.catalog.settings)

    def deploy_flow(
        self,
        name: str,
        body: bytes,
        by: str,
        how: str,
        wish: Wish = _PLAIN,
        saw: Precondition = _ANY,
        file_etag: str = "",
    ) -> dict[str, Any]:
        """Gives whether it made a new version, and the flow's warnings. With `file_etag`, it writes the file too."""
        with self._lock:
            self._check_seen(name, saw)
            file = self.file_of(name) if file_etag else None
            body = file.in_its_style(body) if file else body
            candidate = self.accept(name, body)._replace(file=file.name if file else None)
            change = Deploy(by, [candidate], how=how, replace=wish.replace, message=wish.message, commit=wish.commit)
            versions, more = self._foresee(change, self._host.workspace, wish.dry_run)
            if wish.dry_run:
                more |= {"name": name, "version": versions.get(name) or self._host.catalog.get(name).record.version}
            else:
                with file.holding(body, file_etag) if file else nullcontext():
                    versions = self.commit(change)
                if file:
                    self.files = self.files | {name: file.name}
                    self.problems = [problem for problem in self.problems if problem.file != file.name]
        warnings = self.warnings_of(candidate)
        if not wish.dry_run:
            _log(warnings)
        return {"changed": bool(versions), "problems": [asdict(warning) for warning in warnings]} | more

    def roll_back(
        self,
        name: str,
        by: str,
        how: str,
        to: int | None,
        revision: int | None,
        message: str | None,
        saw: Precondition = _ANY,
    ) -> dict[str, Any]:
        """Deploys an earlier text again. Numbers only rise, so that each keeps its meaning for runs and hosts."""
        with self._lock:
            self._check_seen(name, saw)
            deployed = self._host.catalog.get(name)
            record = deployed.record
            with self._host.store.reading() as tx:
                place, text = history.text_at(tx, record, to, revision) if to else history.text_before(tx, deployed)
            candidate = self.accept(name, text.source.encode(), f"version {place[0]} is no longer valid: ")
            held_back = record.held_back or _digest(deployed.source)
            if file := self.files.get(name) or record.file:
                with suppress(InvalidDocument):
                    held_back = _digest(read_text(self.folder / file))
            change = Deploy(by, [candidate._replace(file=record.file)], how=how, message=message, commit=text.commit)
            change.restores, change.held_back = place, "" if held_back == _digest(text.source) else held_back
            self.commit(change)
        return {
            "changed": text.source != deployed.source,
            "restores": {"version": place[0], "revision": place[1]},
            "runs_python": candidate.flow.runs_python,
        }

    def remove_flow(self, name: str, by: str, how: str, saw: Precondition = _ANY) -> None:
        with self._lock:
            self._check_seen(name, saw)
            self.commit(Deploy(by, removals=[name], how=how))

    def warnings(self) -> list[Problem]:
        """Of every deployed flow, wherever it came from. They are found when first asked for after a change."""
        with self._warnings_lock:
            if self._warnings[0] is not (catalog := self._host.catalog):
                deployed = [
                    Candidate(one.flow, one.source, None if one.record.held_back else one.record.file)
                    for one in catalog.flows.values()
                ]
                self._warnings = (catalog, self._find_warnings(deployed, catalog) + _rollbacks(catalog))
            warnings = self._warnings[1]
        # A file that was not taken holds another text than the one whose lines are meant.
        untaken = {problem.file for problem in self.problems}
        return [replace(warning, file="") if warning.file in untaken else warning for warning in warnings]

    def warnings_of(self, candidate: Candidate) -> list[Problem]:
        return self._find_warnings([candidate], self._host.catalog)

    def _find_warnings(self, candidates: list[Candidate], catalog: Catalog) -> list[Problem]:
        others = (deployed.flow for deployed in catalog.flows.values())
        try:
            return find_warnings(candidates, others, Site(catalog.settings, self.beyond_loopback), self._host.workspace)
        except Exception:  # advice must not fail a deploy that has been committed, or keep a host from starting
            log.exception("the flows could not be checked for warnings")
            return []

    def commit(self, change: Deploy) -> dict[str, int]:
        versions: dict[str, int] = self._host.commit_now(deploy, change)
        for name, version in versions.items():
            log.info("deployed %s, version %d", name, version, extra={"flow": name})
        for name in change.removals:
            log.info("removed %s", name, extra={"flow": name})
        return versions


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()


def _is_held_back(candidate: Candidate, catalog: Catalog) -> bool:
    deployed = catalog.flows.get(candidate.flow.name)
    return deployed is not None and deployed.record.held_back == _digest(candidate.source)


def _rollbacks(catalog: Catalog) -> list[Problem]:
    message = "was rolled back and does not run this file; the next deploy of it ends the rollback"
    return [
        Problem(1, f"{name} {message}", one.record.file, "warning", flow=name)
        for name, one in catalog.flows.items()
        if one.record.held_back and one.record.file
    ]


def diff(before: str, after: str) -> list[str]:
    old, new = before.splitlines(), after.splitlines()
    lines = list(difflib.unified_diff(old[:_MOST_DIFF_LINES], new[:_MOST_DIFF_LINES], lineterm=""))[2:]
    cut = old[_MOST_DIFF_LINES:] != new[_MOST_DIFF_LINES:]
    return lines + [f"@@ the texts also differ after line {_MOST_DIFF_LINES} @@"] * cut


def _log(problems: list[Problem]) -> None:
    for problem in problems:
        about = {"flow": problem.flow} if problem.flow else None
        (log.error if problem.severity == "error" else log.warning)("%s", problem, extra=about)
