"""Runs one target under Atheris, or again on one saved input.

A target is a module with `samples()` and `check(data)`. Any exception from `check` is a finding. It gives true if it
compared the result with a library's, and may list in `WORDS` what the fuzzer would hardly guess.
"""

import logging
import os
import shutil
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import atheris

from . import TARGETS


def fuzz(name, target, seconds):
    folder = Path(tempfile.mkdtemp(prefix="fuseway-fuzz-"))
    (corpus := folder / "corpus").mkdir()
    for number, sample in enumerate(target.samples()):
        (corpus / str(number)).write_bytes(sample)
    options = ["-timeout=20", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1", f"-artifact_prefix={folder}/"]
    if words := getattr(target, "WORDS", ()):
        spelled = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
        (folder / "words").write_text("".join(f'"{word}"\n' for word in spelled))
        options.append(f"-dict={folder}/words")
    executions, compared, ends_at = 0, 0, time.monotonic() + seconds

    def execute(data):
        nonlocal executions, compared
        executions += 1
        compared += bool(target.check(data))
        if time.monotonic() > ends_at:
            print(f"{name}: no finding in {executions:,} executions; {compared:,} were compared", flush=True)
            shutil.rmtree(folder)
            os._exit(0)  # libFuzzer never returns

    atheris.Setup([sys.argv[0], str(corpus), *options], execute)
    atheris.Fuzz()


def main(name="", seconds_or_file="60"):
    if name not in TARGETS:
        sys.exit(f"usage: bin/fuzz {'|'.join(TARGETS)}|api [SECONDS|FILE]")
    logging.disable()
    # h11 leads the fuzzer through HTTP, whose other parser is in C.
    with atheris.instrument_imports(include=["fuseway", "h11", "paho"]):
        target = import_module(f"{__package__}.{name}")
    if seconds_or_file.isdigit():
        fuzz(name, target, int(seconds_or_file))
    else:
        target.check(Path(seconds_or_file).read_bytes())


main(*sys.argv[1:])
