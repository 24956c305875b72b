"""Reads a workspace folder: its settings and its flow files."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...engine.flows.loader import Site, load_flow, would_load_as
from ...engine.reading.document import MAX_FILE_BYTES, InvalidDocument, Problem, decode
from ...engine.settings.workspace import Settings, load_settings
from ...storage.store import STORE_FILE
from ..state.catalog import Candidate, Deployed

SETTINGS_FILES = ("fuseway.yaml", "fuseway.yml")
_FOREIGN_FOLDERS = {"node_modules", "__pycache__", "__MACOSX"}
_FOREIGN_MARKERS = {"pyvenv.cfg", STORE_FILE}


@dataclass
class Reading:
    candidates: list[Candidate] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def complain(self, file: str, invalid: InvalidDocument) -> None:
        self.problems += [replace(problem, file=file) for problem in invalid.problems]


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InvalidDocument(Problem(1, f"the file cannot be read: {error.strerror}")) from None


def environment() -> str:
    return os.environ.get("FUSEWAY_ENV", "").strip()


def read_settings(folder: Path, reading: Reading) -> tuple[Settings, str] | None:
    """None if they do not validate."""
    files = sorted(path for path in folder.iterdir() if path.name.lower() in SETTINGS_FILES)
    try:
        if len(files) > 1:
            raise InvalidDocument(Problem(1, f"{files[1].name} holds settings too; keep one of them"))
        source = read_text(files[0]) if files else ""
        return load_settings(source, environment()), source
    except InvalidDocument as invalid:
        reading.complain(files[0].name if files else SETTINGS_FILES[0], invalid)
        return None


def flow_files(folder: Path, settings: Settings | None = None) -> list[Path]:
    """Raises OSError if part of the folder cannot be listed, since its flows would seem to be gone."""
    return [
        file
        for file in _not_ignored(folder, settings)
        if not is_test_file(file) and not (file.parent == folder and file.name.lower() in SETTINGS_FILES)
    ]


def test_files(folder: Path) -> list[Path]:
    return list(filter(is_test_file, _not_ignored(folder, None)))


def _not_ignored(folder: Path, settings: Settings | None) -> Iterator[Path]:
    """A pattern fits the end of a file's path, or of a folder's that holds it."""
    settings = settings or (read_settings(folder, Reading()) or (Settings(),))[0]
    for file in source_files(folder):
        inside = file.relative_to(folder)
        if not any(part.match(pattern) for part in (inside, *inside.parents) for pattern in settings.ignore):
            yield file


def is_test_file(file: Path) -> bool:
    return file.stem.lower().endswith(".test")


def workspace_of(file: Path, otherwise: Path | None = None) -> Path:
    """The nearest folder around a file that has settings, else `otherwise`, else the file's own."""
    folders = (folder for folder in file.absolute().parents for name in SETTINGS_FILES if (folder / name).is_file())
    return next(folders, (otherwise or file.parent).absolute())


def source_files(folder: Path, suffixes: tuple[str, ...] = (".yaml", ".yml")) -> list[Path]:
    def give_up(error: OSError) -> None:
        raise error

    found = []
    for parent, folders, files in os.walk(folder, onerror=give_up):
        if Path(parent) != folder and _FOREIGN_MARKERS.intersection(files):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _FOREIGN_FOLDERS)
        found += [
            Path(parent, name)
            for name in sorted(files)
            if name.lower().endswith(suffixes) and not name.startswith((".", "#", "~"))
        ]
    return found


def read_workspace(folder: Path, files: list[Path], reading: Reading) -> tuple[Settings, str] | None:
    """Reads `files` under the folder's settings, which it gives; under the defaults, if those do not validate."""
    settings = read_settings(folder, reading)
    read_flows(folder, files, Site(settings[0] if settings else Settings(), settings_known=bool(settings)), reading)
    return settings


def read_flows(
    folder: Path, files: list[Path], site: Site, reading: Reading, deployed: Collection[Deployed] = ()
) -> None:
    """Of two files with one flow name, the one that is deployed wins, else the first."""
    owners = {one.record.name: one.record.file for one in deployed}
    loaded = {(one.record.file, one.source): one.flow for one in deployed}
    by_name: dict[str, list[Candidate]] = {}
    for path in files:
        file = os.fsencode(path.relative_to(folder)).decode(errors="replace")
        try:
            source = read_text(path)
            flow = loaded.get((file, source))
            if flow is None or not would_load_as(flow, path.stem, site):
                flow = load_flow(source, path.stem, site)
        except InvalidDocument as invalid:
            reading.complain(file, invalid)
        else:
            by_name.setdefault(flow.name, []).append(Candidate(flow, source, file))
    for name, rivals in by_name.items():
        winner = next((rival for rival in rivals if rival.file == owners.get(name)), rivals[0])
        reading.candidates.append(winner)
        message = f"{winner.file} holds a flow named '{name}' too; give one of them another 'name'"
        for rival in rivals:
            if rival is not winner:
                reading.problems.append(Problem(rival.flow.name_line, message, rival.file or ""))
