"""Named faults that a test plants in a real host: `daemon.start(faults=["full_disk"])`, or `[("clock", -3600)]`.

This runs in the host's process, before its command. A fault that names something which has moved fails the start, and
one that never fires fails the test.
"""

import json
import os
import resource
import signal
import sys
import time
from pathlib import Path
from unittest.mock import patch

import lmdb

from fuseway.actors.base import clock as host_clock
from fuseway.actors.base import descriptors
from fuseway.actors.flow.actor import FlowActor
from fuseway.actors.monitor import actor as monitor
from fuseway.actors.mqtt import health
from fuseway.actors.notifier import actor as notifier
from fuseway.actors.notifier import outbox
from fuseway.actors.pool.actor import Pool
from fuseway.actors.pool.process import WorkerProcess
from fuseway.actors.transitions.runs import leases, recovery
from fuseway.actors.transitions.steps import dispatch, signals
from fuseway.actors.upkeep import timers
from fuseway.actors.writer.actor import Writer
from fuseway.actors.writer.commit import Commit
from fuseway.storage import mapping, store
from fuseway.storage.tables import notification_outbox
from fuseway.web.ingress import connection

FAULTS = {}
_FIRED = Path("fired").absolute()


def fault(plant):
    """`plant` is given a function to call when its fault happens."""
    FAULTS[plant.__name__] = plant


def plant_all(listed):
    for name, *arguments in json.loads(listed):
        FAULTS[name](lambda name=name: (_FIRED / name).touch(), *arguments)


