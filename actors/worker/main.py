"""A worker's entry point. It imports little, so that it is tied to its host before anything slow happens."""

import ctypes
import multiprocessing
import os
import signal
import socket
import sys
import threading

HOST_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
_PR_SET_PDEATHSIG = 1


def main(link: socket.socket, workspace: str) -> None:
    os.setsid()  # signals for the host's group are not ours, and the host can end all that we start
    os.set_inheritable(link.fileno(), False)
    for number in HOST_SIGNALS:  # ignoring one discards it if it came while we were still in that group
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HOST_SIGNALS)
    for number in HOST_SIGNALS:  # a handler, unlike ignoring, is not passed on to a function's subprocesses
        signal.signal(number, lambda _number, _frame: None)
    _die_with_host()
    os.dup2(2, 1)  # what a function prints is a log, not the command's output
    sys.stdout = sys.stderr

    from .service import serve

    serve(link, workspace)


def _die_with_host() -> None:
    """An orphan would repeat effects beside the next host."""
    if sys.platform == "linux":  # reaches even a worker that is frozen, or stuck in C code
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        if host := multiprocessing.parent_process():
            host.join()
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="watchdog", daemon=True).start()
