"""The entry point. Every spawned worker imports it again, so it imports nothing until it is called."""

import io
import os
import sys


def main() -> None:
    from ..actors.base.tuning import start_lean

    start_lean()
    from ..engine.data.errors import Refusal
    from .app import app
    from .terminal.output import Failure, complain
    from .terminal.problems import print_problems

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal that is not UTF-8 must not cause a crash
    try:
        try:
            app(prog_name="fuseway")
        finally:
            if sys.stdout:
                sys.stdout.flush()  # a closed pipe shows here, and not while the interpreter exits
    except Refusal as refusal:
        print_problems(refusal.facts.get("problems") or [], err=True)
        complain(refusal.message)
    except Failure as failure:
        complain(str(failure))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(1)