def _around(owner, name, replacement):
    """`replacement` is given the real function before its arguments."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: replacement(real, *arguments, **options))


def _set(fire, *changes):
    for owner, name, value in changes:
        patch.object(owner, name, value).start()  # raises if there is no such name
    fire()


# The machine


@fault
def clock(fire, ahead_s):
    _around(time, "time", lambda real: real() + ahead_s)
    _set(fire, (host_clock, "now", time.time))


@fault
def limit(fire, name, most):
    resource.setrlimit(getattr(resource, name), (most, most))
    fire()


@fault
def no_patience_with_broker(fire):
    _set(fire, (health, "_PATIENCE_S", 0.3))


@fault
def not_installed(fire, module):
    sys.modules[module] = None
    fire()


@fault
def full_disk(fire):
    """While the file `full` exists."""

    def put(real, *arguments):
        if Path("full").exists():
            fire()
            raise lmdb.DiskError("No space left on device")
        real(*arguments)

    _around(store.Tx, "put", put)


# Shorter times and smaller sizes


@fault
def hasty_monitor(fire):
    times = {"LOOK_S": 0.2, "SILENT_S": 3, "_FAILURE_REMEMBERED_S": 2}
    _set(fire, *((monitor, *one) for one in times.items()), (descriptors, "_REMEMBERED_S", 3))


@fault
def impatient_server(fire):
    _set(fire, (connection, "REQUEST_TIMEOUT_S", 1))


@fault
def impatient_notifier(fire):
    from fuseway.actors.notifier import channels

    _set(fire, (channels, "DEADLINE_S", 0.2), (outbox, "DAY_S", 0))


@fault
def small_map(fire, least_spare=None):
    least = [(store, "_LEAST_SPARE", least_spare)] if least_spare else []
    _set(fire, (mapping, "HEADROOM", 2**16), (store, "_AMPLE_SPARE", 2**60), *least)


# Crashes


@fault
def crash_at_a_commit(fire):
    """The file `crash` says where, such as `before 3`."""
    plan, commits, doomed = Path("crash"), 0, False

    def die():
        fire()
        os.kill(os.getpid(), signal.SIGKILL)

    def before(real, commit):
        nonlocal commits, doomed
        real(commit)
        if commit.tx.writes and plan.exists():
            commits += 1
            side, number = plan.read_text().split()
            if doomed := commits == int(number):
                plan.unlink()
                if side == "before":
                    die()

    _around(Commit, "finish", before)
    _around(Writer, "_wrote", lambda real, *arguments: die() if doomed else real(*arguments))


@fault
def crashing_actors(fire):
    """An actor crashes after a batch if there is a file `once NAME` or `always NAME`."""

    def handle(real, actor, messages):
        once, always = Path(f"once {actor.mailbox.name}"), Path(f"always {actor.mailbox.name}")
        real(actor, messages)
        if once.exists() or always.exists():
            once.unlink(missing_ok=True)
            fire()
            raise RuntimeError("injected")

    for kind in (FlowActor, Pool, timers.Timers, Writer):
        _around(kind, "handle", handle)


@fault
def broken_flow_actors(fire):
    _around(FlowActor, "handle", lambda *_: fire() or 1 / 0)


@fault
def garbled_input(fire):
    """For the flow `garbled`. The file `attempts` gets the time of each."""

    def give(real, worker, lease):
        if lease.flow == "garbled":
            fire()
            with open("attempts", "a") as attempts:
                print(time.time(), file=attempts)
            lease = lease._replace(state=(b"", *lease.state[1:]))
        real(worker, lease)

    _around(WorkerProcess, "give", give)


@fault
def count_replays(fire):
    """The file `replays` gets a byte for each lease that carries a journal."""

    def give(real, worker, lease):
        if not lease.resumes and lease.state[1]:
            fire()
            with open("replays", "a") as replays:
                replays.write("x")
        real(worker, lease)

    _around(WorkerProcess, "give", give)


@fault
def failing_end(fire):
    """For the first attempt at a run of the flow `unlucky`."""

    def end(real, commit, run, *arguments, **options):
        if run.flow == "unlucky" and run.attempts == 1:
            fire()
            raise RuntimeError("injected")
        real(commit, run, *arguments, **options)

    _around(leases, "end", end)


# Races


@fault
def late_reports(fire):
    """A first attempt is taken over at its end, and its reports come both before and after the next one starts."""
    report, late = leases.report, []

    def deliver(commit):
        for arguments in late:
            fire()
            print("a late report", flush=True)
            report(commit, *arguments)

    def delayed(real, commit, run, token, records, outcome):
        if commit.run(run).attempts > 1:
            return real(commit, run, token, records, outcome)
        late.append((run, token, records, outcome))
        if outcome:
            leases.take_over(commit, run, token)
            deliver(commit)
        return True

    _around(leases, "report", delayed)
    _around(leases, "start", lambda real, commit, *ticket: real(commit, *ticket) or deliver(commit))


@fault
def signal_at_the_worst_moment(fire):
    """Just after a wait has found none."""

    def take(effect, *, name, deadline):
        if (result := signals.take(effect, name=name, deadline=deadline)) is None:
            fire()
            signals.send(effect.commit, effect.run.id, name, None)
        return result

    dispatch._EFFECTS["take_signal"] = take


@fault
def slow_bulk_work(fire):
    """Until the file `seen` exists."""

    def each(real, *arguments):
        fire()
        while not Path("seen").exists():
            time.sleep(0.02)
        return real(*arguments)

    _around(recovery, "each", each)


@fault
def notification_due_beside_an_alert(fire):
    """The notification would go first, if nothing held it."""

    def arrange(commit):
        fire()
        (waiting,) = notification_outbox.waiting(commit.tx, "email", "notify")
        notification_outbox.delete(commit.tx, waiting)
        notification_outbox.put(commit.tx, waiting._replace(due=0))
        marker = waiting._replace(id=commit.new_id(), purpose="alert", subject="marker", due=0)
        notification_outbox.put(commit.tx, marker._replace(to=["boss@example.com"]))

    patch.object(notifier, "_PURPOSES", ("notify", "alert", "failure")).start()
    _around(notifier.Notifier, "begin", lambda _real, actor: actor._host.request(arrange).result())
