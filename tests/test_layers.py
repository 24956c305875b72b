"""What import-linter cannot see: who owns what, that the engine does no IO, and that the command starts light."""

import ast
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = [file.parent.name for file in sorted(ROOT.glob("*/__init__.py"))]
NOT_FOR_THE_ENGINE = {
    *("threading", "_thread", "concurrent", "multiprocessing", "subprocess", "signal", "pykka"),
    *("socket", "socketserver", "ssl", "select", "selectors", "smtplib", "httpx", "aiohttp", "uvloop"),
    *("http.client", "http.server", "urllib.request"),
    *("os", "shutil", "tempfile", "glob", "fcntl", "mmap", "sqlite3", "lmdb"),
    *("time", "sched"),
}


def imports(layer: str) -> Iterator[tuple[str, str, bool]]:
    """Each import in a layer, inside functions too: where it is, its absolute name, and whether it is relative."""
    for file in sorted((ROOT / layer).rglob("*.py")):
        path = file.relative_to(ROOT)
        package = ".".join(("fuseway", *path.parent.parts))
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((f"{path}:{node.lineno}", alias.name, False) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((f"{path}:{node.lineno}", f"{module}.{alias.name}", node.level > 0) for alias in node.names)


def within(name: str, modules) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in modules)


def test_the_host_is_the_only_loose_module_of_the_actors():
    assert {file.name for file in (ROOT / "actors").glob("*.py")} == {"__init__.py", "host.py"}


def sources():
    return (
        (str(file.relative_to(ROOT)), file.read_text()) for layer in PACKAGES for file in (ROOT / layer).rglob("*.py")
    )


def test_each_flag_has_the_one_writer_that_its_heading_names():
    owners = {}
    for line in (ROOT / "actors/state/flags.py").read_text().partition("class Flags")[2].splitlines():
        if heading := re.fullmatch(r" +# (\S+\.py)", line):
            owner = f"actors/{heading[1]}"
        owners |= {name: {owner} for name in re.findall(r"self\.(\w+)", line)}
    writers = {name: set() for name in owners}
    for file, text in sources():
        for node in ast.walk(ast.parse(text)):
            written = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            if written and (flag := re.search(r"\bflags\.(\w+)(\[.*)?$", ast.unparse(node))):
                writers[flag[1]].add(file)
    assert writers == owners | {"backlog": set()}  # which is changed through its own method


def test_only_the_cluster_and_the_wiring_ask_whether_there_is_one():
    asking = re.compile(
        r"\b(if|and|or|not|assert|:=) [\w.]*\.cluster\b(?![.]| !=)|\.cluster is\b|\(\S+, (Cluster|Membership)\)"
    )
    found = [file for file, text in sources() if "/cluster/" not in file and asking.search(text)]
    assert found == ["actors/host.py", "engine/settings/workspace.py"]


@pytest.mark.parametrize("layer", PACKAGES)
def test_our_own_modules_are_imported_relatively(layer):
    ours = ["fuseway", *PACKAGES]
    assert [(where, name) for where, name, relative in imports(layer) if within(name, ours) and not relative] == []


def test_the_engine_decides_and_never_does():
    found = {name for _, name, _ in imports("engine") if within(name, NOT_FOR_THE_ENGINE)}
    assert found == {"time.thread_time"}  # ends a regular expression that has no bound; it tells no time


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("fuseway.cli.main", ["typer", "rich", "fuseway.engine"]),  # each worker imports it
        ("fuseway.cli.app", ["rich", "httpx", "http.client", "pydantic", "jinja2", "asyncio", "fuseway.actors"]),
    ],
)
def test_the_command_starts_light(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True).stdout
    assert [name for name in loaded.split() if within(name, heavy)] == []
