"""A host: the actor tree over one store, from its start to its orderly end."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..engine.data.errors import Refusal
from ..engine.reading.document import InvalidDocument
from ..engine.records.runs import UNFINISHED
from ..engine.settings.workspace import Settings, load_settings
from ..storage.layout import Table
from ..storage.store import Store
from ..storage.tables import counts, guards
from .base import extras
from .base.actor import Actor, Mailbox, log
from .base.secrets import read_secret_files
from .base.supervisor import RESTART_BUDGET, Child, Crash, Supervisor, start_child, stop_actors
from .connections.actor import ConnectionsActor
from .connections.service import Connections
from .control.deployer import Deployer
from .control.emergency_stop import EmergencyStop
from .control.service import Commands
from .control.workspace import Reading, environment, read_settings
from .flow.actor import FlowActor
from .monitor.actor import Monitor
from .monitor.faults import Faults
from .mqtt.actor import Mqtt
from .notifier.actor import Notifier
from .pool.actor import Pool
from .state.context import HostContext
from .state.mail import Mail
from .state.messages import Drain, FlowMessage
from .transitions.intake import batching, failures
from .transitions.runs import guard_actions, leases
from .upkeep.retention import RetentionActor
from .upkeep.timers import Timers
from .writer.actor import Writer

_TIMEOUT_S = 10


class Host(HostContext):
    def __init__(
        self,
        workspace: Path,
        data: Path,
        *,
        workers: tuple[int, int],
        url: str = "",
        beyond_loopback: bool = False,
        offline: bool = False,
        on_failure: Callable[[], None] = lambda: None,
    ) -> None:
        self.started_at = time.time()
        self.failure: BaseException | None = None
        self._on_failure, self._workers = on_failure, workers
        self._supervisor: Mailbox[Crash] = Mailbox("supervisor")
        self._monitor: Mailbox[Any] = Mailbox("monitor")
        store, settings = self._open(workspace, data)
        super().__init__(store, workspace.resolve(), settings, Mail(self._start_flow_actor))
        self.before_finish += [failures.announce, batching.gather]  # a failure may itself be gathered
        self.flags.offline, self.flags.url = offline, url
        self.faults, self.commands = Faults(), Commands(self)
        self.deployer = Deployer(self, workspace.absolute(), beyond_loopback)
        self.connections = Connections(self, data)
        self.emergency: EmergencyStop
        if settings.cluster and not offline:
            extras.require("cluster", "nats", "the setting 'cluster'")
            from .cluster.port import Cluster

            self.cluster = cluster = Cluster(self, settings.cluster, data)
            self.emergency = cluster.emergency
            return
        self.emergency = EmergencyStop(self, data)
        with store.reading() as tx:
            if unsent := tx.size(Table.ENVELOPES):
                log.warning("%d messages for other hosts wait until the settings have 'cluster' again", unsent)

    def _open(self, workspace: Path, data: Path) -> tuple[Store, Settings]:
        read_secret_files()
        store = Store(data)
        try:
            return store, _starting_settings(store, workspace)
        except Refusal:
            store.close()
            raise

    def start(self, deploy: Callable[[], object], *, stopped: bool = False) -> None:
        """`deploy` comes before any run starts, so that waiting messages take the folder's present flows."""
        flags, mail = self.flags, self.mail
        flags.starting = True
        if not flags.offline:
            self.faults.reserve.adjust()  # early, since only low numbers are of use under a limit that is lowered
        self._start_core(mail.writer, Writer)
        self.emergency.recover()
        self.commit_now(leases.take_over_all)
        if stopped:
            self.emergency.stop("owner", "serve --stopped")
        self.cluster.start()
        deploy()
        self._start_core(mail.connections, ConnectionsActor, self.connections)
        self._start_core(mail.pool, Pool, self._workers)
        self._start_core(mail.timers, Timers)
        self._start_core(mail.retention, RetentionActor)
        flags.starting = False
        self._start_core(mail.mqtt, Mqtt)
        self._start_core(mail.notifier, Notifier)
        if not flags.offline:
            self._start_core(self._monitor, Monitor, self.faults)
        with self.store.reading() as tx:
            with_work = {flow for flow, status in counts.under(tx, "runs") if status in UNFINISHED}
            with_work.update(flow for flow in self.catalog.flows if guards.has_state(tx, flow, "breakers"))
        for flow in sorted(with_work.union(list(mail.flows))):
            mail.flow(flow).wake()
        mail.rest_are_blank = True

    def drain(self, grace_s: float | None = None) -> threading.Event:
        """Starts nothing more. The event is set when the calls in flight have finished or been cut."""
        self.flags.closing = True
        self.watchers.notify_all()  # or the server would cut off those who wait for a parked run
        drained = threading.Event()
        if self.mail.pool.actor:
            usual_s = 0 if self.failure else self.catalog.settings.engine.grace
            self.mail.pool.post(Drain(usual_s if grace_s is None else grace_s, drained.set))
        else:
            drained.set()
        return drained

    def close(self, drained: threading.Event | None = None) -> None:
        (drained or self.drain()).wait(1 if self.failure else self.catalog.settings.engine.grace + _TIMEOUT_S)
        stop_actors([self._supervisor])
        stop_actors(
            [
                self._monitor,
                self.mail.timers,
                self.mail.retention,
                self.mail.notifier,
                *self.mail.flows.values(),
                self.mail.pool,
            ]
        )
        stop_actors([self.mail.connections])
        self.connections.close()
        self.submit(leases.give_back_all)
        self.cluster.close()
        stop_actors([self.mail.writer])
        stop_actors([self.mail.mqtt])  # after the writer, so that it acknowledges the last commits
        stop_actors(list(self.mail.flows.values()))  # the last commits may have started one
        self.store.close()
        self.emergency.close()
        self.faults.reserve.release()
        self.spans.close()

    def _start_core(self, mailbox: Mailbox[Any], kind: type[Actor[Any]], *arguments: Any) -> None:
        self._launch(Child(mailbox, kind, (self, *arguments), self.fail))

    def _start_flow_actor(self, flow: str, mailbox: Mailbox[FlowMessage]) -> None:
        self._launch(Child(mailbox, FlowActor, (self, flow), partial(self._flow_keeps_crashing, flow)))

    def _launch(self, child: Child) -> None:
        self._supervisor.actor = self._supervisor.actor or Supervisor.start(self._supervisor, self.fail)
        start_child(child, self._supervisor)

    def _flow_keeps_crashing(self, flow: str, error: BaseException) -> None:
        log.error("the actor of the flow %s keeps crashing: %r", flow, error)
        why = f"its actor crashed more than {RESTART_BUDGET} times in a minute; the host's log has the cause"
        self.submit(guard_actions.pause_itself, flow, "crashes", why)

    def fail(self, error: BaseException) -> None:
        log.critical("the host cannot go on: %r", error)
        self.failure = error
        self._on_failure()


def _starting_settings(store: Store, workspace: Path) -> Settings:
    """The folder's settings, else the last good ones. With neither, the guards' limits would be a guess."""
    reading = Reading()
    if found := read_settings(workspace, reading):
        return found[0]
    with store.reading() as tx:
        last_good = tx.load(Table.META, b"settings")
    try:
        if last_good is not None:
            return load_settings(last_good, environment())
    except InvalidDocument:
        pass
    raise Refusal(400, "invalid_settings", "\n".join(map(str, reading.problems)))
