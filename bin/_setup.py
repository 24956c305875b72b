"""Creates or updates a checkout's .venv: `_setup.py ROOT run|dev`. It uses the standard library alone."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path


def set_up(root: Path, kind: str, lock: int) -> None:
    venv = root / ".venv"
    python, unfinished = venv / "bin/python", venv / "unfinished"
    # The path is part of the stamp because an editable install breaks when its checkout moves.
    stamp = os.fsencode(root) + b"\n" + (root / "pyproject.toml").read_bytes()
    stamp_file = venv / f"stamp-{kind}"
    if python.exists() and stamp_file.exists() and stamp_file.read_bytes() == stamp:
        return  # whoever held the lock did the work

    def call(*command: str | Path, advice: str) -> None:
        # The child shares the lock, so that one which outlives this process is still waited for.
        if subprocess.run(command, cwd=root, pass_fds=[lock]).returncode:
            sys.exit(f"error: could not set up {venv}; {advice}")

    print(f"Setting up {venv} ...", flush=True)
    if unfinished.exists() or not python.exists():
        # pip would take a half-written package for an installed one, so start afresh.
        shutil.rmtree(venv, ignore_errors=True)
        venv.mkdir(exist_ok=True)
        unfinished.touch()
        call(sys.executable, "-I", "-m", "venv", venv, advice="on Debian and Ubuntu, install python3-venv")
    for old in venv.glob("stamp-*"):
        if old.read_bytes() != stamp:
            old.unlink()
    pip = (python, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
    call(*pip, "--editable", ".[dev]" if kind == "dev" else ".", advice="see pip's message above")
    # pip compiles what it installs, but not a checkout; under PYTHONDONTWRITEBYTECODE every start would do it again.
    subprocess.run([python, "-I", "-m", "compileall", "-qq", *(file.parent for file in root.glob("*/__init__.py"))])
    unfinished.unlink(missing_ok=True)
    for name in {"run", kind}:
        (venv / f"stamp-{name}").write_bytes(stamp)


def main() -> None:
    root = Path(sys.argv[1])
    try:
        (root / ".venv.lock").mkdir(exist_ok=True)
        with open(root / ".venv.lock/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the kernel frees it however its holder ends
            set_up(root, sys.argv[2], lock.fileno())
    except OSError as error:
        sys.exit(f"error: could not set up {root / '.venv'}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
