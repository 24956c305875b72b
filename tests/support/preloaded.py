"""Starts `fuseway` by forking a process that has already imported it, since imports are most of a short test's time."""

import atexit
import json
import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache


class Forked:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, arguments, env, cwd, stdout, stderr, prelude=""):
        self._link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            request = json.dumps([[str(one) for one in arguments], env, str(cwd), prelude]).encode()
            socket.send_fds(_parent(), [request], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        self.pid, self.returncode = int(self._link.recv(32)), None

    def poll(self, timeout=0):
        (waiting := select.poll()).register(self._link, select.POLLIN)
        if waiting.poll(None if timeout is None else timeout * 1000):
            self.returncode = int(self._link.recv(32, socket.MSG_PEEK))  # several threads may be waiting
        return self.returncode

    def __del__(self):
        self._link.close()

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired("fuseway", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def can_fork(env):
    """Python and libraries read some variables when they are imported. Fuseway reads its own when it runs."""
    return _not_ours(env) == _not_ours(os.environ) == _first_env()


def _not_ours(env):
    return {name: value for name, value in env.items() if not name.startswith(("FUSEWAY_", "PYTEST_"))}


@cache
def _first_env():
    return _not_ours(os.environ)


@cache
def _parent():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs, open(__file__) as program:
        command = [sys.executable, "-P", "-c", program.read(), str(theirs.fileno())]
        subprocess.Popen(command, env=_first_env(), stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
    atexit.register(ours.close)
    return ours


def _fork_on_request(requests):
    """Returns only in a process that is to be `fuseway`. Its parent is one that reports its id and its end."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (asked := socket.recv_fds(requests, 2**20, 3))[0]:
        request, (link, stdout, stderr), *_ = asked
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if pid := os.fork():
                try:
                    os.write(link, b"%d" % pid)
                    os.write(link, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                finally:
                    os._exit(0)
            os.setsid()
            os.dup2(stdout, 1), os.dup2(stderr, 2)
            requests.close(), os.close(link), os.close(stdout), os.close(stderr)
            return json.loads(request)
        os.close(link), os.close(stdout), os.close(stderr)
    sys.exit()


if __name__ == "__main__":
    from fuseway.actors.base.tuning import start_lean

    start_lean()
    import gc

    import fuseway.cli.app
    import fuseway.web.app
    import fuseway.web.server  # noqa: F401
    from fuseway.cli.main import main

    gc.freeze()
    sys.argv[1:], environment, folder, prelude = _fork_on_request(socket.socket(fileno=int(sys.argv[1])))
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    exec(prelude, {})
    main()
