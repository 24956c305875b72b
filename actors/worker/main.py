"""A worker's entry point. It imports little, so that it is tied to its host before anything slow happens."""

import fcntl
import multiprocessing
import os
import signal
import socket
import sys
import threading

from ..base.tuning import start_lean

HOST_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}


def main(channel: socket.socket, workspace: str, role: str) -> None:
    os.setsid()  # signals for the host's group are not ours, and the host can end all that we start
    os.set_inheritable(channel.fileno(), False)
    for number in HOST_SIGNALS:  # ignoring one discards it if it came while we were still in that group
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HOST_SIGNALS)
    for number in HOST_SIGNALS:  # a handler, unlike ignoring, is not passed on to a function's subprocesses
        signal.signal(number, lambda _number, _frame: None)
    _die_with_host()
    os.dup2(2, 1)  # what a function prints is a log, not the command's output
    sys.stdout = sys.stderr

    start_lean()
    if role == "functions":
        from .function_process import serve
    else:
        from .service import serve

    serve(channel, workspace)


def _die_with_host() -> None:
    """An orphan would repeat effects beside the next host."""
    host = multiprocessing.parent_process()
    assert host
    if sys.platform == "linux":
        # When the host's end of this pipe closes, the kernel kills our whole group: a function's subprocesses too,
        # and even if this worker is frozen or stuck in C code.
        fcntl.fcntl(host.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(host.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(host.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        host.join()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
