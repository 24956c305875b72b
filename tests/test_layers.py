"""Imports point one way, the engine does no IO, and the command starts light."""

import ast
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
RANKS = {"engine": 0, "storage": 1, "metrics": 1, "actors": 2, "web": 3, "testing": 3, "cli": 4}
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


def test_every_package_has_a_rank():
    assert {file.parent.name for file in ROOT.glob("*/__init__.py")} - {"tests"} == set(RANKS)


@pytest.mark.parametrize("layer", RANKS)
def test_imports_point_down(layer):
    barred = [f"fuseway.{other}" for other in RANKS if other != layer and RANKS[other] >= RANKS[layer]]
    assert [(where, name) for where, name, _ in imports(layer) if within(name, barred)] == []


@pytest.mark.parametrize("layer", RANKS)
def test_our_own_modules_are_imported_relatively(layer):
    ours = ["fuseway", *RANKS]
    assert [(where, name) for where, name, relative in imports(layer) if within(name, ours) and not relative] == []


def test_the_engine_decides_and_never_does():
    found = {name for _, name, _ in imports("engine") if within(name, NOT_FOR_THE_ENGINE)}
    assert found == {"time.thread_time"}  # meters the CPU that expressions use; it tells no time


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
