"""Looking at the processes that a test's daemon started."""

from .waiting import until


def alive(pid):
    """A zombie counts as gone: in a container, nothing may reap an orphan."""
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def busy_worker(daemon):
    [pid] = until(lambda: [worker["pid"] for worker in daemon.workers() if worker["runs"]], "a busy worker")
    return pid
